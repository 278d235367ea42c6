// A small kernel on a large grid spends much of its time finding out which thread it is. A build for the grid's shape
// spends almost none. native/metal_stdlib/runtime/cuda_entry.h reads these macros.
import type { Bindings, Grid, PipelineSource } from "../../device/backend.js";
import { BuiltInSource } from "../../device/built-in.js";
import { wholeOf } from "../../device/memory-tail.js";
import type { KernelSignature } from "../../msl/shader.js";
import { knowsItsGroup } from "../../msl/translate/schedule.js";
import { type Tuning, guardsOf } from "../host/toolchain.js";

// Below these, a second compile would take far longer than it could ever save.
const fewestThreads = 2 ** 16;
const fewestThreadsToRepeat = 2 ** 21;

const fewestThreadsToFill = 2 ** 17;
const maxGridHeight = 65535;
const repeats = 4;
const repeatingGroup = 256;
const restrictedParameters = 8;

export const hasLoops = ({ uses }: KernelSignature): boolean => uses.has("for") || uses.has("while");

function canRepeat(source: PipelineSource, { buffers }: Bindings, { threads }: Grid, isRehearsed: boolean): boolean {
  if (source.library.builtIn || threads[0] < fewestThreadsToRepeat || threads[1] * threads[2] > 1) return false;
  const { kernel, layout } = source;
  // A kernel with a loop already has work enough between its loads.
  if (knowsItsGroup(kernel) || hasLoops(kernel)) return false;
  if (guardsOf(source)[isRehearsed ? "repeat" : "all"].checksAddresses) return false;
  const wholes = buffers.map(wholeOf);
  const overlaps = layout.placements.some(
    ({ parameter, slot }) =>
      "writes" in parameter && parameter.writes && wholes.indexOf(wholes[slot]) !== wholes.lastIndexOf(wholes[slot]),
  );
  return !overlaps && buffers.length <= restrictedParameters;
}

export function tuningFor(
  source: PipelineSource,
  bindings: Bindings,
  grid: Grid,
  isRehearsed: boolean = false,
): Tuning | undefined {
  const { threads, threadgroup } = grid;
  // A decoding step's kernels have one size of threadgroup each, and are run for every token.
  const decodes = source instanceof BuiltInSource && source.outline.earlyInputs !== undefined;
  if ((threads[0] * threads[1] * threads[2] < fewestThreads && !decodes) || threads[0] > 2 ** 31) return undefined;
  if (threads[1] / threadgroup[1] > maxGridHeight || threads[2] / threadgroup[2] > maxGridHeight) return undefined;
  if (canRepeat(source, bindings, grid, isRehearsed)) {
    return {
      macros: { _MB_REPEATS: repeats, _MB_GROUP_X: repeatingGroup },
      maxThreads: repeatingGroup,
      launch: { threadgroup: [repeatingGroup, 1, 1], repeats },
    };
  }
  const [x, y, z] = threadgroup;
  // Our elementwise kernels promise not to recompile for a new length.
  const mayAssume = !(source instanceof BuiltInSource) || source.outline.knowsItsGroup;
  const isWhole = mayAssume && threads.every((count, axis) => count % threadgroup[axis] === 0);
  // The compiler rations registers to fit many threads on a core, which a grid this small does not have.
  const isSparse = threads[0] * threads[1] * threads[2] < fewestThreadsToFill;
  // Nor does a loop that waits for no other thread gain from that: with more registers it keeps more loads in flight.
  const wantsRegisters =
    !source.library.builtIn && (isSparse || (hasLoops(source.kernel) && !knowsItsGroup(source.kernel)));
  const axes = threads[2] * z > 1 ? 3 : threads[1] * y > 1 ? 2 : 1;
  return {
    macros: {
      ...(wantsRegisters ? { _MB_MIN_GROUPS: 1 } : {}),
      _MB_AXES: axes,
      _MB_GROUP_X: x,
      _MB_GROUP_Y: y,
      _MB_GROUP_Z: z,
      _MB_WHOLE_GROUPS: Number(isWhole),
    },
    maxThreads: x * y * z,
  };
}
