// Plans for cuDNN, remembered by what they were made from.

import type { Device } from "../../device/device.js";
import type { Routine } from "../../device/routine.js";
import { DTYPES } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { callRoutine } from "../../graph/routine.js";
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
  /** Of one dtype, each starting at an aligned address. */
  readonly inputs: readonly Operand[];
  readonly output: Omit<Operand, "value"> & { readonly storedShape: Shape };
  /** Their values are no part of the plan. */
  readonly scalars: readonly number[];
  /** Whatever else `build` depends on, starting with a number for the kind of operation. */
  readonly settings: readonly number[];
  /** Gets the inputs, the output, then the scalars. */
  build(graph: CudnnGraph, nodes: readonly Node[]): void;
}

const plans = new WeakMap<Device, Memo<{ readonly routine: Routine | undefined }>>();

export function isAligned(value: Value, count: number = asStrided(value).offset): boolean {
  return (count * DTYPES[value.dtype].bytes) % ALIGNMENT === 0;
}

/** Gives the stored output, unless cuDNN is absent, or has no engine that is exact enough and repeatable. */
export function callCudnn({ inputs, output, scalars, settings, build }: CudnnCall): Value | undefined {
  const { device, dtype } = inputs[0].value;
  if (!plans.has(device)) plans.set(device, new Memo());
  const memo = plans.get(device)!;
  memo.begin();
  memo.addList([DTYPES[dtype].id, ...settings]);
  for (const { shape, strides } of [...inputs, output]) memo.addList([...shape, ...strides]);
  let plan = memo.find();
  if (!plan) {
    const graph = new CudnnGraph(dtype);
    const stored = [...inputs, output].map(({ shape, strides }) => graph.buffer(shape, strides));
    build(graph, [...stored, ...scalars.map(() => graph.scalar())]);
    memo.keep((plan = { routine: device.routine("cudnn", { graph: graph.toString() }) }));
  }
  const { routine } = plan;
  const views = inputs.map(({ value }) => asStrided(value));
  const integers = [...views.map(({ offset }) => offset * DTYPES[dtype].bytes), 0];
  const call = { credit: "cuDNN", inputs: views.map(({ base }) => base), integers, floats: scalars };
  return routine && callRoutine({ routine, ...call }, dtype, output.storedShape);
}
