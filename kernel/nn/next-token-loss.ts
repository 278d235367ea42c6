import { checkOptions } from "../base/validate.js";
import { formatShape, sameShape } from "../graph/shape.js";
import { where } from "../tensor/combine.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { crossEntropy, type CrossEntropyOptions } from "./losses.js";

export interface NextTokenLossOptions extends Pick<CrossEntropyOptions, "reduction" | "labelSmoothing"> {
  /** In the shape of the ids: false or 0 for padding, on either side. */
  readonly mask?: TensorLike;
  /** How many of a row's tokens are its prompt, which is read but not learnt. One number, or one for each row. */
  readonly promptLength?: TensorLike;
}

const IGNORED = -100;

/**
 * A language model's loss: the cross entropy of each position's logits against the next id. Logits are […, positions,
 * vocabulary], and an id of −100 counts for nothing.
 */
export function nextTokenLoss(logits: Tensor, ids: TensorLike, options: NextTokenLossOptions = {}): Tensor {
  const name = "nextTokenLoss";
  checkOptions(name, options, ["mask", "promptLength", "reduction", "labelSmoothing"]);
  const { mask, promptLength, ...settings } = options;
  const scores = Tensor.build(() => Tensor.valueFor(name, logits));
  const shape = scores.shape.slice(0, -1);
  if (!(shape.at(-1)! > 1)) {
    throw new RangeError(
      `${name}: logits of ${formatShape(scores.shape)} are not […, positions, vocabulary], with at least two positions.`,
    );
  }
  const take = (what: string, data: TensorLike, ...shapes: (readonly number[])[]): Tensor => {
    const given = Tensor.build(() => Tensor.valueFor(name, data, scores.device));
    if (shapes.some((each) => sameShape(given.shape, each))) return given;
    throw new RangeError(
      `${name}: logits of ${formatShape(scores.shape)} need ${what} of ${shapes.map(formatShape).join(" or ")}, ` +
        `not ${formatShape(given.shape)}.`,
    );
  };
  const whole = take("ids", ids, shape);
  const tokens = whole.dtype.startsWith("u") ? whole.astype("int64") : whole;
  const isReal = mask === undefined ? tokens.eq(tokens) : take("a mask", mask, shape).astype("bool");
  const prompt = take("a promptLength", promptLength ?? 0, [], shape.slice(0, -1)).expandDims(-1);
  const isLearnt = isReal.and(isReal.astype("int32").cumsum(-1).gt(prompt));
  // The targets move, since a slice of the logits would cost a copy of their gradient.
  const isCounted = isLearnt.slice("...", [1]).and(isReal.slice("...", [0, -1]));
  const widths = shape.map((_, axis) => [0, Number(axis === shape.length - 1)] as const);
  const targets = where(isCounted, tokens.slice("...", [1]), IGNORED).pad(widths, { value: IGNORED });
  const loss = crossEntropy(scores, targets, settings);
  return settings.reduction === "none" ? loss.slice("...", [0, -1]) : loss;
}
