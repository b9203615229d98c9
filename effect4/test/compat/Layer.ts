export { layer as setConfigProvider } from "effect/ConfigProvider"
