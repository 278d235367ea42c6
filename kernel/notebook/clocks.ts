// Tells from a cell's code whether `2.01 s` in an output could be a timing. In doubt, it could.

/** These have no clock, and notebooks that read data nearly all import one. */
const HARMLESS_IMPORT =
  /\b(?:import\b[\w$\s,*{}]*|(?:import|require)\()["'](?:metalbook|(?:node:)?(?:fs|fs\/promises|path|assert|zlib))["']/g;
const CLOCK = new RegExp(
  [
    "\\b(?:Date|Temporal|performance|hrtime|uptime|cpuUsage|resourceUsage|time(?:End|Log)|timeStamp|[amc]timeMs)\\b",
    "\\b(?:benchmark|profile|gpuTime|generate)\\b",
    // Code that the notebook does not show
    "\\b(?:import|require|fetch)\\b|^\\s*!",
  ].join("|"),
  "m",
);
const TIMING_MAGIC = /^\s*%%?(?:time|timeit|npm)\b/m;

/** Whether this cell, or any after it, may show a time that it measured. */
export const readsClock = (code: string): boolean => CLOCK.test(code.replace(HARMLESS_IMPORT, ""));

/** A magic prints its timing and keeps none, so later cells cannot show it. */
export const printsTiming = (code: string): boolean => TIMING_MAGIC.test(code);
