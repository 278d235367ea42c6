import { generate } from "./generate/generate.js";
import { load } from "./load.js";

export { Generation } from "./generate/generation.js";
export { Model } from "./model.js";
export { Profile } from "./profile.js";
export { State } from "./state.js";

/** Runs Core ML models on any device. */
export const coreml = { load, generate };
