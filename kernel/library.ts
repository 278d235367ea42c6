// The kernel's view of the Metalbook library, which is loaded only when a cell first needs it.
import { createRequire } from "node:module";
import type { Drawer } from "./display/bundle.js";

/** The library's exports that are globals in a cell. */
export const LIBRARY_GLOBALS = ["metal", "tensor", "sampling"];
export const LIBRARY_URL = new URL("./index.js", import.meta.url).href;

interface QueuedWork {
  finishQueuedWork(): void;
  cancelQueuedWork(): void;
}

interface ShaderTools {
  compileCell(source: string, origin: { name: string; firstLine: number }): Record<string, unknown>;
  standardLibraryNames(): string[];
}

const require = createRequire(import.meta.url);

export class Library {
  readonly #shield: <Result>(work: () => Result) => Result;

  /** `shield` holds interrupts off, because an ES module that is stopped while it loads can never load again. */
  constructor(shield: <Result>(work: () => Result) => Result) {
    this.#shield = shield;
  }

  /** Undefined until the library has been loaded, by a global or by an import. */
  get queuedWork(): QueuedWork | undefined {
    return (globalThis as Record<symbol, QueuedWork | undefined>)[Symbol.for("metalbook.runtime")];
  }

  get exports(): Record<string, unknown> {
    return this.#load("./index.js");
  }

  get shaders(): ShaderTools {
    return this.#load("./runtime.js");
  }

  get progressBars(): typeof import("./display/progress.js") {
    return this.#load("./display/progress.js");
  }

  readonly draw: Drawer = (value) =>
    this.queuedWork && typeof value === "object"
      ? this.#load<{ draw: Drawer }>("./display/draw.js").draw(value)
      : undefined;

  #load<Exports>(path: string): Exports {
    return this.#shield(() => require(path) as Exports);
  }
}
