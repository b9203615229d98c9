export const toArray = (chunk) => [...chunk]
