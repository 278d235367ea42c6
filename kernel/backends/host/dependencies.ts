// Which commands of a graph must wait for which. The rest may run side by side, as a layer's two gradients can.
import type { BatchCommand, Region } from "../../device/backend.js";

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

/** For each command, the earlier ones that it waits for directly. All come after the first, which marks the start. */
export function findDependencies(commands: readonly BatchCommand[]): number[][] {
  const ancestors: Uint8Array[] = [];
  return commands.map((command, index) => {
    const [direct, reached] = [[] as number[], new Uint8Array(index)];
    for (let earlier = index - 1; earlier >= 0; earlier--) {
      if (reached[earlier] || (earlier > 0 && !conflict(command, commands[earlier]))) continue;
      direct.push(earlier);
      reached[earlier] = 1;
      for (let at = 0; at < earlier; at++) reached[at] |= ancestors[earlier][at];
    }
    ancestors.push(reached);
    return direct;
  });
}
