// Makes a misspelt `reason` fail to compile in src. tsconfig.build.json leaves this file out, so users see an open type.
// An error that was decoded may still come from a later release, so code that branches on a reason needs a default.
import "./define.js"

declare module "./define.js" {
  interface ReasonCheck {
    readonly closed: true
  }
}
