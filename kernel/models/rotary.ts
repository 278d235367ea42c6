// Rotary position embeddings, with the scalings that stretch them over a longer text than the model first learned from.

import { rope } from "../nn/rope.js";
import { where } from "../tensor/combine.js";
import { fromData, full } from "../tensor/create.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Context } from "./causal-model.js";
import { isNumber, type Config } from "./config.js";

export interface Rotary {
  /** The most positions that the model takes. */
  readonly capacity: number;
  /** `x` is [batch, heads, positions, features]. */
  rotate(x: Tensor, context: Context): Tensor;
}

/** RoPE before it is scaled. */
interface Plain {
  readonly base: number;
  /** The radians by which each pair of features turns from one position to the next. */
  readonly frequencies: readonly number[];
  readonly positions: number;
  /** The length that the model first learned from. */
  trainedLength(): number;
}

type Scaling = (config: Config, plain: Plain) => Rotary;

const clamp = (x: number): number => Math.min(Math.max(x, 0), 1);

function fixed(capacity: number, frequencies: readonly number[], scale: number = 1): Rotary {
  return { capacity: Math.floor(capacity), rotate: (x, { positions }) => rope(x, { positions, frequencies, scale }) };
}

/** For frequencies that depend on the length of the longest text so far, which only the device knows. */
function byLength(capacity: number, frequenciesFor: (length: Tensor) => Tensor, scale: number = 1): Rotary {
  const known = new WeakMap<Context, Tensor>();
  function rotate(x: Tensor, context: Context): Tensor {
    const { positions, promptLength } = context;
    // A prompt's positions may stop short of its end, or go on into padding.
    const length = (): Tensor =>
      promptLength ? full([], promptLength, { device: x.device }) : positions.max().add(1).astype("float32");
    if (!known.has(context)) known.set(context, frequenciesFor(length()));
    return rope(x, { positions, frequencies: known.get(context), scale });
  }
  return { capacity: Math.floor(capacity), rotate };
}

/** Slows a frequency by `factor`, or by a `share` of that. */
const slowed = (frequency: number, factor: number, share: number): number => frequency * (1 - share + share / factor);

const SCALINGS = {
  default: (_, { frequencies, positions }) => fixed(positions, frequencies),

  /** Slows every pair alike. */
  linear(config, { frequencies, positions }) {
    const factor = config.positive("factor");
    return fixed(
      positions * Math.max(factor, 1),
      frequencies.map((each) => each / factor),
    );
  },

  /** Raises the base once the text outgrows the model. */
  dynamic(config, { frequencies, positions }) {
    const factor = config.positive("factor");
    config.ignore("original_max_position_embeddings");
    const exponents = frequencies.map((_, pair) => -pair / Math.max(frequencies.length - 1, 1));
    return byLength(Infinity, (length) => {
      const growth = length.div(positions).sub(1).maximum(0).mul(factor).add(1);
      return growth.pow(exponents).mul(frequencies);
    });
  },

  /** Slows the pairs that turned fewer than `low_freq_factor` times in training, and spares the fast ones. */
  llama3(config, { frequencies, positions, trainedLength }) {
    const [factor, low, high] = ["factor", "low_freq_factor", "high_freq_factor"].map((name) => config.positive(name));
    if (high < low) throw config.fault("high_freq_factor", `is ${high}, which is less than low_freq_factor`);
    const shareOf = (turns: number): number => (turns >= high ? 0 : clamp((high - turns) / (high - low)));
    return fixed(
      positions,
      frequencies.map((each) => slowed(each, factor, shareOf((each * trainedLength()) / (2 * Math.PI)))),
    );
  },

  /** Much the same, and also sharpens attention: https://arxiv.org/abs/2309.00071 */
  yarn(config, { base, frequencies, positions, trainedLength }) {
    const factor = config.positive("factor", positions / trainedLength());
    const pairThatTurns = (turns: number): number =>
      (frequencies.length * Math.log(trainedLength() / (2 * Math.PI * turns))) / Math.log(base);
    const fast = pairThatTurns(config.number("beta_fast", 0) || 32);
    const slow = pairThatTurns(config.number("beta_slow", 0) || 1);
    const truncates = config.flag("truncate", true);
    const first = Math.max(truncates ? Math.floor(fast) : fast, 0);
    const last = Math.min(truncates ? Math.ceil(slow) : slow, 2 * frequencies.length - 1);
    const gain = (weight: number): number => 1 + 0.1 * weight * Math.log(Math.max(factor, 1));
    const [over, under] = [config.number("mscale", 0), config.number("mscale_all_dim", 0)];
    config.ignore("finetuned");
    return fixed(
      Math.max(positions, trainedLength() * factor),
      frequencies.map((each, pair) => slowed(each, factor, clamp((pair - first) / (last - first || 0.001)))),
      config.positive("attention_factor", over && under ? gain(over) / gain(under) : gain(1)),
    );
  },

  /** Lists a factor for each pair: one for short texts, and one for long. */
  longrope(config, { frequencies, positions, trainedLength }) {
    const [short, long] = ["short_factor", "long_factor"].map((name) => {
      const factors = config.list(name, "positive numbers", (each): each is number => isNumber(each) && each > 0);
      if (factors.length === frequencies.length) return frequencies.map((each, pair) => each / factors[pair]);
      throw config.fault(name, `has ${factors.length} numbers, but a head has ${frequencies.length} pairs`);
    });
    const trained = trainedLength();
    const factor = Math.max(config.positive("factor", positions / trained), 1);
    return byLength(
      Math.max(positions, trained * factor),
      (length) => where(length.gt(trained), fromData(long, { device: length.device }), short),
      config.positive("attention_factor", Math.sqrt(1 + Math.log(factor) / Math.log(trained))),
    );
  },
} satisfies Record<string, Scaling>;

/** transformers 4 saves `rope_theta` and `rope_scaling`, and transformers 5 puts both in `rope_parameters`. */
export function readRotary(config: Config, headSize: number, positions: number): Rotary {
  const section = config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const types = Object.keys(SCALINGS) as (keyof typeof SCALINGS)[];
  const type = section.choice("rope_type", types, section.choice("type", types, "default"));
  const base = section.positive("rope_theta", config.positive("rope_theta", 10000));
  for (const place of [config, section]) place.choice("partial_rotary_factor", [1], 1);
  const trained = config.size("original_max_position_embeddings", null);
  return SCALINGS[type](section, {
    base,
    frequencies: Array.from({ length: headSize / 2 }, (_, pair) => base ** ((-2 * pair) / headSize)),
    positions,
    trainedLength() {
      const own = section.size("original_max_position_embeddings", positions);
      return trained ?? own;
    },
  });
}
