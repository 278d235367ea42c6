// Imports nothing, so that the kernel can listen without loading the library.

export interface CompileNews {
  /** The shaders that are queued or being compiled. */
  readonly remaining: number;
  /** Since the last news. */
  readonly compiled: number;
  readonly waitedMs: number;
}

/** How the id of the display that shows them begins. */
export const COMPILES_DISPLAY = "metalbook-compiles-";

let listener: ((news: CompileNews) => void) | undefined;

/** It is called as each compile ends, and many times a second while JavaScript waits for one. */
export function listenToCompiles(next: typeof listener): void {
  listener = next;
}

export function announceCompiles(news: CompileNews): void {
  listener?.(news);
}
