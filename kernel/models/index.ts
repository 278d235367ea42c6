import { strict, strictMethods } from "../base/strict.js";
import { ARCHITECTURES } from "./architectures.js";
import { KVCache } from "./decoding/kv-cache.js";
import { fromConfig } from "./from-config.js";
import { load } from "./load.js";

export type { PretrainedModel } from "./pretrained-model.js";

/** Pretrained models, from the Hub or a folder. */
export const models = { load, fromConfig };

strict("models", models);
strictMethods(KVCache, ...Object.values(ARCHITECTURES).flatMap(({ classes }) => Object.values(classes)));
