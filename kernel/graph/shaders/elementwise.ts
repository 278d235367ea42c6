// The shader that evaluates a chain of elementwise operations. Tiny ones are common, so their plans are remembered.

import type { Grid } from "../../device/backend.js";
import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { DTYPES } from "../dtype.js";
import { issue, recorder } from "../commands.js";
import { Trace } from "../trace.js";
import type { Value } from "../value.js";
import { contiguousStrides } from "../shape.js";
import { Fused } from "./fuse.js";
import { Memo } from "./memo.js";
import type { Program } from "./program.js";
import { COOPERATIVE_GROUP, SERIAL_BATCH, Shader, type Work } from "./shader.js";
import { styleOf } from "./style.js";
import { combineTerms, locate, locateRuns, planWalk } from "./walk.js";
import type { ScalarArgument } from "../live-scalar.js";

/** Where the elements go in a buffer. */
export interface Window {
  readonly strides: readonly number[];
  readonly offset: number;
}

interface Plan {
  readonly program: Program;
  readonly grid: Grid;
  /** Those that follow the trace's and the window's offset. */
  readonly scalars: readonly ScalarArgument[];
}

const PER_THREAD = 4;
const plans = new WeakMap<Device, Memo<Plan>>();

function build(trace: Trace, buffer: Buffer, window: Window | undefined): [Shader, Work] {
  const { device, dtype, shape, size } = trace.root;
  const type = DTYPES[dtype].stored;
  const shader = new Shader(device, "elementwise");
  const fused = new Fused(shader, trace, true);
  shader.buffer("out", type, buffer);
  shader.position("start", window?.offset ?? 0);
  const out = fused.strides.length;
  const strides = window?.strides ?? contiguousStrides(shape);
  const inMemoryOrder = [...shape.keys()].sort((a, b) => Math.abs(strides[b]) - Math.abs(strides[a]));
  const walk = planWalk(shape, inMemoryOrder, [...fused.strides, strides]);

  if (shader.serial) {
    const runs = locateRuns(shader, walk, "id", SERIAL_BATCH);
    const position = combineTerms(runs);
    const { before, inside } = fused.aroundLoop(position, walk.at(-1)!.strides);
    const body = `
      // Each thread takes a run of elements, in a loop that a CPU can vectorise.
      ${runs.setup}${before}
      #pragma clang loop vectorize(assume_safety)
      for (long i = first; i < first + count; i++) {
        ${inside}out[p.start${position(out)}] = ${type}(${fused.result});
      }`;
    return [shader, shader.byThread(body, runs.jobs, runs.work)];
  }

  shader.position("count", size);
  const located = locate(shader, walk, "i");
  const position = combineTerms(located);
  const { declarations, loads, rest } = fused.inBatches(position, PER_THREAD);
  const eachElement = `
    #pragma unroll
    for (uint k = 0; k < ${PER_THREAD}; k++) {
      uint i = min(first + k * ${COOPERATIVE_GROUP}, p.count - 1);
      ${located.setup}`;
  const body = `
    // Each thread takes ${PER_THREAD} elements, and asks memory for all of them before it needs any.
    uint first = group * ${PER_THREAD * COOPERATIVE_GROUP} + lane;
    ${declarations}
    ${loads && `${eachElement}${loads}}`}
    ${eachElement}${rest}
      if (first + k * ${COOPERATIVE_GROUP} < p.count) out[p.start${position(out)}] = ${type}(${fused.result});
    }`;
  return [shader, shader.byGroup(body, Math.ceil(size / (PER_THREAD * COOPERATIVE_GROUP)), COOPERATIVE_GROUP)];
}

/** Spells out everything that `build` depends on, but for the buffers, the trace's scalars and the window's offset. */
function describe(memo: Memo<Plan>, { steps, root }: Trace, window: Window | undefined): void {
  memo.begin();
  memo.add(styleOf(root.device) === "serial" ? 1 : 0);
  memo.addList(window?.strides ?? []);
  for (const { form, dtype, shape } of steps) {
    memo.add(DTYPES[dtype].id);
    memo.addList(shape);
    if (form.kind === "computed") {
      memo.add(form.code.id);
      memo.add(form.operandDType ? DTYPES[form.operandDType].id : -1);
      memo.add(form.table ? DTYPES[form.table.dtype].id : -1);
      memo.add(form.operands.length);
      for (const operand of form.operands) memo.add(operand.step);
    } else if (form.kind === "view") {
      memo.add(form.base ? -1 : -2);
      memo.addList(form.strides);
    } else {
      memo.add(form.kind === "stored" ? -3 : -4);
    }
  }
}

/** Computes a value that is not empty in one pass, into `buffer`. Gives the shader's source. */
export function runElementwise(value: Value, buffer: Buffer, window?: Window): string {
  const trace = new Trace(value);
  const { buffers, scalars } = trace;
  let memo = plans.get(value.device);
  if (!memo) plans.set(value.device, (memo = new Memo()));
  describe(memo, trace, window);
  let plan = memo.find();
  if (!plan) {
    const [shader, work] = build(trace, buffer, window);
    plan = { program: shader.compile(work), grid: work.grid, scalars: shader.scalars.slice(scalars.length + 1) };
    memo.keep(plan);
  }
  buffers.push(buffer);
  scalars.push(window?.offset ?? 0);
  for (const scalar of plan.scalars) scalars.push(scalar);
  issue(
    { kind: "shader", program: plan.program, name: recorder.current && trace.name, scalars, grid: plan.grid },
    buffers,
  );
  return plan.program.source;
}

/** The shader that would evaluate `value`. */
export function elementwiseSource(value: Value): string {
  const [shader, work] = build(new Trace(value), value.device.emptyBuffer, undefined);
  return shader.source(work);
}
