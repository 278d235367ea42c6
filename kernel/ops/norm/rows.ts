// One shader for an operation that folds each row a few times and then rewrites it, such as softmax or layer norm. The
// chain that feeds it is inlined, and a row is read from memory once.

import { DTYPES, type DType } from "../../graph/dtype.js";
import { noteUse } from "../../graph/compute.js";
import { stored } from "../../graph/evaluate.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { acrossLanes, foldHalves, lanesFor, MAX_LANES } from "../../graph/shaders/lanes.js";
import { COOPERATIVE_GROUP, Shader } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk, type Located } from "../../graph/shaders/walk.js";

/** All arithmetic is float32. The MSL sees an element as `x`, and the names of the earlier passes. */
export interface RowPass {
  /** What `x` becomes, for this pass and the later ones. */
  readonly change?: string;
  readonly term: string;
  readonly combine: "plus" | "larger";
  /** The variable that the pass makes from `total`, with the row's length as `count`. */
  readonly name: string;
  readonly result: string;
}

export interface RowProgram {
  readonly name: string;
  readonly passes: readonly RowPass[];
  /** The new element. It may also read each of the columns' values at `i`. */
  readonly output: string;
  /** Values with one element for each column. */
  readonly columns?: Record<string, Value | undefined>;
  readonly scalars?: Record<string, number>;
}

const COMBINERS = `
inline float plus(float a, float b) { return a + b; }
inline float larger(float a, float b) { return a > b ? a : b; }`;
const IDENTITY = { plus: "0.0f", larger: "-INFINITY" };

/** About how many numbers a GPU thread keeps in registers. */
const REGISTERS = 32;
/** It skips those past the end of a short row so many at a time. */
const TOGETHER = 4;
/** So many threads read side by side. More would idle on short rows, and fewer would read too little at once. */
const STEP = 16;
const ACCUMULATORS = 32;
/** A CPU thread adds up this many elements at a time, which keeps a long row's sum accurate. */
const BLOCK = 8192;

/** Gives `dtype` on a GPU. On a CPU it gives float32, since the result doubles as the row's working copy. */
export function mapRows(value: Value, program: RowProgram, dtype: DType): Value {
  const shader = new Shader(value.device, program.name);
  for (const [name, column] of Object.entries(program.columns ?? {})) if (column) shader.input(name, stored(column));
  noteUse(value);
  const fused = new Fused(shader, new Trace(value));
  const { shape } = value;
  const last = shape.length - 1;
  const length = shape[last];
  const result = shader.result("out", shader.serial ? "float32" : dtype, shape);
  if (value.size === 0) return result;
  for (const [name, scalar] of Object.entries(program.scalars ?? {})) shader.scalar(name, "float", scalar);
  shader.position("length", length);
  shader.include(COMBINERS);
  const row = locate(shader, planWalk(shape, shape.slice(0, last).keys(), fused.strides), "row");
  const columnWalk = planWalk(shape, [last], fused.strides);
  const position = combineTerms(row, locate(shader, columnWalk, "i"));
  const rows = value.size / length;

  if (shader.serial) {
    const { before, inside } = fused.aroundLoop(position, columnWalk[0].strides);
    const load = `${inside}float x = float(${fused.result});`;
    shader.runThreads(serialBody(program, row, before, load, value.form.kind === "computed"), rows, 4 * length);
  } else {
    const held = Math.max(REGISTERS / 2 ** Math.ceil(Math.log2(fused.strides.length || 1)), TOGETHER);
    const lanes = Math.max(lanesFor(length, held, MAX_LANES / 2), STEP);
    const threadgroup = Math.max(lanes, COOPERATIVE_GROUP / 2);
    shader.positions({ lanes, rows, together: threadgroup / lanes });
    const { declarations, loads, rest } = fused.inBatches(position, held);
    // A 64-bit index cannot wrap, so a thread's addresses differ by constants. Other strides may need to wrap.
    const index = columnWalk[0].strides.every((stride) => stride === 0 || stride === 1) ? "long" : "uint";
    const batch = { declarations, loads, rest: `${rest}float x = float(${fused.result});`, index };
    const body = cooperativeBody(program, row, held, batch, DTYPES[dtype].stored);
    shader.runGroups(body, Math.ceil((rows * lanes) / threadgroup), threadgroup);
  }
  return result;
}

