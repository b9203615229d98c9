export * as Faults from "./Faults.js"
export { sandboxContract } from "./SandboxContract.js"
export * as Scripted from "./Scripted.js"
export { storeContract } from "./StoreContract.js"
