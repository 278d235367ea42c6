// The classes of the library's upper layers, for `instanceof`. Showing a tensor must not load those layers.
import { lazyClass } from "../../base/lazy.js";
import type * as diagnosis from "../../coreml/diagnose/diagnosis.js";
import type * as model from "../../coreml/model.js";
import type * as profile from "../../coreml/profile.js";
import type * as state from "../../coreml/state.js";
import type * as generation from "../../generate/generation.js";
import type * as pretrained from "../../models/pretrained-model.js";
import type * as module from "../../nn/layers/module.js";
import type * as grade from "../../puzzles/grade.js";
import type * as puzzle from "../../puzzles/puzzle.js";

const { url } = import.meta;

export const Diagnosis = lazyClass<diagnosis.Diagnosis>("Diagnosis", "../../coreml/diagnose/diagnosis.js", url);
export const Model = lazyClass<model.Model>("Model", "../../coreml/model.js", url);
export const Profile = lazyClass<profile.Profile>("Profile", "../../coreml/profile.js", url);
export const State = lazyClass<state.State>("State", "../../coreml/state.js", url);
export const Generation = lazyClass<generation.Generation>("Generation", "../../generate/generation.js", url);
export const PretrainedModel = lazyClass<pretrained.PretrainedModel>(
  "PretrainedModel",
  "../../models/pretrained-model.js",
  url,
);
export const Module = lazyClass<module.Module>("Module", "../../nn/layers/module.js", url);
export const Grade = lazyClass<grade.Grade>("Grade", "../../puzzles/grade.js", url);
export const Puzzle = lazyClass<puzzle.Puzzle>("Puzzle", "../../puzzles/puzzle.js", url);
