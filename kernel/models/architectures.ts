import type { Architecture } from "./architecture.js";

/** By a config's `model_type`. */
export const ARCHITECTURES: Readonly<Record<string, Architecture>> = {};
