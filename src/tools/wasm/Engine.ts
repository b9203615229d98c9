// TypeScript declares WebAssembly only along with the DOM. This is the part that is used here.

export interface Memory {
  readonly buffer: ArrayBuffer
  grow(pages: number): number
}

/** A compiled module, which can be sent to a worker. */
export interface Module {
  readonly [Symbol.toStringTag]: "WebAssembly.Module"
}

export interface Descriptor {
  readonly module?: string
  readonly name: string
  readonly kind: string
}

export interface Engine {
  readonly Memory: new (pages: { initial: number; maximum: number }) => Memory
  readonly Instance: new <Exports>(module: Module, imports: object) => { readonly exports: Exports }
  readonly Module: { imports(module: Module): Array<Descriptor>; exports(module: Module): Array<Descriptor> }
  compile(bytes: Uint8Array): Promise<Module>
}
