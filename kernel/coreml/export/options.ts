// Checks the options of an export, and makes its plan.

import { checkChoice, checkFlag, checkNumber, checkOptions, isKeyed, quote } from "../../base/validate.js";
import { isFloat } from "../../graph/dtype.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { fromData } from "../../tensor/create.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import type { ColorSpace, Metadata } from "../format/description.js";
import { MOST_AXES } from "./builder.js";
import type { Float, WeightFormat } from "./constants.js";
import { LABEL, PROBABILITIES } from "./encode.js";
import { probesOf, type Input, type Labels, type Plan, type Range } from "./plan.js";

export const OPERATION = "coreml.export";

/** The least length and the greatest. With a step, the model takes only the least plus its multiples. */
export type LengthRange = readonly [least: number, most: number, step?: number];

/** The model gets (pixel × scale − mean) / std, where a pixel is from 0 to 255. */
export interface ImageOptions {
  /** What each pixel, from 0 to 255, is multiplied by: 1 / 255 by default. */
  readonly scale?: number;
  /** Subtracted next: one number, or one for each channel, in the model's order. 0 by default. */
  readonly mean?: number | readonly number[];
  /** Divided by last: one number, or one for each channel. 1 by default. */
  readonly std?: number | readonly number[];
  /** By default "RGB", or "grayscale" for one channel. */
  readonly colorSpace?: ColorSpace;
}

export interface ExportOptions {
  /** An example of each input, by name, in the order of the model's arguments. A model from `models.load` needs none. */
  readonly inputs?: Readonly<Record<string, TensorLike>>;
  /** The names of the results. */
  readonly outputs?: readonly string[];
  /** What it computes in: "float16" by default. */
  readonly precision?: Float;
  /** Quantises its matrices, filters and embeddings. By default they are left as floats. */
  readonly weights?: WeightFormat;
  /** For each axis of an input: its length, a range, or the name of one in `ranges`. */
  readonly shapes?: Readonly<Record<string, readonly (number | string | LengthRange)[]>>;
  /** Ranges for axes that always have the same length. */
  readonly ranges?: Readonly<Record<string, LengthRange>>;
  /** The inputs of [1, channels, height, width] that an app gives as images. */
  readonly images?: Readonly<Record<string, ImageOptions>>;
  /** Makes it a classifier, whose first result has a logit for each label. */
  readonly labels?: Labels;
  /** For a classifier: false if its first result holds probabilities already. */
  readonly softmax?: boolean;
  /** An example of each state. They follow the inputs as arguments, and a result of the same name replaces one. */
  readonly states?: Readonly<Record<string, TensorLike>>;
  /**
   * For a text model from `models.load`: the most tokens that it takes. By default 1,024, or the model's own limit if
   * that is less.
   */
  readonly context?: number;
  /** The description, version, author and licence that Xcode shows. */
  readonly metadata?: Partial<Metadata>;
}

export const NEED_INPUTS = ["outputs", "shapes", "ranges", "images", "labels", "softmax", "states"] as const;
/** MIL's own words. */
const RESERVED = /^(any|bool|program|func|tensor|list|dict|tuple|true|false|string|state|(bf|fp|u?int)(8|16|32|64))$/;

export const refusal = (problem: string): Error => new TypeError(`${OPERATION}: ${problem}.`);

function recordIn<Item>(option: string, given: Readonly<Record<string, Item>> | undefined): Map<string, Item> {
  if (given === undefined || (isKeyed(given) && !(given instanceof Tensor)))
    return new Map(Object.entries(given ?? {}));
  throw refusal(`${option} must be an object of names, as in { ${option}: { x: … } }, but is ${quote(given)}`);
}

function checkNames(names: readonly unknown[]): void {
  names.forEach((name, at) => {
    if (typeof name !== "string" || !/^[A-Za-z_]\w*$/.test(name) || RESERVED.test(name))
      throw refusal(
        `Core ML does not take ${quote(name)} as a name. Use letters, digits and _, and no word such as "state"`,
      );
    if (names.indexOf(name) < at)
      throw refusal(`"${name}" names two things. Each input, output and state needs its own name`);
  });
}

function rangeOf(what: string, given: unknown): Range {
  const [least, most, step = 1, ...rest] = Array.isArray(given) ? given : [];
  const areWhole = [least, most, step].every((each) => Number.isInteger(each) && each >= 1 && each < 2 ** 31);
  if (areWhole && least + step <= most && rest.length === 0) return { least, most, step };
  throw refusal(`${what} must be [least, most], with 1 ≤ least < most < 2^31, but is ${quote(given)}`);
}

