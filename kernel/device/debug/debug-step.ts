// A long run has many millions of values. Each list of them is made when it is read, and printing reads only a few.
import { inspect } from "node:util";
import type { Probe } from "../../msl/debug/outline.js";
import { placeOf } from "./places.js";
import { nameThreads } from "./groups.js";
import type { Recording } from "./recording.js";
import { formatValue } from "./summary.js";
import type { ShaderValue } from "./values.js";
import type { Visit } from "./visits.js";

const mostPrinted = 8;

function defineLazily(object: object, name: string, compute: () => unknown): void {
  const get = (): unknown => {
    const value = compute();
    Reflect.defineProperty(object, name, { value });
    return value;
  };
  Object.defineProperty(object, name, { get, enumerable: true, configurable: true });
}

function valuesAfter(recording: Recording, visit: Visit): DebugStep["values"] {
  const { lanes, site } = visit;
  const stores = site.sets.filter(({ kind }) => kind !== "variable");
  const isShown = (probe: Probe): boolean => lanes.some((_, k) => recording.find(visit, k, probe, "after"));
  // A variable wins over a store or a switch that spells its name.
  const probes = new Map(
    [...stores, ...recording.variablesAt(visit, "after")].filter(isShown).map((each) => [each.name, each]),
  );
  const read = (probe: Probe, k: number): ShaderValue => recording.value(recording.find(visit, k, probe, "after"));
  const values = {};
  for (const [name, probe] of probes) defineLazily(values, name, () => lanes.map((_, k) => read(probe, k)));
  const print = (): string => {
    const printed = lanes.length > mostPrinted ? [0, 1, 2, -1, lanes.length - 1] : [...lanes.keys()];
    const listOf = (probe: Probe): string =>
      printed.map((k) => (k < 0 ? "…" : formatValue(read(probe, k), 7))).join(", ");
    return `{${Array.from(probes, ([name, probe]) => `\n  ${name}: [${listOf(probe)}]`).join(",")}\n}`;
  };
  return Object.defineProperty(values, inspect.custom, { value: print });
}

/** One run of a statement, of a condition, or of a part of a `for` loop's header. */
export class DebugStep {
  /** The name of the cell or file that it is in. */
  readonly file: string;
  /** Its line there, from 1. */
  readonly line: number;
  /** The kernel or helper that it is in. */
  readonly function: string;
  /**
   * For each variable in scope, its value after the step in each of `threads`. What the step stored is there as it is
   * spelt, such as `out[i]`, and what it returned is `return`.
   */
  declare readonly values: Readonly<Record<string, readonly ShaderValue[]>>;
  /** For a condition: whether it held, in each of `threads`. */
  declare readonly outcomes?: readonly (boolean | undefined)[];
  /** For a `threadgroup_barrier`: each threadgroup variable and argument, as all threads left it. */
  declare readonly threadgroupMemory?: Readonly<Record<string, ShaderValue>>;
  readonly #recording: Recording;

  /** @internal */
  constructor(
    recording: Recording,
    visit: Visit,
    /** Those that ran it, numbered row-major in the grid. */
    readonly threads: readonly number[],
  ) {
    const { site, lanes } = visit;
    ({ file: this.file, line: this.line } = placeOf(site.token));
    this.function = site.routine.name;
    this.#recording = recording;
    defineLazily(this, "values", () => valuesAfter(recording, visit));
    if (site.kind === "condition")
      defineLazily(this, "outcomes", () => lanes.map((_, k) => recording.outcome(visit, k)));
    const memory = (): [string, ShaderValue][] =>
      recording.memoryAt(visit).map(([name, stored]) => [name, recording.value(stored)]);
    if (site.kind === "barrier") defineLazily(this, "threadgroupMemory", () => Object.fromEntries(memory()));
  }

  [inspect.custom](): string {
    return `DebugStep(line ${this.line}, ${nameThreads(this.threads, this.#recording.grid.threads)}) ${inspect(this.values)}`;
  }
}
