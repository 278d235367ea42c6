// Which commands of a graph must wait for which. The rest may run side by side, as a layer's two gradients can.
import type { BatchCommand, Region } from "../../device/backend.js";
import { BuiltInSource } from "../../device/built-in.js";
import type { HostPipeline } from "./pipelines.js";

const overlap = (a: Region, b: Region): boolean =>
  a.base === b.base && a.offset < b.offset + b.byteLength && b.offset < a.offset + a.byteLength;

const onlyReads = (command: BatchCommand, at: number): boolean =>
  command.kind === "dispatch" ? command.isInput[at] : command.kind === "copy" && at === 0;

function conflict(a: BatchCommand, b: BatchCommand): boolean {
  // A routine may have a workspace of its own.
  if (a.kind === "dispatch" && b.kind === "dispatch" && a.isRoutine && a.pipeline === b.pipeline) return true;
  return a.buffers.some((own, i) =>
    b.buffers.some((other, j) => overlap(own, other) && !(onlyReads(a, i) && onlyReads(b, j))),
  );
}

/** Comparing each command with all before it takes quadratic time, so one in this many waits for all, and the rest for it. */
const STRETCH = 1024;

/** For each command, the earlier ones that it waits for directly. All come after the first, which marks the start. */
export function findDependencies(commands: readonly BatchCommand[]): number[][] {
  const all: number[][] = commands.length > 0 ? [[]] : [];
  for (let start = 0; start + 1 < commands.length; start += STRETCH) {
    const found = withinStretch(commands.slice(start, start + STRETCH + 1));
    for (const direct of found.slice(1)) all.push(direct.map((earlier) => start + earlier));
  }
  return all;
}

function withinStretch(commands: readonly BatchCommand[]): number[][] {
  const ancestors: Uint8Array[] = [];
  return commands.map((command, index) => {
    const [direct, reached] = [[] as number[], new Uint8Array(index)];
    for (let earlier = index - 1; earlier >= 0; earlier--) {
      if (reached[earlier] || (earlier > 0 && index < STRETCH && !conflict(command, commands[earlier]))) continue;
      direct.push(earlier);
      reached[earlier] = 1;
      for (let at = 0; at < earlier; at++) reached[at] |= ancestors[earlier][at];
    }
    ancestors.push(reached);
    return direct;
  });
}

function earlyInputsOf(command: BatchCommand): Region[] | undefined {
  if (command.kind !== "dispatch") return undefined;
  const { source } = command.pipeline as HostPipeline;
  return source instanceof BuiltInSource ? source.outline.earlyInputs?.map((at) => command.buffers[at]) : undefined;
}

/**
 * For each command, whether it may start while the shaders that it waits for still run. Those may have started early
 * too, so it looks back to the commands that did not: none of them may write what it reads early.
 */
export function findEarlyStarts(commands: readonly BatchCommand[], dependencies: readonly number[][]): boolean[] {
  const running: BatchCommand[][] = [];
  return commands.map((command, index) => {
    const [inputs, waits] = [earlyInputsOf(command), dependencies[index]];
    const before = [...new Set(waits.flatMap((earlier) => running[earlier]))];
    const isHarmless = (other: BatchCommand): boolean =>
      other.kind === "dispatch" &&
      !other.isRoutine &&
      other.buffers.every((region, at) => other.isInput[at] || !inputs!.some((input) => overlap(input, region)));
    const isEarly = inputs !== undefined && before.length > 0 && before.every(isHarmless);
    running.push(isEarly ? [...before, command] : [command]);
    return isEarly;
  });
}
