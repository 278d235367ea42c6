import { strict, strictMethods } from "../base/strict.js";
import { Distribution, distribution } from "../sampling/distribution.js";
import { sample } from "../sampling/sample.js";
import { Generation } from "./generation.js";
import { loadTokenizer } from "./tokenizer.js";

export { Distribution };
export type { SamplingOptions } from "../sampling/options.js";

/** Chooses tokens from a model's logits, on the device. */
export const sampling = { sample, distribution, loadTokenizer };

strict("sampling", sampling);
strictMethods(Distribution, Generation);