function serialBody(
  { passes, output }: RowProgram,
  row: Located,
  before: string,
  load: string,
  isComputed: boolean,
): string {
  // The row is copied only once it differs from what is in memory.
  const isCopied = (done: number): boolean =>
    done > 0 && (isComputed || passes.slice(0, done).some(({ change }) => change));
  const read = (done: number): string => (isCopied(done) ? "float x = copy[i];" : load);
  const pass = ({ change, term, combine, name, result }: RowPass, index: number): string => {
    const step = (total: string): string => `${read(index)}
      ${change ? `x = ${change};` : ""}
      ${change || (isComputed && index === 0) ? "copy[i] = x;" : ""}
      ${total} = ${combine}(${total}, ${term});`;
    return `
      total = ${IDENTITY[combine]};
      for (long first = 0; first < p.length;) {
        long last = p.length - first < ${BLOCK} ? p.length : first + ${BLOCK};
        float totals[${ACCUMULATORS}];
        for (long k = 0; k < ${ACCUMULATORS}; k++) totals[k] = ${IDENTITY[combine]};
        for (; first + ${ACCUMULATORS} <= last; first += ${ACCUMULATORS}) {
          for (long k = 0; k < ${ACCUMULATORS}; k++) {
            long i = first + k;
            ${step("totals[k]")}
          }
        }
        for (long k = 0; k < last - first; k++) {
          long i = first + k;
          ${step("totals[k]")}
        }
        first = last;
        ${foldHalves("totals", ACCUMULATORS, combine)}
        total = ${combine}(total, totals[0]);
      }
      float ${name} = ${result};`;
  };
  return `
    long row = id;
    ${row.setup}${before}
    device float* copy = out + row * p.length;
    float total, count = float(p.length);
    ${passes.map(pass).join("")}
    for (long i = 0; i < p.length; i++) {
      ${read(passes.length)}
      copy[i] = ${output};
    }`;
}

function cooperativeBody(
  { passes, output }: RowProgram,
  row: Located,
  held: number,
  { declarations, loads, rest, index }: ReturnType<Fused["inBatches"]> & { readonly index: string },
  stored: string,
): string {
  const changeOf = ({ change }: RowPass): string => (change ? `x = ${change};\n` : "");
  const eachHeld = (statements: string): string => `
    #pragma unroll
    for (uint k = 0; k < ${held}; k++) {
      if (k % ${TOGETHER} == 0 && int(k) * step >= span) break;
      ${index} i = ${index}(start) + ${index}(k) * step;
      bool inside = int(k) * step < left;
      ${statements}
    }`;
  // What does not fit in registers is read, and brought up to date, again.
  const batch = Math.min(held, 8);
  const eachOther = (done: number, statement: string): string => `
    for (uint first = member + ${held} * p.lanes; first < p.length; first += ${batch} * p.lanes) {
      #pragma unroll
      for (uint k = 0; k < ${batch}; k++) {
        uint i = min(first + k * p.lanes, p.length - 1);
        ${loads}
      }
      #pragma unroll
      for (uint k = 0; k < ${batch}; k++) {
        uint i = min(first + k * p.lanes, p.length - 1);
        ${rest}
        ${passes.slice(0, done).map(changeOf).join("")}if (first + k * p.lanes < p.length) ${statement}
      }
    }`;
  const pass = (step: RowPass, at: number): string => {
    const { term, combine, name, result } = step;
    return `
      total = ${IDENTITY[combine]};
      ${eachHeld(`float x = held[k];
        ${changeOf(step)}held[k] = x;
        float term = ${term};
        total = inside ? ${combine}(total, term) : total;`)}
      ${eachOther(at + 1, `total = ${combine}(total, ${term});`)}
      ${acrossLanes("total", "float", combine, `totals[${at}]`)}
      float ${name} = ${result};`;
  };
  return `
    threadgroup float totals[${passes.length}][32];
    // Each run of p.lanes threads shares a row, of which each ${STEP} hold a stretch.
    uint wanted = group * p.together + lane / p.lanes, row = min(wanted, p.rows - 1), member = lane & (p.lanes - 1);
    const int step = ${STEP};
    uint start = member / step * step * ${held} + member % step;
    int left = int(min(p.length, ${held} * p.lanes)) - int(start), span = left + int(member % step);
    ${row.setup}${declarations}
    float held[${held}] = {}, total, count = float(p.length);
    #pragma unroll
    for (uint k = 0; k < ${held}; k++) {
      ${index} i = ${index}(start) + ${index}(k) * step;
      if (int(k) * step < left) {
        ${loads}
      }
    }
    ${eachHeld(`if (inside) {\n${rest}\nheld[k] = x;\n}`)}
    ${passes.map(pass).join("")}
    if (wanted != row) return;
    ${eachHeld(`float x = held[k];
      if (inside) out[row * p.length + i] = ${stored}(${output});`)}
    ${eachOther(passes.length, `out[row * p.length + i] = ${stored}(${output});`)}`;
}
