// A model's operations in order, with the runs that repeat folded.

import type { Shape } from "../graph/shape.js";
import type { Message } from "./format/message.js";
import type { Block } from "./format/program.js";
import { kindOf, networksIn } from "./layers/kinds.js";

/** An op, a layer or a stage. */
export interface Part {
  readonly type: string;
  /** Of its result, or of the layer. */
  readonly name: string;
  /** Of its result, where the model says. A length that is not fixed is −1. */
  readonly shape?: Shape;
  /** What a loop, a branch or a stage holds. */
  readonly parts?: readonly Part[];
}

/** The parts are those of the first time. */
export interface Repeat {
  readonly times: number;
  readonly parts: readonly Part[];
}

const LONGEST_BLOCK = 1000;
/** Folding fewer parts than this away would hide more than it saves. */
const LEAST_SAVED = 3;

export function partsOf({ operations }: Block): Part[] {
  return operations
    .filter(({ type }) => type !== "const" && !type.startsWith("constexpr_"))
    .map(({ type, outputs: [first], blocks }) => ({
      type,
      name: first?.name ?? "",
      shape: first?.type.kind === "tensor" ? first.type.shape : undefined,
      parts: blocks.length > 0 ? blocks.flatMap(partsOf) : undefined,
    }));
}

function layerPart(layer: Message): Part {
  const inner = networksIn(layer).flat();
  return { type: kindOf(layer), name: layer.text("name"), parts: inner.length > 0 ? inner.map(layerPart) : undefined };
}

export const layerParts = (network: Message): Part[] => network.children("layers").map(layerPart);

/** The commonest first. */
export function countTypes(types: readonly string[]): [type: string, count: number][] {
  const counts = new Map<string, number>();
  for (const type of types) counts.set(type, (counts.get(type) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]);
}

const keyOf = ({ type, shape, parts }: Part): string => `${type} ${shape} (${parts?.map(keyOf) ?? ""})`;

interface Run {
  readonly start: number;
  readonly length: number;
  readonly times: number;
}

/** Every stretch in which a block comes several times in a row. */
function runsIn(keys: readonly number[]): Run[] {
  const runs: Run[] = [];
  for (let length = 1; length <= Math.min(keys.length / 2, LONGEST_BLOCK); length++) {
    for (let at = 0, start = 0; at + length <= keys.length; at++) {
      if (at + length < keys.length && keys[at] === keys[at + length]) continue;
      const times = Math.floor((at - start) / length) + 1;
      // What is left over goes before the run: a first block is more often the odd one than a last.
      if ((times - 1) * length >= LEAST_SAVED) runs.push({ start: at + length - times * length, length, times });
      start = at + 1;
    }
  }
  return runs;
}

/** Folds the runs that save the most first. Parts are alike if their types and shapes are. */
export function foldRepeats(parts: readonly Part[]): (Part | Repeat)[] {
  const numbers = new Map<string, number>();
  const keys = parts.map(keyOf).map((key) => numbers.get(key) ?? numbers.set(key, numbers.size).get(key)!);
  const saving = ({ length, times }: Run): number => length * (times - 1);
  const [folded, isTaken] = [parts.map((part): (Part | Repeat)[] => [part]), new Uint8Array(parts.length)];
  for (const run of runsIn(keys).sort((a, b) => saving(b) - saving(a))) {
    let { start, times } = run;
    const overlaps = (from: number): boolean => isTaken.subarray(from, from + run.length).includes(1);
    while (times > 0 && overlaps(start)) [start, times] = [start + run.length, times - 1];
    let free = 0;
    while (free < times && !overlaps(start + free * run.length)) free++;
    if (saving({ ...run, times: free }) < LEAST_SAVED) continue;
    const end = start + free * run.length;
    isTaken.fill(1, start, end);
    folded.fill([], start, end)[start] = [{ times: free, parts: parts.slice(start, start + run.length) }];
  }
  return folded.flat();
}
