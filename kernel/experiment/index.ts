import { strict } from "../base/strict.js";
import type { Run } from "./collect.js";
import { record } from "./record.js";

export type { Run };

/**
 * Reads what notebooks recorded: an object for each, with its `path`, `status`, parameters and records. It draws as a table.
 * @param pattern A glob such as "runs/*.ipynb", a folder, a file, or several of those.
 */
async function collect(pattern: string | readonly string[]): Promise<Run[]> {
  return (await import("./collect.js")).collect(pattern);
}

/** Keeps a run's results in its notebook, in scrapbook's format, and gathers those of many runs. */
export const experiment = { record, collect };

strict("experiment", experiment);