function rangesOf(name: string, { shape }: Tensor, axes: unknown, named: ReadonlyMap<string, Range>): Input["ranges"] {
  if (!Array.isArray(axes) || axes.length !== shape.length)
    throw refusal(`shapes.${name} must have an item for each axis of ${formatShape(shape)}, but is ${quote(axes)}`);
  return shape.map((length, axis) => {
    const [given, what] = [axes[axis], `shapes.${name}[${axis}]`];
    if (given === length) return undefined;
    if (typeof given === "string" && !named.has(given))
      throw refusal(`${what} is ${quote(given)}, so write { ranges: { ${given}: [least, most] } }`);
    const range = typeof given === "number" ? undefined : (named.get(given) ?? rangeOf(what, given));
    if (range && range.least <= length && length <= range.most) return range;
    throw refusal(`${what} is ${quote(given)}, which leaves out the example's ${length}`);
  });
}

function imageOf(
  name: string,
  { shape, dtype }: Tensor,
  ranges: Input["ranges"],
  options: ImageOptions,
): Input["image"] {
  checkOptions(`${OPERATION}: images.${name}`, options, ["scale", "mean", "std", "colorSpace"]);
  const channels = shape[1];
  if (!isFloat(dtype) || shape.length !== 4 || shape[0] !== 1 || ![1, 3].includes(channels) || ranges[0] || ranges[1])
    throw refusal(
      `an image is floats of [1, 3 or 1, height, width], with only its sides flexible, but ${name} is ${dtype} ${formatShape(shape)}`,
    );
  const spaces = channels === 1 ? (["grayscale"] as const) : (["RGB", "BGR"] as const);
  const [means, deviations] = (["mean", "std"] as const).map((option, usual) => {
    const given = options[option] ?? usual;
    const list: unknown[] = Array.isArray(given) ? given : Array(channels).fill(given);
    const isValid = (each: unknown): each is number => Number.isFinite(each) && (option === "mean" || each !== 0);
    if (list.length === channels && list.every(isValid)) return list;
    throw refusal(
      `images.${name}.${option} must be a number, or one for each of ${channels} channels, but is ${quote(given)}`,
    );
  });
  const scale = checkNumber(OPERATION, `images.${name}.scale`, options.scale ?? 1 / 255);
  return {
    colorSpace: checkChoice<ColorSpace>(
      OPERATION,
      `images.${name}.colorSpace`,
      options.colorSpace ?? spaces[0],
      spaces,
    ),
    scale: deviations.map((std) => scale / std),
    bias: means.map((mean, at) => -mean / deviations[at]),
  };
}

function inputsOf(options: ExportOptions): Input[] {
  const [examples, states] = [recordIn("inputs", options.inputs), recordIn("states", options.states)];
  const [shapes, images] = [recordIn("shapes", options.shapes), recordIn("images", options.images)];
  if (examples.size === 0)
    throw refusal("give an example of each input, as in { inputs: { x: tensor.zeros([1, 4]) } }");
  const odd = [...shapes.keys(), ...images.keys()].find((name) => !examples.has(name));
  if (odd !== undefined)
    throw refusal(`there is no input ${quote(odd)}. The inputs are ${[...examples.keys()].join(", ")}`);
  checkNames([...examples.keys(), ...states.keys()]);
  const named = new Map(
    [...recordIn("ranges", options.ranges)].map(([name, range]) => [name, rangeOf(`ranges.${name}`, range)]),
  );
  const inputs = [...examples, ...states].map(([name, given]): Input => {
    const example = given instanceof Tensor ? given : fromData(given);
    const { device, dtype, shape } = example;
    const isState = states.has(name);
    if (shape.length > MOST_AXES || example.size === 0 || dtype === "complex64")
      throw refusal(
        `${name} is ${dtype} ${formatShape(shape)}, but must have real numbers, and at most ${MOST_AXES} axes`,
      );
    if (isState && (!isFloat(dtype) || shape.length === 0))
      throw refusal(`a state is floats with at least one axis, but ${name} is ${dtype} ${formatShape(shape)}`);
    const ranges = shapes.has(name) ? rangesOf(name, example, shapes.get(name), named) : [];
    const image = images.has(name) ? imageOf(name, example, ranges, images.get(name)!) : undefined;
    return { name, device, dtype, shape: [...shape], ranges, image, isState };
  });
  const unused = [...named].find(([, range]) => !inputs.some(({ ranges }) => ranges.includes(range)));
  if (unused) throw refusal(`no axis in shapes is named ${quote(unused[0])}`);
  return inputs;
}

function labelsOf({ labels, softmax }: ExportOptions): Labels | undefined {
  checkFlag(OPERATION, "softmax", softmax);
  if (labels === undefined && softmax !== undefined) throw refusal("softmax is for a classifier, so give labels too");
  if (labels === undefined) return undefined;
  const list: unknown[] = Array.isArray(labels) ? Array.from(labels) : [];
  if (list.length === 0 || !(list.every((label) => typeof label === "string") || list.every(Number.isSafeInteger)))
    throw refusal(`labels must be an array of strings, or of integers, but are ${quote(labels)}`);
  if (new Set(list).size === list.length) return list as Labels;
  throw refusal(`the label ${quote(list.find((label, at) => list.indexOf(label) < at))} is there twice`);
}

