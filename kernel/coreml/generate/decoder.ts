// Feeds tokens to a language model, by whichever of the usual inputs it has.

import type { Device } from "../../device/device.js";
import type { LanguageModel } from "../../generate/model.js";
import type { Tokenizer } from "../../generate/tokenizer.js";
import type { DType } from "../../graph/dtype.js";
import { copyOf } from "../../graph/evaluate.js";
import { constant, scoped, type Value } from "../../graph/value.js";
import { astype, where } from "../../ops/elementwise/apply.js";
import { concat } from "../../ops/shapes/concat.js";
import { slice } from "../../ops/shapes/slice.js";
import { band, lowerTriangle } from "../../ops/shapes/triangle.js";
import { broadcastTo, reshape } from "../../ops/shapes/views.js";
import { formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { describeType } from "../describe.js";
import type { Feature } from "../format/description.js";
import { allowsShape, readGiven, withDefaults } from "../inputs.js";
import type { Model } from "../model.js";
import type { FeatureValue, PredictorOptions } from "../predictor.js";
import { Known, toValue, type Numeric } from "../run/items.js";
import type { State } from "../state.js";
import { ownTokenizer } from "./companions.js";
import { prefersAnyLayout } from "../../graph/shaders/any-layout.js";
import { cannotFill, type Mask, type Roles } from "./roles.js";
import { wiringOf } from "./wiring.js";

/** A prompt goes in this many tokens at a time, which bounds the memory for its intermediate values. */
const PREFILL_TOKENS = 64;
const HALF_COUNTS = 2048;

/** The least length that the last axis may have, among those of at least `wanted`. */
function lengthFor({ shape, shapeRange, enumeratedShapes = [shape!] }: Feature, wanted: number): number {
  if (shapeRange) return Math.max(wanted, shapeRange.at(-1)![0]);
  return Math.min(...enumeratedShapes.map((each) => each.at(-1)!).filter((length) => length >= wanted));
}

function longestOf({ shape, shapeRange, enumeratedShapes = [shape!] }: Feature): number {
  return shapeRange ? shapeRange.at(-1)![1] : Math.max(...enumeratedShapes.map((each) => each.at(-1)!));
}

/** Its shortest shape that ends in these lengths. */
function shapeFor({ shape, shapeRange }: Feature, ...lengths: number[]): Shape {
  const least = shapeRange?.map(([length]) => Math.max(length, 1)) ?? shape!;
  return [...least.slice(0, -lengths.length), ...lengths].slice(-least.length);
}

const dtypeOf = ({ dtype }: Feature): DType => (dtype === "float64" ? "float32" : (dtype as DType));

/** One call of the model. */
export interface ModelCall {
  /** The position of its first token. */
  readonly start: number;
  /** How many real tokens it has. */
  readonly count: number;
  /** How many it has with the padding after them. */
  readonly length: number;
}

/** @internal */
export class Decoder implements LanguageModel<State> {
  readonly capacity: number;
  readonly maxBatch = 1;
  readonly hasCache: boolean;
  /** True if its inputs say where tokens go in the state. */
  readonly canRewind: boolean;
  readonly cacheKey: unknown;
  readonly #ids: Feature;
  /** The inputs that can tell it which tokens are padding. */
  readonly #guides: readonly string[];

  constructor(
    private readonly model: Model,
    private readonly roles: Roles,
    private readonly windows: ReadonlyMap<Mask, number>,
    /** The caller's inputs: values, or functions of the step. */
    private readonly given: ReadonlyMap<string, unknown>,
  ) {
    const masks = roles.masks.map(({ feature }) => feature);
    const computed = [...given.keys()].filter((name) => typeof given.get(name) === "function");
    this.#ids = roles.ids;
    this.#guides = [...masks, ...roles.positions].map(({ name }) => name).concat(computed);
    this.hasCache = model.description.states.length > 0;
    this.canRewind =
      this.hasCache && this.#guides.length > 0 && (wiringOf(model.graph)?.writesWhereTold(this.#guides) ?? true);
    this.capacity = Math.min(...[...masks, ...(this.hasCache ? [] : [this.#ids])].map(longestOf));
    // The caller's inputs may differ from any earlier call's, and so may what was computed from them.
    this.cacheKey = given.size > 0 ? Symbol() : [...windows.values()][0];
  }

  get device(): Device {
    return this.model.device;
  }

  get endTokens(): number[] | undefined {
    return this.model.description.metadata.userDefined.eos_token_id?.match(/\d+/g)?.map(Number);
  }

  loadTokenizer(chats: boolean): Promise<Tokenizer | undefined> {
    return ownTokenizer(this.model, chats);
  }

  makeCache(): State {
    return this.model.makeState();
  }

  feed([tokens]: readonly (readonly number[])[], [start]: readonly number[], state: State): Tensor {
    const most = this.hasCache ? Math.min(longestOf(this.#ids), lengthFor(this.#ids, PREFILL_TOKENS)) : Infinity;
    // Only the last token's logits are needed, and they are much of the work. So it goes alone, if it can.
    const lastAlone = this.canStep ? tokens.length - 1 : tokens.length;
    for (let first = start, end; ; first = end) {
      end = first < lastAlone ? Math.min(first + most, lastAlone) : tokens.length;
      const part = tokens.slice(first, end);
      const padded = [...part, ...Array(this.#paddedLength(part.length) - part.length).fill(0)];
      const ids = new Known(dtypeOf(this.#ids), this.#idsShape(padded.length), padded);
      const logits = this.#run(() => ids, first, part.length, state, { stateOnly: end < tokens.length });
      if (!logits) continue;
      checkCounts(this.#ids, logits.size - 1);
      const odd = tokens.find((token) => token >= logits.size);
      if (odd === undefined) return logits;
      throw new RangeError(
        `generate: token ${odd} is out of range for the model's ${logits.size} tokens. Is the tokenizer its own?`,
      );
    }
  }

  get canStep(): boolean {
    return this.hasCache && lengthFor(this.#ids, 1) === 1;
  }

  step(token: Tensor, [position]: readonly number[], state: State, proceed: () => boolean): Tensor | undefined {
    const ids = (): Value => reshape(Tensor.valueFor("generate", token), this.#idsShape(1));
    return this.#run(ids, position, 1, state, { proceed, unchecked: true });
  }

  #idsShape(length: number): Shape {
    return [1, length].slice(-this.#ids.shape!.length);
  }

  #paddedLength(count: number): number {
    const length = lengthFor(this.#ids, count);
    if (length === count || this.#guides.length > 0 || !this.hasCache) return length;
    throw new RangeError(
      `generate: the model takes ${describeType(this.#ids)} tokens, and has no mask to hide padding.`,
    );
  }

  #run(
    makeIds: () => Numeric,
    start: number,
    count: number,
    state: State,
    options: PredictorOptions,
  ): Tensor | undefined {
    const { model } = this;
    return scoped(() => {
      const ids = makeIds();
      const step = { start, count, length: ids.shape.at(-1)! };
      const inputs = this.#inputsFor(step).set(this.#ids.name, ids);
      const results = model.run("generate", withDefaults(model.description, inputs, model.device), state, options);
      if (!results || options.stateOnly) return undefined;
      const rows = this.roles.logits.map((name) => this.#lastRow(name, results.get(name) as Numeric, step));
      return Tensor.of(rows.length === 1 ? rows[0] : concat(rows, 1));
    });
  }

  #inputsFor(step: ModelCall): Map<string, FeatureValue> {
    const { description, destination } = this.model;
    const own = [...this.given].map(([name, input]): [string, unknown] => {
      const value = typeof input === "function" ? input({ ...step }) : input;
      if (value === undefined) throw new TypeError(`generate: inputs.${name} gave no value.`);
      return [name, value];
    });
    const inputs = own.length > 0 ? readGiven("generate", description, new Map(own), destination) : new Map();
    const fill = (feature: Feature, value: Numeric): void => {
      if (allowsShape(feature, value.shape)) return void inputs.set(feature.name, value);
      throw cannotFill(feature, `${step.length} tokens would need the shape ${formatShape(value.shape)}`);
    };
    prefersAnyLayout.during(true, () => {
      for (const mask of this.roles.masks) fill(mask.feature, this.#mask(mask, step));
    });
    for (const feature of this.roles.positions) {
      const shape = shapeFor(feature, longestOf(feature) === 1 ? 1 : step.length);
      const data = Array.from({ length: sizeOf(shape) }, (_, index) => step.start + (index % shape.at(-1)!));
      checkCounts(feature, step.start + step.length - 1);
      fill(feature, new Known(dtypeOf(feature), shape, data));
    }
    return inputs;
  }

  /** One that is added to the scores hides each token's future, and what is past its window. */
  #mask(mask: Mask, { start, count, length }: ModelCall): Value {
    const { feature, isAdded, isByToken } = mask;
    const [{ device }, dtype, width] = [this.model, dtypeOf(feature), lengthFor(feature, start + length)];
    if (width === Infinity)
      throw cannotFill(feature, `it is too short for ${start + length} tokens with their padding`);
    const window = this.windows.get(mask) ?? Infinity;
    const shape = isByToken ? shapeFor(feature, length, width) : shapeFor(feature, width);
    if (isAdded && length === 1 && width === start + 1 && width <= window) return constant(device, dtype, shape, 0);
    const slides = start + count > window;
    if (slides && !isByToken && count > 1)
      throw cannotFill(feature, "it has one row, and each token has its own window");
    const [rows, first] = isByToken ? [length, start] : [1, start + count - 1];
    const shown = slides ? band(device, [rows, width], first, window) : lowerTriangle(device, [rows, width], first);
    const numbers = astype(isAdded ? where(shown, 0, -Infinity) : shown, dtype);
    return broadcastTo(reshape(numbers, isByToken ? [rows, width] : [width]), shape);
  }

  #lastRow(name: string, output: Numeric, { count, length }: ModelCall): Value {
    const logits = toValue(output, this.model.device);
    const rows = reshape(logits, [-1, logits.shape.at(-1)!]);
    const refuse = (problem: string): RangeError =>
      new RangeError(
        `generate: for ${length} tokens the model's "${name}" is ${formatShape(logits.shape)}, ${problem}.`,
      );
    if (rows.shape[0] === 1) {
      const findsLast = (): boolean =>
        this.#guides.length > 0 && (wiringOf(this.model.graph)?.readsWhereTold(this.#ids.name, this.#guides) ?? true);
      if (count === length || findsLast()) return rows;
      throw refuse(`which is the row of the padding after the ${count} real ones`);
    }
    if (rows.shape[0] === length) return copyOf(slice(rows, [[count - 1, count]]));
    throw refuse("which is not a row of logits for each, nor for the last");
  }
}

/** Refuses an input of floats that cannot count as far as it has to. */
function checkCounts({ name, dtype }: Feature, greatest: number): void {
  if (dtype !== "float16" || greatest <= HALF_COUNTS) return;
  throw new RangeError(
    `generate: the input "${name}" is float16, which changes whole numbers past ${HALF_COUNTS}, and has to hold ` +
      `${greatest}. Convert the model with that input as int32.`,
  );
}
