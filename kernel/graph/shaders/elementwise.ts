// The shader that evaluates a chain of elementwise operations. Tiny ones are common, so their plans are remembered.

import type { Grid } from "../../device/backend.js";
import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { DTYPES } from "../dtype.js";
import { issue, recorder } from "../commands.js";
import { Trace } from "../trace.js";
import type { Value } from "../value.js";
import { contiguousStrides } from "../shape.js";
import { prefersAnyLayout, storeInAnyLayout } from "./any-layout.js";
import { Fused, isStillShared } from "./fuse.js";
import { Memo } from "./memo.js";
import { FEWEST_TO_PACK, packingFor, raggedPacking, WIDEST_PACK } from "./packs.js";
import type { Program } from "./program.js";
import { COOPERATIVE_GROUP, SERIAL_BATCH, Shader, type Work } from "./shader.js";
import { styleOf } from "./style.js";
import { needsTiles, storeByTiles } from "./tiled-store.js";
import { combineTerms, inTiles, locate, locateRuns, planWalk } from "./walk.js";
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

/** How many packs a GPU thread takes, by their width. */
const PER_THREAD: Record<number, number> = { 1: 4, 2: 4, 4: 2, 8: 2 };
const plans = new WeakMap<Device, Memo<Plan>>();

const takesAnyLayout = (device: Device): boolean =>
  prefersAnyLayout.current && device.backend === "cpu" && styleOf(device) === "serial";

function build(trace: Trace, buffer: Buffer, window: Window | undefined): [Shader, Work, Fused] {
  const { device, dtype, shape, size, form } = trace.root;
  const { stored: type, bytes } = DTYPES[dtype];
  const shader = new Shader(device, "elementwise");
  const fused = new Fused(shader, trace, { isStored: true, storesShared: true });
  shader.buffer("out", type, buffer);
  const { strides = contiguousStrides(shape), offset = 0 } = window ?? {};
  const out = fused.addTarget("out", dtype, strides, offset, shader.position("start", offset));
  const inMemoryOrder = [...shape.keys()].sort((a, b) => Math.abs(strides[b]) - Math.abs(strides[a]));
  const walk = planWalk(shape, inMemoryOrder, fused.strides);

  const isMove = form.kind === "computed" ? form.code.onlyMoves === true : form.kind !== "constant";
  if (takesAnyLayout(device)) return [shader, storeInAnyLayout(shader, fused, walk, out, isMove), fused];
  if (shader.serial && needsTiles(shader, fused, walk, isMove, type)) {
    return [shader, storeByTiles(shader, fused, walk, out, isMove), fused];
  }
  if (shader.serial) {
    const runs = locateRuns(shader, walk, "id", SERIAL_BATCH);
    const position = combineTerms(runs);
    const { before, inside } = fused.aroundLoop(position, walk.at(-1)!.strides);
    const body = `
      // Each thread takes a run of elements, in a loop that a CPU can vectorise.
      ${runs.setup}${before}
      #pragma clang loop vectorize(assume_safety)
      for (long i = first; i < first + count; i++) {
        ${inside}out[p.start${position(out.array)}] = ${type}(${fused.result});
      }`;
    return [shader, shader.byThread(body, runs.jobs, runs.work), fused];
  }

  // The widest array moves 16 bytes at a time, so that neighbouring threads leave no gaps in any.
  const isRow = walk.length === 1 && size >= FEWEST_TO_PACK && fused.sources.every(({ isLoad }) => isLoad);
  const isNarrow = Math.max(fused.widestBytes, bytes) <= 2 && (isRow || walk.at(-1)!.length % WIDEST_PACK === 0);
  const width = isNarrow ? WIDEST_PACK : Math.max(fused.widestBytes, bytes) > 4 ? 2 : 4;
  // A SIMD group then reads and writes whole 32-byte sectors of a transposition.
  const tiled = size < FEWEST_TO_PACK ? walk : inTiles(walk, 2 * width, 16);
  const packing = (isRow && size % width !== 0 ? raggedPacking : packingFor)(shader, size, width, tiled);
  const [packs, count] = [Math.ceil(size / packing.width), PER_THREAD[packing.width]];
  shader.position("count", packs);
  const located = locate(shader, tiled, "i");
  const position = combineTerms(located);
  const { declarations, loads, rest, stores } = fused.inBatches(position, count, packing);
  const eachPack = `
    #pragma unroll
    for (uint k = 0; k < ${count}; k++) {
      uint i = min(first + k * ${COOPERATIVE_GROUP}, p.count - 1) * ${packing.width};
      ${located.setup}`;
  const body = `
    // Each thread takes ${count * packing.width} elements, and asks memory for all of them before it needs any.
    uint first = group * ${count * COOPERATIVE_GROUP} + lane;
    ${declarations}${packing.typeOf(type)} result;
    ${loads && `${eachPack}${loads}}`}
    ${eachPack}${packing.each(`${rest}${packing.element("result")} = ${type}(${fused.result});`)}
      if (first + k * ${COOPERATIVE_GROUP} < p.count) {
        ${stores}${packing.store("result", out, position(out.array))}
      }
    }`;
  return [shader, shader.byGroup(body, Math.ceil(packs / (count * COOPERATIVE_GROUP)), COOPERATIVE_GROUP), fused];
}

/** Spells out everything that `build` depends on, but for the buffers, the trace's scalars and the window's offset. */
function describe(memo: Memo<Plan>, { steps, root }: Trace, window: Window | undefined): void {
  memo.begin();
  const isSerial = styleOf(root.device) === "serial";
  const alignment = isSerial || root.size < FEWEST_TO_PACK ? 1 : WIDEST_PACK;
  memo.add(takesAnyLayout(root.device) ? -2 : isSerial ? -1 : (window?.offset ?? 0) % alignment);
  if (window?.strides) memo.addList(window.strides);
  else memo.add(-1);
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
      memo.add(form.base ? -5 - (form.offset % alignment) : -2);
      memo.addList(form.strides);
    } else {
      memo.add(form.kind === "stored" ? -3 : -4);
    }
  }
}

/** Computes a value that is not empty in one pass, into `buffer`. Gives the shader's source. */
export function runElementwise(value: Value, buffer: Buffer, window?: Window): string {
  const trace = new Trace(value);
  if (recorder.current && trace.steps.some(isStillShared)) {
    const [shader, work, fused] = build(trace, buffer, window);
    shader.run(work);
    fused.settleShared();
    return shader.compile(work).source;
  }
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
