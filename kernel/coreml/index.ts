import { strict, strictMethods } from "../base/strict.js";
import { generate } from "./generate/generate.js";
import { Generation } from "../generate/generation.js";
import { load } from "./load.js";
import { Model } from "./model.js";
import { Profile } from "./profile.js";
import { State } from "./state.js";

export { Generation, Model, Profile, State };

/** Runs Core ML models on any device. */
export const coreml = { load, generate };

strict("coreml", coreml);
strictMethods(Generation, Model, Profile, State);
