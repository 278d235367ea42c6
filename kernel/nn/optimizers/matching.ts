// Pairs gradients with an optimizer's parameters: by what they were taken with respect to, or else by name.

import { quote } from "../../base/validate.js";
import { overwrittenError } from "../../tensor/parameters/listings.js";
import type { Parameter } from "../../tensor/parameters/locate.js";
import { losses, origins, type Origin } from "../../tensor/parameters/origins.js";
import { FIELDS, rootOf, type Field } from "../../tensor/parameters/owners.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { leavesOf, type Tree } from "../../tensor/tree.js";

export interface Match {
  readonly parameter: Parameter;
  /** The tensor to step from. */
  readonly start: Tensor;
  readonly gradient: Tensor;
}

export interface History {
  /** The tensors outside layers that steps have moved on from, with the parameter's name and the time. */
  readonly replaced: WeakMap<Tensor, { readonly name: string; readonly time: number }>;
  /** Where the parameters are that seem to have been lost in merging records. */
  readonly overwritten: readonly Field[];
}

const EXAMPLE = "const gradients = tensor.grad((net) => loss(net))(model)";

/** The gradients by name. Refuses what is not gradients. */
export function gradientsIn(operation: string, gradients: Tree): Map<string, Tensor> {
  if (gradients === undefined || typeof gradients === "function") {
    throw new TypeError(`${operation}: pass the gradients, which tensors do not hold themselves: ${EXAMPLE}.`);
  }
  let first: unknown = gradients;
  for (let depth = 0; depth < 2 && Array.isArray(first); depth++) [first] = first;
  if (first instanceof Tensor && losses.has(first)) {
    throw new TypeError(
      `${operation}: got the loss. Pass only the gradients: const [loss, gradients] = tensor.valueAndGrad(f)(model).`,
    );
  }
  const leaves = leavesOf(operation, gradients);
  if (leaves.size === 0) throw new RangeError(`${operation}: there are no gradients in ${quote(gradients)}.`);
  return leaves;
}

/** The parameters that a gradient's origin points to. There are several if one tensor was given twice. */
function findByOrigin(parameters: readonly Parameter[], history: History): (origin: Origin) => Parameter[] {
  const byTensor = new Map<Tensor, Parameter[]>();
  const add = (tensor: Tensor, parameter: Parameter): unknown =>
    byTensor.get(tensor)?.push(parameter) ?? byTensor.set(tensor, [parameter]);
  for (const parameter of parameters) {
    add(parameter.given, parameter);
    if (parameter.live && parameter.live !== parameter.given) add(parameter.live, parameter);
  }
  return ({ tensor, homes, time }) => {
    const found = byTensor.get(tensor ?? homes[0].tensor);
    const earlier = tensor && history.replaced.get(tensor);
    if (found || !earlier) return found ?? [];
    if (earlier.time < time) {
      throw new Error(
        `step: the gradient was taken at a value of ${earlier.name ? quote(earlier.name) : "the tensor"} from before ` +
          "an earlier step. Tensors never change, so use the new ones: w = optimizer.step(gradient), or optimizer.target.",
      );
    }
    return parameters.filter(({ name }) => name === earlier.name);
  };
}

/** Every name in the network that holds the parameters, with the parameter if it is one of these. */
function networkNames(parameters: readonly Parameter[]): Map<string, Parameter | undefined> {
  const roots = new Set(parameters.flatMap(({ homes }) => homes.map(({ layer }) => rootOf(layer))));
  const byTensor = new Map(parameters.map((parameter) => [parameter.live, parameter]));
  const fields = roots.size === 1 ? [...roots][0][FIELDS]() : [];
  return new Map(fields.map(({ name, tensor }) => [name, byTensor.get(tensor)]));
}

/** The parameters by their names in the target, or else in their network, whichever has all the `needed` names. */
function namesFor(parameters: readonly Parameter[], needed: readonly string[]): Map<string, Parameter | undefined> {
  const own = new Map<string, Parameter>();
  for (const parameter of parameters) own.set(parameter.name, parameter);
  const unknown = needed.find((name) => !own.has(name));
  if (unknown === undefined) return own;
  const inNetwork = networkNames(parameters);
  if (needed.every((name) => inNetwork.has(name))) return inNetwork;
  throw new RangeError(
    `step: there is a gradient for ${quote(unknown)}, but no such parameter among ${quote([...own.keys()])}.`,
  );
}

export function match(parameters: readonly Parameter[], given: Map<string, Tensor>, history: History): Match[] {
  const byOrigin = findByOrigin(parameters, history);
  const entries: { name: string; gradient: Tensor; origin: Origin | undefined; sources: Parameter[] }[] = [];
  given.forEach((gradient, name) => {
    const origin = origins.get(gradient);
    entries.push({ name, gradient, origin, sources: origin ? byOrigin(origin) : [] });
  });
  const byName = namesFor(
    parameters,
    entries.filter(({ origin, sources }) => sources.length === 0 && !origin?.homes.length).map(({ name }) => name),
  );
  const matches = new Map<Parameter | Tensor, Match>();
  // A layer's tensor is one parameter, however often it is given.
  const identity = (parameter: Parameter): Parameter | Tensor => parameter.live ?? parameter;
  const namesakes: Parameter[] = [];

  for (const { name, gradient, origin, sources } of entries) {
    const named = byName.get(name);
    if (origin && origin.homes.length > 0 && sources.length === 0) {
      const lost = history.overwritten.find((field) => origin.isReached && field.tensor === origin.homes[0].tensor);
      if (lost) throw overwrittenError("step", lost.name);
      if (named) namesakes.push(named);
      // It is for a part of the network that this optimizer does not train.
      continue;
    }
    const parameter = sources.includes(named!)
      ? named
      : (sources.find((each) => !matches.has(identity(each))) ?? named);
    if (!parameter || matches.has(identity(parameter))) continue;
    const start = origin?.tensor === parameter.given ? parameter.given : (parameter.live ?? parameter.given);
    // A tensor's public shape is slow to make.
    if (!sameShape(Tensor.valueFor("step", start).shape, Tensor.valueFor("step", gradient).shape)) {
      const shapes = `${formatShape(start.shape)}, but its gradient has ${formatShape(gradient.shape)}`;
      throw new RangeError(`step: ${parameter.name || "the parameter"} has shape ${shapes}.`);
    }
    if (gradient === parameter.live) throw new TypeError(`step: got the parameters. Pass their gradients: ${EXAMPLE}.`);
    matches.set(identity(parameter), { parameter, start, gradient });
  }

  const found = [...matches.values()].filter(({ parameter }) => !parameter.isFrozen);
  if (found.length === 0 && parameters.every(({ isFrozen }) => isFrozen)) {
    throw new Error("step: all of this optimizer's parameters are frozen.");
  }
  if (found.length === 0 || namesakes.some((parameter) => !matches.has(identity(parameter)))) {
    throw new Error(
      "step: the gradients are of other layers than this optimizer's. If the model or a part of it was made again, " +
        "make the optimizer again too. To apply one model's gradients to another by name, detach() each.",
    );
  }
  if (found.every(({ gradient }) => origins.get(gradient)?.isReached === false)) {
    throw new Error("step: the loss has no gradient with respect to any of this optimizer's parameters.");
  }
  return found;
}
