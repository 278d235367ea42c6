// Feeds tokens to a language model, by whichever of the usual inputs it has.

import type { DType } from "../../tensor/dtype.js";
import { copyOf } from "../../tensor/graph/evaluate.js";
import { constant, scoped, type Value } from "../../tensor/graph/value.js";
import { astype, where } from "../../tensor/ops/apply.js";
import { slice } from "../../tensor/ops/slice.js";
import { lowerTriangle } from "../../tensor/ops/triangle.js";
import { reshape } from "../../tensor/ops/views.js";
import type { Shape } from "../../tensor/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { describeType } from "../describe.js";
import type { Feature } from "../format/description.js";
import { withDefaults } from "../inputs.js";
import type { Model } from "../model.js";
import type { PredictorOptions } from "../predictor.js";
import { Known, toValue, type Numeric } from "../run/items.js";
import type { State } from "../state.js";

/** A prompt goes in this many tokens at a time, which bounds the memory for its intermediate values. */
const PREFILL_TOKENS = 64;

/** The least length that the last axis may have, among those of at least `wanted`. */
function lengthFor({ shape, shapeRange, enumeratedShapes = [shape!] }: Feature, wanted: number): number {
  if (shapeRange) return Math.max(wanted, shapeRange.at(-1)![0]);
  return Math.min(...enumeratedShapes.map((each) => each.at(-1)!).filter((length) => length >= wanted));
}

function longestOf({ shape, shapeRange, enumeratedShapes = [shape!] }: Feature): number {
  return shapeRange ? shapeRange.at(-1)![1] : Math.max(...enumeratedShapes.map((each) => each.at(-1)!));
}

/** Its shape with ones before these lengths. */
const shapeFor = ({ shape }: Feature, ...lengths: number[]): Shape =>
  [...shape!.map(() => 1), ...lengths].slice(-shape!.length);
const dtypeOf = ({ dtype }: Feature): DType => (dtype === "float64" ? "float32" : (dtype as DType));

export class Decoder {
  /** The most tokens that the model can see. */
  readonly capacity: number;
  readonly isStateful: boolean;
  /** Whether its inputs say where tokens go in the cache, so that later ones can be written over. */
  readonly isAddressed: boolean;
  readonly #ids: Feature;
  readonly #masks: readonly Feature[];
  readonly #positions: readonly Feature[];
  readonly #logits: string;

  constructor(private readonly model: Model) {
    const { inputs, outputs, states } = model.description;
    const arrays = inputs.filter(({ type, shape }) => type === "multiArray" && shape);
    this.#masks = arrays.filter(({ name }) => /mask/i.test(name) && !/update/i.test(name));
    this.#positions = arrays.filter((input) => /pos/i.test(input.name) && !this.#masks.includes(input));
    const rest = inputs.filter(
      (input) => !input.optional && !this.#masks.includes(input) && !this.#positions.includes(input),
    );
    const logits = outputs.find(({ name }) => /logits/i.test(name)) ?? outputs[0];
    if (rest.length !== 1 || !arrays.includes(rest[0]) || rest[0].shape!.length > 2 || logits?.type !== "multiArray") {
      throw new TypeError(
        `generate: ${model.name} does not look like a language model, which takes token ids, and perhaps a mask and ` +
          `positions, and gives logits. It takes ${inputs.map((input) => `${input.name}: ${describeType(input)}`).join("; ")}.`,
      );
    }
    this.#ids = rest[0];
    this.#logits = logits.name;
    this.isStateful = states.length > 0;
    this.isAddressed = this.#masks.length + this.#positions.length > 0;
    this.capacity = Math.min(...[...this.#masks, ...(this.isStateful ? [] : [this.#ids])].map(longestOf));
  }

  /** The logits after `tokens`, of which the state already holds the first `start`. */
  feed(tokens: readonly number[], start: number, state: State): Tensor {
    const most = this.isStateful ? Math.min(longestOf(this.#ids), lengthFor(this.#ids, PREFILL_TOKENS)) : Infinity;
    // Only the last token's logits are needed, and they are much of the work. So it goes alone, if it can.
    const lastAlone = this.steps ? tokens.length - 1 : tokens.length;
    for (let first = start, end; ; first = end) {
      end = first < lastAlone ? Math.min(first + most, lastAlone) : tokens.length;
      const part = tokens.slice(first, end);
      const padded = [...part, ...Array(this.#paddedLength(part.length) - part.length).fill(0)];
      const ids = new Known(dtypeOf(this.#ids), shapeFor(this.#ids, padded.length), padded);
      const logits = this.#run(() => ids, first, part.length, state, { stateOnly: end < tokens.length });
      if (!logits) continue;
      const odd = tokens.find((token) => token >= logits.size);
      if (odd === undefined) return logits;
      throw new RangeError(
        `generate: token ${odd} is out of range for the model's ${logits.size} tokens. Is the tokenizer its own?`,
      );
    }
  }

  /** Whether it takes one token at a time. */
  get steps(): boolean {
    return this.isStateful && lengthFor(this.#ids, 1) === 1;
  }

  /** The logits after one more token, which need not have reached the host. None if `proceed` says no. */
  step(token: Tensor, position: number, state: State, proceed: () => boolean): Tensor | undefined {
    const ids = (): Value => reshape(Tensor.valueFor("generate", token), shapeFor(this.#ids, 1));
    return this.#run(ids, position, 1, state, { proceed, unchecked: true });
  }

  #paddedLength(count: number): number {
    const length = lengthFor(this.#ids, count);
    if (length === count || this.isAddressed || !this.isStateful) return length;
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
      const length = ids.shape.at(-1)!;
      const inputs = new Map<string, Numeric>([[this.#ids.name, ids]]);
      for (const mask of this.#masks) inputs.set(mask.name, this.#mask(mask, start, length, count));
      for (const feature of this.#positions) {
        const data = Array.from({ length: longestOf(feature) === 1 ? 1 : length }, (_, index) => start + index);
        inputs.set(feature.name, new Known(dtypeOf(feature), shapeFor(feature, data.length), data));
      }
      const results = model.run("generate", withDefaults(model.description, inputs, model.device), state, options);
      if (!results || options.stateOnly) return undefined;
      const logits = toValue(results.get(this.#logits) as Numeric, model.device);
      const rows = reshape(logits, [-1, logits.shape.at(-1)!]);
      return Tensor.of(rows.shape[0] === 1 ? reshape(rows, [-1]) : copyOf(slice(rows, [count - 1])));
    });
  }

  /** With two axes, ones mark the real tokens. With more, it is added to the scores, and hides each token's future. */
  #mask(feature: Feature, start: number, length: number, count: number): Value {
    const [{ device }, dtype, width] = [this.model, dtypeOf(feature), lengthFor(feature, start + length)];
    const real = (): Value => astype(lowerTriangle(device, [1, width], start + count - 1), dtype);
    if (feature.shape!.length <= 2) return reshape(real(), shapeFor(feature, width));
    const shape = shapeFor(feature, length, width);
    if (length === 1 && width === start + 1) return constant(device, dtype, shape, 0);
    return astype(where(lowerTriangle(device, shape, start), 0, -Infinity), dtype);
  }
}
