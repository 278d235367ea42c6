import { strict, strictMethods } from "../base/strict.js";
import { Diagnosis } from "./diagnose/diagnosis.js";
import { exportModel } from "./export/export.js";
import { generate } from "./generate/generate.js";
import { load } from "./load.js";
import { Model } from "./model.js";
import { Placement } from "./placement.js";
import { Profile } from "./profile.js";
import { State } from "./state.js";

export { Diagnosis, Model, Profile, State };

/** Runs Core ML models on any device, and writes them. */
export const coreml = { load, generate, export: exportModel };

strict("coreml", coreml);
strictMethods(Diagnosis, Model, Placement, Profile, State);
