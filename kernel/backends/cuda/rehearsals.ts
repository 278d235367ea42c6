// Checking every read would slow inner loops. Most reads go where the grid and the arguments' values send them, so the
// first time that a kernel meets those, it is rehearsed with every check, on copies of what it writes. The run that
// counts leaves those checks out. It is the same build each time, since two builds may round differently.
import type { Bindings, Grid, PipelineSource } from "../../device/backend.js";
import { wholeOf } from "../../device/memory-tail.js";
import { knowsItsGroup } from "../../msl/translate/schedule.js";
import { guardsOf } from "../host/toolchain.js";
import { hasLoops } from "./tuning.js";

// With less data than this and a small grid, a second compile would take longer than it could save.
const fewestBytes = 1 << 20;
// A kernel that writes a small part of a large buffer would spend its time on the copy.
const mostCopiedByThread = 1024;
// In straight code, the wait for memory hides so many checks.
const mostHiddenChecks = 8;
const mostRemembered = 4096;

export function writtenSlots({ layout }: PipelineSource): number[] {
  const slots = layout.placements.flatMap(({ parameter, slot }) =>
    "writes" in parameter && parameter.writes ? slot : [],
  );
  return [...slots, layout.logSlot].filter((slot) => slot >= 0);
}

/** It depends on the dispatch alone, and not on what ran before. */
export function isWorthRehearsing(
  source: PipelineSource,
  { buffers }: Bindings,
  { threads }: Grid,
  isTuned: boolean,
): boolean {
  if (source.library.builtIn || (!isTuned && buffers.every(({ byteLength }) => byteLength < fewestBytes))) return false;
  const { kernel } = source;
  const { all, repeat } = guardsOf(source);
  const isStraight = !knowsItsGroup(kernel) && !hasLoops(kernel) && !all.checksAddresses;
  const written = writtenSlots(source).reduce((sum, slot) => sum + wholeOf(buffers[slot]).byteLength, 0);
  return (
    repeat.skippedChecks > (isStraight ? mostHiddenChecks : 0) &&
    written <= mostCopiedByThread * threads[0] * threads[1] * threads[2]
  );
}

/** The dispatches that have been rehearsed. If a rehearsal strays, the dispatches behind it are dropped. */
export class Rehearsals {
  private passed = new WeakMap<PipelineSource, Set<string>>();

  /** Calls `rehearse` unless such a dispatch has had its rehearsal. False if there was no room for one. */
  ensure(source: PipelineSource, bindings: Bindings, grid: Grid, rehearse: () => boolean): boolean {
    const { buffers, constants, threadgroupBytes } = bindings;
    const values = guardsOf(source)
      .repeat.steeringValues()
      .map(({ offset, type }) => constants.subarray(offset, offset + type.size));
    const key = [
      grid.threads,
      grid.threadgroup,
      buffers.map(({ byteLength }) => byteLength),
      threadgroupBytes,
      values,
    ].join(";");
    if (this.passed.get(source)?.has(key)) return true;
    if (!rehearse()) return false;
    const keys = this.passed.get(source);
    if (keys && keys.size < mostRemembered) keys.add(key);
    else this.passed.set(source, new Set([key]));
    return true;
  }

  /** After a fault or an interrupt, a rehearsal that was queued may not have run. */
  forget(): void {
    this.passed = new WeakMap();
  }
}
