// Checking every read would slow inner loops. Most reads go where the grid and the arguments' values send them, so they
// are checked the first time that a kernel meets those, and then left out. Other reads, and all stores, stay checked.
import type { Bindings, Grid, PipelineSource } from "../../device/backend.js";
import { type Tuning, guardsOf } from "../host/toolchain.js";

// With less data than this and a small grid, a second compile would take longer than it could save.
const fewestBytes = 1 << 20;
const mostRemembered = 4096;
// A kernel that meets this many different dispatches, as with a counter among its arguments, runs mostly checked.
const firstsBeforeTuning = 8;

interface History {
  readonly passed: Set<string>;
  firsts: number;
}

export interface Builds {
  readonly first: Tuning | undefined;
  readonly repeat: Tuning;
  readonly isRepeat: boolean;
  /** To call once the dispatch is queued. If it strays, the dispatches behind it are dropped. */
  remember(): void;
}

export class Repeats {
  private histories = new WeakMap<PipelineSource, History>();

  /** Undefined if one build serves every such dispatch. `tuning` is what suits the grid. */
  buildsFor(source: PipelineSource, bindings: Bindings, grid: Grid, tuning: Tuning | undefined): Builds | undefined {
    if (source.library.builtIn) return undefined;
    if (!tuning && bindings.buffers.every(({ byteLength }) => byteLength < fewestBytes)) return undefined;
    if (!guardsOf(source).hasRepeatableReads) return undefined;
    if (!this.histories.has(source)) this.histories.set(source, { passed: new Set(), firsts: 0 });
    const history = this.histories.get(source)!;
    const lengths = bindings.buffers.map(({ byteLength }) => byteLength);
    const key = [grid.threads, grid.threadgroup, lengths, bindings.threadgroupBytes, bindings.constants].join(";");
    const [x, y, z] = grid.threadgroup;
    return {
      first: history.firsts < firstsBeforeTuning ? undefined : tuning,
      repeat: { maxThreads: x * y * z, ...tuning, repeat: true },
      isRepeat: history.passed.has(key),
      remember: () => {
        if (history.passed.has(key)) return;
        if (history.passed.size === mostRemembered) history.passed.clear();
        history.passed.add(key);
        history.firsts++;
      },
    };
  }

  /** After a fault or an interrupt, a dispatch that was queued may not have run. */
  forget(): void {
    this.histories = new WeakMap();
  }
}
