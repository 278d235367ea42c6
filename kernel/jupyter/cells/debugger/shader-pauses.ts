// The main thread's part in stepping through a shader. V8 stays paused in the dispatch while a cursor moves.
import { runInThisContext } from "node:vm";
import type { LineBreakpoint, ShaderCursor, ShaderDebugger, ShaderFile } from "../../../base/shader-debugger.js";
import type { ShaderMove, ShaderStop } from "../../../base/shader-debugger.js";
import type { Evaluator } from "../evaluator.js";
import type { Source } from "../scripts.js";
import { pathOfCell } from "./cell-paths.js";
import { DISPATCH_URL } from "./names.js";

export class ShaderPauses implements ShaderDebugger {
  stepsIn = false;
  cursor: ShaderCursor | undefined;
  /** By path. */
  readonly breakpoints = new Map<string, readonly LineBreakpoint[]>();
  readonly #cells: Evaluator["shaderCells"];
  readonly #paths = new WeakMap<ShaderFile, string>();
  readonly #pause: () => void = runInThisContext("() => { debugger; }", DISPATCH_URL);

  constructor(cells: Evaluator["shaderCells"]) {
    this.#cells = cells;
  }

  breakpointsIn(file: ShaderFile): readonly LineBreakpoint[] {
    if (!this.#paths.has(file)) this.#paths.set(file, pathOfCell(this.#sourceOf(file).text));
    return this.breakpoints.get(this.#paths.get(file)!) ?? this.breakpoints.get(file.name) ?? [];
  }

  pauseIn(cursor: ShaderCursor): void {
    this.cursor = cursor;
    this.#pause();
    this.cursor = undefined;
  }

  /** The dispatch goes ahead even if it cannot be recorded. */
  move(kind: ShaderMove): ShaderStop | undefined {
    try {
      const stop = this.cursor?.move(kind);
      return stop && { ...stop, frames: stop.frames.map((frame) => ({ ...frame, file: this.#sourceOf(frame.file) })) };
    } catch (error) {
      console.warn(`Warning: the debugger cannot step through this shader. ${(error as Error).message}`);
      return undefined;
    }
  }

  /** A cell's shader has the cell's line numbers, but not its `%%metal`. Cells that are kept out of the history share a name. */
  #sourceOf(file: ShaderFile): Source {
    return (
      this.#cells.findLast(({ cell, shader }) => cell.name === file.name && file.text.endsWith(shader))?.cell ?? file
    );
  }
}
