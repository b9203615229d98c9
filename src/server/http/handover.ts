import { createServer, IncomingMessage, type Server, type ServerOptions, ServerResponse } from "node:http"

// The platform keeps a request's fiber, scope and span until its response has ended, and they outweigh the socket. So on
// a server of our own, a route may answer with headers alone and take the response over. The platform writes the headers,
// with all that middleware has added, and its call of `end` hands the response over and lets the request finish.

/** A request to a server of our own. */
export class OwnRequest extends IncomingMessage {
  /** Is offered the response in place of its end, and says whether it took it. */
  takeOver: ((response: ServerResponse) => boolean) | undefined = undefined
}

class OwnResponse extends ServerResponse<OwnRequest> {
  override end(...args: Array<unknown>): this {
    const { takeOver } = this.req
    this.req.takeOver = undefined
    // The arguments are passed on as they came, whichever overload they fit.
    return takeOver?.(this) ? this : super.end(...(args as Parameters<ServerResponse["end"]>))
  }
}

/** A Node server whose responses can be taken over. */
export const createOwnServer = (options: Pick<ServerOptions, "keepAliveTimeout">): Server =>
  // Its requests and responses are Node's own to every other user.
  createServer({
    ...options,
    IncomingMessage: OwnRequest,
    ServerResponse: OwnResponse as typeof ServerResponse
  }) as Server
