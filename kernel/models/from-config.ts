import { isKeyed, quote } from "../base/validate.js";
import { sizeOf } from "../graph/shape.js";
import { checkSeed, type Seed } from "../ops/random/random.js";
import { buildBlank } from "./build.js";
import { Config, type ModelConfig } from "./config.js";
import { checkModelOptions, FLOATS, type ModelOptions } from "./options.js";
import { endTokensIn, layoutOf } from "./origin.js";
import type { ModelWithLayers } from "./pretrained-model.js";
import { weightsOf } from "./weights.js";

export interface FromConfigOptions extends ModelOptions {
  /** The same seed gives the same weights, on every device. */
  readonly seed?: Seed;
}

const OPERATION = "models.fromConfig";
/** Odd, and large, so that nearby seeds share no weight. */
const SEED_STRIDE = 0x9e3779b97f4a7c15n;

/** A model with random weights, from the fields of a config.json. It starts in eval mode. */
export function fromConfig(config: ModelConfig, options: FromConfigOptions = {}): ModelWithLayers {
  const device = checkModelOptions(OPERATION, options, ["seed"]);
  if (!isKeyed(config)) throw new TypeError(`${OPERATION}: expected the fields of a config, but got ${quote(config)}.`);
  const seed = options.seed === undefined ? undefined : checkSeed(OPERATION, options.seed);
  const blank = buildBlank(config, device, OPERATION);
  const { model } = blank;
  model.setOrigin({ ...layoutOf(blank), endTokens: endTokensIn(OPERATION, config) });

  const fields = new Config(config, OPERATION);
  const dtype = options.dtype ?? fields.choice("dtype", FLOATS, fields.choice("torch_dtype", FLOATS, "float32"));
  for (const [index, weight] of weightsOf(blank, dtype, options.weights).entries()) {
    const { shape } = weight;
    // A convolution's is He's, as in transformers' ResNet.
    const deviation = fields.number(
      "initializer_range",
      shape.length > 3 ? Math.sqrt(2 / sizeOf(shape.slice(1))) : 0.02,
    );
    const own = seed === undefined ? undefined : BigInt.asUintN(64, seed + BigInt(index) * SEED_STRIDE);
    weight.draw(deviation, own);
  }
  return model;
}
