// Running totals, with the chain that feeds them inlined. A long axis is cut into chunks, whose own totals are scanned
// in turn to give each chunk its start. Within a chunk, short blocks are totalled apart, which keeps float32 sums accurate.

import { noteUse } from "../../graph/compute.js";
import { DTYPES, type DType } from "../../graph/dtype.js";
import { evaluate, stored } from "../../graph/evaluate.js";
import { Fused, type Position } from "../../graph/shaders/fuse.js";
import { lanesFor, shuffled } from "../../graph/shaders/lanes.js";
import { COOPERATIVE_GROUP, SERIAL_BATCH, Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { combineTerms, locate, planWalk, type Walk } from "../../graph/shaders/walk.js";
import { sizeOf } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import type { Reducer } from "./shader.js";

const BLOCK = { serial: 32, cooperative: 8 };
/** The most elements that one thread takes along the axis. */
const LONGEST_CHUNK = { serial: 8192, cooperative: 1024 };
/** With fewer threads than this, a second pass pays. */
const ENOUGH_THREADS = { serial: 4, cooperative: 2 ** 16 };
/** From so many columns up, neighbouring ones are scanned side by side. */
const WIDE = 8;
const COLUMNS_PER_THREAD = 1024;

interface Scanning {
  readonly fused: Fused;
  readonly type: string;
  /** MSL that finds where a job's `block` starts. */
  readonly setup: string;
  /** Of step `r` in column `column`. */
  readonly position: Position;
  readonly columnSetup: string;
  /** MSL for the total of the chunks before this one. */
  readonly start: string;
  /** MSL that stores the total up to step `r`, or that of the whole chunk. */
  store(total: string): string;
  storeLast(total: string): string;
}

/** Of a value that is not empty. */
export function scan(value: Value, axis: number, reducer: Reducer, dtype: DType): Value {
  const { device, shape, size } = value;
  const style = styleOf(device);
  const [outer, length, width] = [sizeOf(shape.slice(0, axis)), shape[axis], sizeOf(shape.slice(axis + 1))];
  const isWide = width >= WIDE;
  const lanes = style === "serial" || isWide ? 1 : lanesFor(length, BLOCK.cooperative / 2, 32);
  const columns = style === "serial" && isWide ? Math.min(width, COLUMNS_PER_THREAD) : 1;
  const runs = Math.ceil(width / columns);
  const shortest = style === "serial" ? Math.ceil((8 * SERIAL_BATCH) / columns) : 8 * BLOCK.cooperative;
  const wanted = (outer * runs * length) / ENOUGH_THREADS[style];
  const chunk = lanes * Math.min(2 ** Math.ceil(Math.log2(Math.max(wanted, shortest))), LONGEST_CHUNK[style]);
  const chunks = Math.ceil(length / chunk);
  noteUse(value);

  const pass = (starts: Value | undefined, givesTotals: boolean): Value => {
    const shader = new Shader(device, "scan");
    const fused = new Fused(shader, new Trace(value));
    const walkOf = (first: number, end: number): Walk =>
      planWalk(shape, [...shape.keys()].slice(first, end), fused.strides);
    const across = walkOf(axis + 1, shape.length);
    // A CPU's vectors run along the columns, so those must be evenly spaced.
    if (columns > 1 && across.length > 1) {
      stored(value);
      return pass(starts, givesTotals);
    }
    const { computed: type, stored: totalType } = DTYPES[reducer.dtype];
    shader.buffer("starts", `const ${totalType}`, starts ? evaluate(starts) : device.emptyBuffer);
    const result = givesTotals
      ? shader.result("out", reducer.dtype, [outer, chunks, width])
      : shader.result("out", dtype, shape);
    const jobs = outer * chunks * runs;
    shader.positions({ length, width, chunk, chunks, runs, lanes, jobs });
    shader.scalar("identity", totalType, reducer.identity);
    shader.include(`inline ${type} combine(${type} a, ${type} b) { return ${reducer.combine("a", "b")}; }`);
    const [block, column] = [locate(shader, walkOf(0, axis), "block"), locate(shader, across, "column")];
    const { index } = shader;
    const own = "(block * p.chunks + part) * p.width + column";
    const scanning: Scanning = {
      fused,
      type,
      setup: `
        ${index} line = job / uint(p.runs), block = uint(line) / uint(p.chunks), part = line - block * p.chunks;
        ${index} run = job - line * p.runs, begin = part * p.chunk, end = begin + min(p.chunk, p.length - begin);
        ${block.setup}`,
      columnSetup: column.setup,
      position: combineTerms(block, locate(shader, walkOf(axis, axis + 1), "r"), column),
      start: givesTotals ? `${type}(p.identity)` : `${type}(part > 0 ? starts[${own} - p.width] : p.identity)`,
      store: (total) =>
        givesTotals ? "" : `out[(block * p.length + r) * p.width + column] = ${DTYPES[dtype].stored}(${total});`,
      storeLast: (total) => (givesTotals ? `out[${own}] = ${total};` : ""),
    };
    if (shader.serial) shader.runThreads(serially(scanning, columns > 1), jobs, size / jobs);
    else shader.runGroups(cooperatively(scanning), Math.ceil((jobs * lanes) / COOPERATIVE_GROUP), COOPERATIVE_GROUP);
    return result;
  };
  return pass(chunks > 1 ? scan(pass(undefined, true), 1, reducer, reducer.dtype) : undefined, false);
}

function serially(
  { fused, type, setup, columnSetup, position, start, store, storeLast }: Scanning,
  isWide: boolean,
): string {
  const most = isWide ? COLUMNS_PER_THREAD : 1;
  const eachColumn = (statements: string): string => `
    for (long k = 0; k < count; k++) {
      long column = run * ${most} + k;
      ${statements}
    }`;
  const { before, inside } = fused.aroundLoop(
    position,
    fused.strides.map(() => 1),
  );
  const step = `${columnSetup}${inside}some[k] = combine(some[k], ${type}(${fused.result}));\n${store("combine(totals[k], some[k])")}`;
  return `
    uint job = id;${setup}${before}
    const long count = ${isWide ? `min(long(${most}), p.width - run * ${most})` : "1"};
    ${type} earlier[${most}], middle[${most}], totals[${most}], some[${most}];
    ${eachColumn(`totals[k] = ${start};`)}
    for (long first = begin; first < end; first += ${BLOCK.serial}) {
      if ((first - begin) % ${(BLOCK.serial * BLOCK.serial) / 2} == 0) {${eachColumn(`earlier[k] = totals[k];\nmiddle[k] = ${type}(p.identity);`)}
      }
      for (long k = 0; k < count; k++) some[k] = ${type}(p.identity);
      for (long r = first, last = min(first + ${BLOCK.serial}, end); r < last; r++) {${eachColumn(step)}
      }
      ${eachColumn("middle[k] = combine(middle[k], some[k]);\ntotals[k] = combine(earlier[k], middle[k]);")}
    }
    ${eachColumn(storeLast("totals[k]"))}`;
}

/** Each run of `p.lanes` threads shares a job. All go round as often, since a shuffle needs the whole SIMD group. */
function cooperatively({ fused, type, setup, columnSetup, position, start, store, storeLast }: Scanning): string {
  const count = BLOCK.cooperative;
  const { declarations, loads, rest } = fused.inBatches(position, count);
  const eachStep = `
    #pragma unroll
    for (uint k = 0; k < ${count}; k++) {
      uint wanted = done + k * p.lanes + member, r = begin + min(wanted, end - begin - 1);`;
  return `
    uint own = group * (${COOPERATIVE_GROUP} / p.lanes) + lane / p.lanes, job = min(own, p.jobs - 1);
    uint member = lane & (p.lanes - 1);${setup}
    uint column = run;
    ${columnSetup}${declarations}${type} total = ${start};
    for (uint done = 0; done < min(p.chunk, p.length); done += ${count} * p.lanes) {
      ${type} some = ${type}(p.identity);
      ${loads && `${eachStep}\n${loads}}`}
      ${eachStep}
        ${rest}${type} x = wanted < end - begin ? ${type}(${fused.result}) : ${type}(p.identity);
        #pragma unroll
        for (ushort reach = 1; reach < 32; reach *= 2) {
          if (reach >= p.lanes) break;
          ${type} earlier = ${shuffled("simd_shuffle_up", "x", type, "reach")};
          if (member >= reach) x = combine(earlier, x);
        }
        x = combine(some, x);
        if (own == job && wanted < end - begin) {${store("combine(total, x)")}}
        some = p.lanes == 1 ? x : ${shuffled("simd_shuffle", "x", type, "ushort((lane | (p.lanes - 1)) % 32)")};
      }
      total = combine(total, some);
    }
    if (own == job && member == 0) {${storeLast("total")}}`;
}
