// Picking by a mask. How many elements it marks decides the result's shape, so that count is read from the device.

import { download, stored } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { each } from "../../graph/shaders/decoding.js";
import { COOPERATIVE_GROUP, Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { checkSameDevice } from "../../graph/compute.js";
import { checkAxis, contiguousStrides, formatShape, sameShape } from "../../graph/shape.js";
import { checkNotTracing } from "../../graph/tracing.js";
import { constant, type Value } from "../../graph/value.js";
import { checkReal } from "../../graph/dtype.js";
import { astype } from "../elementwise/apply.js";
import { floorDiv, mod } from "../elementwise/elementwise.js";
import { cumsum } from "../reduce/cumulative.js";
import { reshape } from "../shapes/views.js";
import { gather } from "./gather.js";

const [SERIAL_CHUNK, IN_FLIGHT] = [4096, 16];

/** How many of the mask's elements one CPU thread, or one SIMD group, looks through. */
const chunkOf = ({ device }: Value): number => (styleOf(device) === "serial" ? SERIAL_CHUNK : 32 * IN_FLIGHT);

/** Leaves `marks`, each thread's own elements of the chunk. Past the last chunk, a SIMD group has nothing to do. */
const BY_SIMD_GROUP = `
  uint id = group * ${COOPERATIVE_GROUP / 32} + lane / 32, first = id * p.chunk + lane % 32;
  if (id * p.chunk >= p.length) return;
  uint marks[${IN_FLIGHT}];
  ${each("k", IN_FLIGHT)} marks[k] = ((mask[min(first + 32 * k, p.length - 1)] != 0) & (first + 32 * k < p.length)) ? 1 : 0;`;

function runOnChunks(shader: Shader, chunks: number, serially: string, cooperatively: string): void {
  if (shader.serial) shader.runThreads(serially, chunks, SERIAL_CHUNK);
  else shader.runGroups(BY_SIMD_GROUP + cooperatively, Math.ceil((32 * chunks) / COOPERATIVE_GROUP), COOPERATIVE_GROUP);
}

function overChunks(name: string, mask: Value): Shader {
  const shader = new Shader(mask.device, name);
  shader.input("mask", stored(mask));
  shader.positions({ length: mask.size, chunk: chunkOf(mask) });
  return shader;
}

const countInChunks = definePrimitive({
  name: "countNonzero",
  shape: ([mask]) => [{ dtype: "int32", shape: [Math.ceil(mask.size / chunkOf(mask))] }],
  gradient: "none",
  implementations: [
    ([mask], _, [{ dtype, shape }]) => {
      const shader = overChunks("count_nonzero", mask);
      const counts = shader.result("counts", dtype, shape);
      const body = `
        ${shader.index} first = id * p.chunk, end = min(first + p.chunk, p.length);
        int count = 0;
        for (${shader.index} at = first; at < end; at++) count += mask[at] != 0 ? 1 : 0;
        counts[id] = count;`;
      const together = `
        uint own = 0;
        ${each("k", IN_FLIGHT)} own += marks[k];
        uint count = simd_sum(own);
        if (lane % 32 == 0) counts[id] = int(count);`;
      runOnChunks(shader, counts.size, body, together);
      return [counts];
    },
  ],
});

/** The second input has, for each chunk, how many elements are marked up to its end. */
const listMarked = definePrimitive<number>({
  name: "nonzero",
  shape: ([mask], count) => [{ dtype: mask.size < 2 ** 31 ? "int32" : "int64", shape: [count] }],
  gradient: "none",
  implementations: [
    ([mask, ends], _, [{ dtype, shape }]) => {
      const shader = overChunks("list_nonzero", mask);
      shader.input("ends", stored(ends));
      const places = shader.result("places", dtype, shape);
      // Each position is written, and is written over unless it is marked. A branch would be mispredicted.
      const body = `
        long next = id == 0 ? 0 : ends[id - 1], end = ends[id];
        for (${shader.index} at = id * p.chunk; next < end && at < p.length; at++) {
          places[next] = at;
          next += mask[at] != 0 ? 1 : 0;
        }`;
      const together = `
        uint next = id == 0 ? 0 : uint(ends[id - 1]);
        ${each("k", IN_FLIGHT)} {
          uint votes = uint(simd_vote::vote_t(simd_ballot(marks[k] != 0)));
          if (marks[k] != 0) places[next + popcount(votes & ((1u << lane % 32) - 1))] = first + 32 * k;
          next += popcount(votes);
        }`;
      runOnChunks(shader, ends.size, body, together);
      return [places];
    },
  ],
});

export function checkShapeMayVary(operation: string, remedy: string = ""): void {
  checkNotTracing(operation, `the shape of its result depends on the data. Call it outside${remedy}`);
}

/** The row-major positions at which a bool value is true. Waits for the device. */
export function marked(mask: Value): Value {
  if (mask.size === 0) return constant(mask.device, "int32", [0], 0);
  // Stored first, since two shaders might round a comparison's operands differently.
  const flags = stored(mask);
  const ends = cumsum(countInChunks([flags], undefined)[0], 0);
  return listMarked([flags, ends], Number(download(ends, ends.size - 1, 1)[0]))[0];
}

/** NumPy's nonzero: the indices along each axis. */
export function nonzero(value: Value): Value[] {
  const { shape } = value;
  checkReal("nonzero", value.dtype);
  if (shape.length === 0)
    throw new RangeError("nonzero: shape [] has no axis to give indices along. Use reshape([1]).");
  checkShapeMayVary("nonzero");
  const places = marked(astype(value, "bool"));
  return contiguousStrides(shape).map((stride, axis) => {
    // Unsigned numbers divide sooner.
    const steps = stride > 1 ? floorDiv(astype(places, "uint32"), stride) : astype(places, "uint32");
    return astype(axis > 0 ? mod(steps, shape[axis]) : steps, places.dtype);
  });
}

/** NumPy's `value[mask]`, where the mask has the shape of the axes from `axis` on, or of the first of them. */
export function select(value: Value, mask: Value, given: number): Value {
  checkSameDevice("select", [value, mask]);
  if (mask.dtype !== "bool") {
    throw new TypeError(
      `select: the mask must be bool, as t.gt(0) is, but is ${mask.dtype}. To pick by index, use gather or slice.`,
    );
  }
  const [axis, rank] = [given === 0 ? 0 : checkAxis("select", given, value.shape), mask.shape.length];
  if (!sameShape(mask.shape, value.shape.slice(axis, axis + rank))) {
    throw new RangeError(
      `select: a mask of ${formatShape(mask.shape)} does not match shape ${formatShape(value.shape)} from axis ${axis} on.`,
    );
  }
  checkShapeMayVary("select", ", or keep the shape with tensor.where(mask, t, 0)");
  return gather(reshape(value, value.shape.toSpliced(axis, rank, mask.size)), marked(mask), axis);
}
