// The kernel's view of the Metalbook library, which is loaded only when a cell first needs it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import type { Device } from "../device/device.js";
import type { Metal } from "../device/metal.js";
import type { Artist, Drawer } from "../display/core/bundle.js";
import type { Display } from "../display/core/display.js";
import type { Extras, Load } from "../display/extras.js";
import type { Stage } from "../display/widgets/interact.js";
import { isRecords } from "../display/core/records.js";
import { withoutSeed } from "../base/provenance/math-random.js";

export const LIBRARY_URL = new URL("../index.js", import.meta.url).href;

/** The lines that nearly every shader starts with. A `%%metal` cell may leave them out. */
const SHADER_OPENING = ["#include <metal_stdlib>", "using namespace metal;"];

/**
 * The names that the library exports, read without loading it. Its values are globals in a cell, and its types need no
 * import either. Those that Node has too, such as `Buffer`, stay Node's.
 */
export function libraryNames(file: "index.js" | "index.d.ts"): string[] {
  const statements = readFileSync(new URL(file, LIBRARY_URL), "utf8").match(/^export (type )?(\{[^}]*\}|\* as \w+)/gm);
  return statements!.flatMap((list) => list.match(/\w+(?=\s*([,}]|$))/g) ?? []).filter((name) => !(name in globalThis));
}

interface QueuedWork {
  finishQueuedWork(): void;
  cancelQueuedWork(): void;
}

const require = createRequire(import.meta.url);

/** ECharts calls Math.random. */
function drawingWithoutSeed<Drawings extends object>(drawings: Drawings): Drawings {
  const wrap =
    (draw: Function) =>
    (...values: unknown[]): unknown =>
      withoutSeed(() => draw(...values));
  const entries = Object.entries(drawings).map(([name, item]) => [
    name,
    typeof item === "function" ? wrap(item) : item,
  ]);
  return Object.fromEntries(entries);
}

export class Library implements Artist {
  readonly #shield: <Result>(work: () => Result) => Result;
  #plainDataModule?: typeof import("../notebook/fingerprint/plain-data.js");

  /** `shield` holds interrupts off, because an ES module that is stopped while it loads can never load again. */
  constructor(shield: <Result>(work: () => Result) => Result) {
    this.#shield = shield;
  }

  /** Undefined until the library has been loaded, by a global or by an import. */
  get queuedWork(): QueuedWork | undefined {
    return (globalThis as Record<symbol, QueuedWork | undefined>)[Symbol.for("metalbook.runtime")];
  }

  get exports(): Record<string, unknown> {
    return this.#load("../index.js");
  }

  get shaderNames(): { functions: string[]; attributes: string[] } {
    const { builtInAttributes } =
      this.#load<typeof import("../msl/reflect/parameters.js")>("../msl/reflect/parameters.js");
    const attributes = [...builtInAttributes, "buffer", "texture", "sampler", "threadgroup", "function_constant"];
    return { functions: this.#runtime.standardLibraryNames(), attributes };
  }

  get progressBars(): typeof import("../display/widgets/progress.js") {
    return this.#load("../display/widgets/progress.js");
  }

  displayExtras(display: Display, stage: Stage): Extras {
    const { createExtras } = this.#load<typeof import("../display/extras.js")>("../display/extras.js");
    const load: Load = (path) => drawingWithoutSeed(this.#load(`../display/${path}`));
    return createExtras(display, stage, this, load);
  }

  readonly draw: Drawer = (value) => {
    if (typeof value !== "object") return undefined;
    const drawn =
      this.queuedWork && withoutSeed(() => this.#load<{ draw: Drawer }>("../display/views/draw.js").draw(value));
    if (drawn || !isRecords(value)) return drawn;
    return this.#load<typeof import("../display/views/records.js")>("../display/views/records.js").drawRecords(value);
  };

  readonly plainData = (value: object): unknown =>
    this.queuedWork &&
    (this.#plainDataModule ??= this.#load("../notebook/fingerprint/plain-data.js"))!.plainDataOf(value);

  get provenance(): typeof import("../base/provenance/provenance.js") {
    return this.#load("../base/provenance/provenance.js");
  }

  get checking(): typeof import("../notebook/recording/checking.js") {
    return this.#load("../notebook/recording/checking.js");
  }

  findDevice(): Device {
    return (this.exports.metal as Metal).device;
  }

  compileShaders(source: string, { name, firstLine }: { name: string; firstLine: number }): Record<string, unknown> {
    const opening = /^\s*#\s*include\s*<metal_stdlib>/m.test(source) ? [] : SHADER_OPENING;
    return this.#runtime.compileCell([...opening, source].join("\n"), { name, firstLine: firstLine - opening.length });
  }

  get #runtime(): typeof import("../runtime.js") {
    return this.#load("../runtime.js");
  }

  #load<Exports>(path: string): Exports {
    return this.#shield(() => withoutSeed(() => require(path) as Exports));
  }
}
