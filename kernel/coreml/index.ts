import { strict, strictMethods } from "../base/strict.js";
import { Diagnosis } from "./diagnose/diagnosis.js";
import { generate } from "./generate/generate.js";
import { load } from "./load.js";
import { Model } from "./model.js";
import { Placement } from "./placement.js";
import { Profile } from "./profile.js";
import { State } from "./state.js";

export { Diagnosis, Model, Profile, State };

/** Runs Core ML models on any device. */
export const coreml = { load, generate };

strict("coreml", coreml);
strictMethods(Diagnosis, Model, Placement, Profile, State);
