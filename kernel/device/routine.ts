import type { Pipeline } from "./backend.js";

/** A back end's own code for a heavy operation, such as a vendor's matrix product. Like our shaders, it is trusted. */
export interface Routine {
  readonly name: string;
  readonly pipeline: Pipeline;
}
