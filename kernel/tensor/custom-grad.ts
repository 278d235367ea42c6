import { quote } from "../base/validate.js";
import { isInexact } from "../graph/dtype.js";
import { formatShape, sameShape } from "../graph/shape.js";
import { isTracked, tapeOutputs } from "../graph/tape.js";
import { constant, scoped, type Value } from "../graph/value.js";
import { detach } from "../ops/shapes/views.js";
import { Tensor } from "./tensor.js";

function valueOf(item: unknown): Value {
  if (item instanceof Tensor) return Tensor.anyValueFor("customGrad", item);
  throw new TypeError(`customGrad: expected a tensor, but got ${quote(item)}.`);
}

function checkGradients(found: unknown, inputs: readonly Value[]): (Value | undefined)[] {
  if (!Array.isArray(found) || found.length !== inputs.length) {
    throw new TypeError(`customGrad: expected an array of ${inputs.length} gradients, but got ${quote(found)}.`);
  }
  return found.map((each: Tensor | undefined, at) => {
    if (each === undefined || sameShape(valueOf(each).shape, inputs[at].shape)) return each && valueOf(each);
    const shapes = `${formatShape(each.shape)}, but its input has ${formatShape(inputs[at].shape)}`;
    throw new RangeError(`customGrad: gradient ${at} has shape ${shapes}.`);
  });
}

/**
 * Gives a function its own gradient, as one that runs your shaders needs. `backward` gets the result's gradient, the
 * result and the inputs, and returns a gradient, or undefined, for each input. If `forward` returns an array of
 * tensors, the first two are arrays, with zeros as the gradient of a result that the loss does not use.
 */
export function customGrad<Inputs extends Tensor[], Result extends Tensor | readonly Tensor[] | [] = Tensor>(
  forward: (...inputs: Inputs) => Result,
  backward: (gradient: Result, result: Result, ...inputs: Inputs) => readonly (Tensor | undefined)[],
): (...inputs: Inputs) => Result {
  for (const given of [forward, backward]) {
    if (typeof given !== "function")
      throw new TypeError(`customGrad: expected two functions, but got ${quote(given)}.`);
  }
  return (...inputs) =>
    scoped(() => {
      const values = inputs.map(valueOf);
      // The tapes stay open, to catch a tensor that reaches `forward` some other way.
      const constants = inputs.map((input, at) => (isTracked(values[at]) ? input.detach() : input)) as Inputs;
      const returned = forward(...constants);
      const isList = Array.isArray(returned);
      const results = (isList ? [...returned] : [returned]).map(valueOf);
      if (results.some(isTracked)) {
        throw new TypeError(
          "customGrad: the function uses a tensor that needs a gradient, but is not one of its inputs. " +
            "Pass it as an input, or detach() it.",
        );
      }
      const outputs = results.map(detach);
      const asResult = (list: readonly Value[]): Result =>
        (isList ? list.map(Tensor.of) : Tensor.of(list[0])) as Result;
      if (!outputs.some(({ dtype }) => isInexact(dtype))) return asResult(outputs);
      tapeOutputs(outputs, values, (gradients) => {
        const all = outputs.map(({ device, dtype, shape }, at) => gradients[at] ?? constant(device, dtype, shape, 0));
        return checkGradients(backward(asResult(all), asResult(outputs), ...(values.map(Tensor.of) as Inputs)), values);
      });
      return asResult(outputs);
    });
}
