/** This release. It is written here, and checked against package.json by a test, so that a bundle needs no manifest. */
export const version = "0.1.0"

export const packageName = "surefoot"
