export const All = "All"
export const Warning = "Warn"
export const Error = "Error"
export const None = "None"
