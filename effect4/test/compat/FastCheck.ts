// Effect 3 brings this package, and Effect 4 does not.
export * from "fast-check"