/** The results of the model, by name. */
function resultsOf(result: unknown, { outputs }: ExportOptions, inputs: readonly Input[]): Map<string, Tensor> {
  const isList = result instanceof Tensor || Array.isArray(result);
  const items: unknown[] = isList ? [result].flat(Infinity) : isKeyed(result) ? Object.values(result) : [];
  if (items.length === 0 || !items.every((item) => item instanceof Tensor))
    throw refusal(`the model must return a tensor, or an array or object of tensors, but gave ${quote(result)}`);
  const own = isList
    ? items.map((_, at) => (items.length > 1 ? `output_${at}` : "output"))
    : Object.keys(result as object);
  if (outputs !== undefined && (!Array.isArray(outputs) || outputs.length !== own.length))
    throw refusal(`outputs must have a name for each of the model's ${own.length} results, but is ${quote(outputs)}`);
  const names: readonly string[] = outputs ?? own;
  checkNames([...inputs.filter(({ isState }) => !isState).map(({ name }) => name), ...names]);
  if (!isList && names.some((name, at) => own.includes(name) && own[at] !== name))
    throw refusal(`outputs are in another order than the model's ${own.join(", ")}`);
  const results = new Map(names.map((name, at) => [name, items[at]]));
  const states = inputs.filter(({ isState }) => isState);
  for (const { name, shape } of states) {
    const next = results.get(name);
    if (next && !sameShape(next.shape, shape))
      throw refusal(
        `the state ${name} is ${formatShape(shape)}, but the model gives ${formatShape(next.shape)} for it`,
      );
  }
  if (names.every((name) => states.some((state) => state.name === name)))
    throw refusal("the model gives nothing but states");
  return results;
}

/** Puts probabilities in the place of the first output. */
function classified(
  results: Map<string, Tensor>,
  inputs: readonly Input[],
  labels: Labels,
  softmax: boolean,
): typeof results {
  checkNames([LABEL, PROBABILITIES, ...new Set([...inputs.map(({ name }) => name), ...results.keys()])]);
  const [name, scores] = [...results].find(([each]) => !inputs.some((input) => input.name === each))!;
  if (scores.size !== labels.length || scores.shape.at(-1) !== labels.length)
    throw refusal(
      `with ${labels.length} labels, ${name} must be [1, ${labels.length}], but is ${formatShape(scores.shape)}`,
    );
  return results.set(name, (softmax ? scores.softmax() : scores).astype("float32"));
}

function metadataOf(given: Partial<Metadata> = {}): Metadata {
  checkOptions(`${OPERATION}: metadata`, given, ["description", "version", "author", "license", "userDefined"]);
  const { userDefined, ...fields } = given;
  const own = recordIn("userDefined", userDefined);
  for (const [name, value] of [...Object.entries(fields), ...own])
    if (typeof value !== "string") throw refusal(`the metadata's ${name} must be a string, but is ${quote(value)}`);
  return { ...fields, userDefined: Object.fromEntries(own) };
}

export type Settings = Pick<Plan, "precision" | "weights" | "metadata">;

/** The options that any model takes. */
export function settingsOf(options: ExportOptions): Settings {
  checkOptions(OPERATION, options, ["inputs", "precision", "weights", "context", "metadata", ...NEED_INPUTS]);
  const { precision = "float16", weights } = options;
  if (["int8", "int4"].includes(precision))
    throw new RangeError(
      `${OPERATION}: precision is that of the arithmetic. To quantise, write weights: "${precision}".`,
    );
  return {
    precision: checkChoice(OPERATION, "precision", precision, ["float16", "float32"]),
    weights: weights === undefined ? undefined : checkChoice(OPERATION, "weights", weights, ["int8", "int4"]),
    metadata: metadataOf(options.metadata),
  };
}

export function planOf(forward: (...inputs: Tensor[]) => unknown, options: ExportOptions, settings: Settings): Plan {
  if (options.context !== undefined)
    throw refusal("context is for a text model from models.load, with no inputs. For other models, give shapes");
  const [inputs, labels] = [inputsOf(options), labelsOf(options)];
  const call: Plan["call"] = (tensors) => {
    const results = resultsOf(forward(...tensors), options, inputs);
    return labels ? classified(results, inputs, labels, options.softmax ?? true) : results;
  };
  const ranges = new Set(inputs.flatMap((input) => input.ranges).filter((range) => range !== undefined));
  return { ...settings, inputs, labels, call, probes: probesOf([...ranges]) };
}
