// Plans for cuDNN, remembered by what they were made from.

import type { Device } from "../../device/device.js";
import type { Routine } from "../../device/routine.js";
import { inheritChecks } from "../../graph/checks.js";
import { DTYPES } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import { allocate, type Value } from "../../graph/value.js";
import { callInto } from "../../graph/routine.js";
import { Memo } from "../../graph/shaders/memo.js";
import type { Shape } from "../../graph/shape.js";
import { ALIGNMENT, CudnnGraph, type Node } from "./cudnn-graph.js";

export interface Operand {
  readonly value: Value;
  /** As cuDNN should see it. */
  readonly shape: Shape;
  readonly strides: readonly number[];
}

export interface CudnnCall {
  /** Each starts at an aligned address. The first gives the graph its dtype. */
  readonly inputs: readonly Operand[];
  /** Values that have just been allocated, or views of them. */
  readonly outputs: readonly Operand[];
  /** Their values are no part of the plan. */
  readonly scalars: readonly number[];
  /** Whatever else `build` depends on, starting with a number for the kind of operation. */
  readonly settings: readonly number[];
  /** Gets the inputs, the outputs, then the scalars. */
  build(graph: CudnnGraph, nodes: readonly Node[]): void;
}

const plans = new WeakMap<Device, Memo<{ readonly routine: Routine | undefined }>>();

export function isAligned(value: Value, count: number = asStrided(value).offset): boolean {
  return (count * DTYPES[value.dtype].bytes) % ALIGNMENT === 0;
}

/** False, with nothing done, if cuDNN is absent, or has no engine that is exact enough and repeatable. */
export function runCudnn({ inputs, outputs, scalars, settings, build }: CudnnCall): boolean {
  const { device, dtype } = inputs[0].value;
  const operands = [...inputs, ...outputs];
  if (!plans.has(device)) plans.set(device, new Memo());
  const memo = plans.get(device)!;
  memo.begin();
  memo.addList(settings);
  for (const { value, shape, strides } of operands) memo.addList([DTYPES[value.dtype].id, ...shape, ...strides]);
  let plan = memo.find();
  if (!plan) {
    const graph = new CudnnGraph(dtype);
    const stored = operands.map(({ value, shape, strides }) => graph.buffer(shape, strides, value.dtype));
    build(graph, [...stored, ...scalars.map(() => graph.scalar())]);
    memo.keep((plan = { routine: device.routine("cudnn", { graph: graph.toString() }) }));
  }
  const { routine } = plan;
  if (!routine) return false;
  const views = operands.map(({ value }) => asStrided(value));
  const bases = views.map(({ base }) => base);
  const integers = views.map(({ base, offset }) => offset * DTYPES[base.dtype].bytes);
  const call = { routine, credit: "cuDNN", inputs: bases.slice(0, inputs.length), integers, floats: scalars };
  // As a result that nothing reads, the workspace shares memory with a plan's other temporaries.
  const workspace = allocate(device, "uint8", [routine.pipeline.workspaceBytes || ALIGNMENT]);
  callInto(call, [...bases.slice(inputs.length), workspace]);
  return true;
}

type OneOutput = { readonly output: Omit<Operand, "value"> & { readonly storedShape: Shape } };

/** `runCudnn` for one output, in the dtype of the first input. Gives it, stored. */
export function callCudnn({ output, ...call }: Omit<CudnnCall, "outputs"> & OneOutput): Value | undefined {
  const inputs = call.inputs.map(({ value }) => value);
  const value = allocate(inputs[0].device, inputs[0].dtype, output.storedShape, inheritChecks(inputs));
  return runCudnn({ ...call, outputs: [{ ...output, value }] }) ? value : undefined;
}
