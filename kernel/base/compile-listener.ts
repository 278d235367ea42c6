// Imports nothing, so that the kernel can listen without loading the library.

export interface CompileListener {
  /** Shaders have joined the queue of those to compile, or have left it unbuilt if `count` is negative. */
  queued(count: number): void;
  compiled(): void;
  /** Called many times a second while JavaScript waits for a compiler. */
  waited(milliseconds: number): void;
}

let listener: CompileListener | undefined;

export function listenToCompiles(next: CompileListener | undefined): void {
  listener = next;
}

export const compileListener = (): CompileListener | undefined => listener;
