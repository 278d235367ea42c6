import { quote } from "../../base/validate.js";
import { formatShape } from "../../graph/shape.js";
import { scoped } from "../../graph/value.js";
import { interruptible } from "../../io/interruptible.js";
import { localPath, type Location } from "../../io/location.js";
import { PretrainedModel } from "../../models/pretrained-model.js";
import { Module } from "../../nn/layers/module.js";
import { search } from "../../nn/layers/search.js";
import { Tensor } from "../../tensor/tensor.js";
import { varyingSteps } from "./align.js";
import { generalize, type Main } from "./generalize.js";
import { lower } from "./lower.js";
import { OPERATION, planOf, refusal, settingsOf, type ExportOptions } from "./options.js";
import { checkDestination, writePackage } from "./package.js";
import type { Lengths, Plan } from "./plan.js";
import { pretrainedPlan } from "./pretrained.js";
import { Problems } from "./problems.js";
import { Trace } from "./trace.js";

export type Exportable = Module | ((...inputs: Tensor[]) => unknown);

function traceAt(trace: Trace, plan: Plan, lengths: Lengths): void {
  const shapes = plan.inputs.map(({ shape, ranges }) =>
    shape.map((length, axis) => lengths.get(ranges[axis]!) ?? length),
  );
  try {
    scoped(() =>
      trace.run(() => {
        const inputs = plan.inputs.map(({ device, dtype }, at) => Tensor.of(trace.input(device, dtype, shapes[at])));
        return new Map([...plan.call(inputs)].map(([name, result]) => [name, Tensor.anyValueFor(OPERATION, result)]));
      }),
    );
  } catch (cause) {
    if (lengths.size === 0 || !(cause instanceof RangeError)) throw cause;
    const given = plan.inputs.map(({ name }, at) => `${name} of ${formatShape(shapes[at])}`).join(" and ");
    throw new RangeError(
      `${OPERATION}: shapes allows ${given}, but there the model fails: ${cause.message} Narrow the range, give it a ` +
        "step, or name the axes that must be equal in ranges.",
      { cause },
    );
  }
}

/** Adds its traces to `held`, since they keep the constants alive. */
function translateAt(plan: Plan, probes: readonly Lengths[], held: Trace[]): Main {
  const problems = new Problems();
  const traces = probes.map((_, at) => new Trace(problems, at === 0));
  held.push(...traces);
  traces.forEach((trace, at) => traceAt(trace, plan, probes[at]));
  const varying = varyingSteps(traces, problems);
  const lowered = traces.map((trace) => {
    const own = lower(plan, trace, traces[0], varying, problems);
    problems.check();
    return own;
  });
  return generalize(lowered, problems);
}

function translate(plan: Plan, held: Trace[]): Main {
  const ranges = [...plan.probes[0].keys()];
  if (ranges.length === 0) return translateAt(plan, plan.probes, held);
  try {
    // A narrow range has too few other lengths to tell one formula from another.
    return translateAt(plan, [...plan.probes, new Map(ranges.map((range) => [range, range.least]))], held);
  } catch (error) {
    // Some operations take a short cut at a length of 1, which gives the same results.
    if (ranges.every(({ least }) => least > 1)) throw error;
    return translateAt(plan, plan.probes, held);
  }
}

function inEvalMode<Result>(model: Exportable, signal: AbortSignal, work: () => Result): Result {
  const layers = model instanceof Module ? ([...search(model).layers] as Module[]) : [];
  const training = layers.filter((layer) => layer.training);
  const restore = (): void => training.splice(0).forEach((layer) => (layer.training = true));
  signal.addEventListener("abort", restore);
  for (const layer of training) layer.training = false;
  try {
    return work();
  } finally {
    restore();
  }
}

/** Writes a module, or a function of tensors, as a Core ML package: `await coreml.export(net, "Net.mlpackage", { inputs: { x } })`. */
export async function exportModel(model: Exportable, location: Location, options: ExportOptions = {}): Promise<void> {
  if (!(model instanceof Module) && typeof model !== "function")
    throw refusal(`expected an nn.Module or a function of tensors, but got ${quote(model)}`);
  const [path, settings] = [localPath(OPERATION, location), settingsOf(options)];
  checkDestination(path);
  const forward = model instanceof Module ? (...inputs: Tensor[]) => model.forward(...(inputs as never[])) : model;
  return interruptible(`The export of ${location}`, async (signal) => {
    const plan =
      model instanceof PretrainedModel && options.inputs === undefined
        ? await pretrainedPlan(model, options, settings)
        : planOf(forward, options, settings);
    const traces: Trace[] = [];
    try {
      const main = inEvalMode(model, signal, () => translate(plan, traces));
      await writePackage(path, plan, main, signal);
    } finally {
      for (const trace of traces) trace[Symbol.dispose]();
    }
  });
}
