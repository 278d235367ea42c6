// Holds what a notebook had stored while it is run again, and then says how the two compare.

import type { ProvenanceRecord } from "../provenance/provenance.js";
import { printsTiming, readsClock } from "./clocks.js";
import { compareCells } from "./compare-cells.js";
import { compareProvenance } from "./compare-provenance.js";
import { Comparison, formatChange } from "./comparison.js";
import { type Cell, codeOf, hasTag, isToRun, nameOf, type Notebook, openingOf } from "./notebook.js";
import { noteOf, provenanceOf } from "./notes.js";

export const DEFAULT_TOLERANCE = 1e-4;
const UNRECORDED =
  "It does not cover edits to cells, imported code, files that cells read themselves, or Math.random().";

function orDamaged<Result>(what: string, read: () => Result): Result {
  try {
    return read();
  } catch (cause) {
    throw new Error(`The metadata of ${what} is damaged (${(cause as Error).message}). Run the notebook again.`, {
      cause,
    });
  }
}

export class Check {
  /** The default seed of the stored run. */
  readonly seed: string | undefined;
  readonly #stored: Map<Cell, Cell>;
  readonly #provenance: ProvenanceRecord | undefined;
  readonly #isProvenanceComplete: boolean;
  readonly #comparison: Comparison;
  readonly #partial: Cell[] = [];
  readonly #retimed: Cell[] = [];
  #differs = false;

  /** Made before the run, which changes `notebook`. */
  constructor(
    private readonly notebook: Notebook,
    tolerance: number,
  ) {
    const cells = notebook.cells.filter((cell) => isToRun(cell) && codeOf(cell).trim() !== "");
    if (cells.length > 0 && cells.every((cell) => cell.execution_count === null && cell.outputs!.length === 0)) {
      throw new Error("The notebook has no stored outputs to check against. Run it first, without --check.");
    }
    this.#stored = new Map(cells.map((cell) => [cell, { ...cell, metadata: { ...cell.metadata } }]));
    const provenance = (this.#provenance = orDamaged("the notebook", () => provenanceOf(notebook)));
    this.#isProvenanceComplete = provenance === noteOf(notebook, "provenance");
    this.seed = provenance && orDamaged("the notebook", () => String(BigInt(provenance.seeds.default)));
    this.#comparison = new Comparison(tolerance);
  }

  threwBefore(cell: Cell): boolean {
    return this.#stored.get(cell)?.outputs!.some((output) => output.output_type === "error") ?? false;
  }

  /** Among the cells before `failed`, or all. */
  firstDifference(failed: Cell | undefined): string | undefined {
    const { notebook } = this;
    const comparison = this.#comparison;
    let hasReadClock = false;
    for (const [cell, stored] of this.#stored) {
      if (failed && notebook.cells.indexOf(cell) >= notebook.cells.indexOf(failed)) break;
      hasReadClock ||= readsClock(codeOf(cell));
      if (hasTag(cell, "ignore-output")) continue;
      const name = nameOf(notebook, cell);
      const { changedTimings } = comparison;
      comparison.isPartial = false;
      comparison.ignoresTimings = hasReadClock || printsTiming(codeOf(cell));
      const difference = orDamaged(name, () => compareCells(stored, cell, comparison));
      this.#differs = Boolean(difference);
      if (difference)
        return `${name} differs: ${openingOf(cell)}\n${difference[0].toUpperCase()}${difference.slice(1)}`;
      if (comparison.isPartial) this.#partial.push(cell);
      if (comparison.changedTimings > changedTimings) this.#retimed.push(cell);
    }
    return undefined;
  }

  /** After a run that stopped early, what it had not yet loaded would look like a change. */
  provenanceChanges(isWholeRun: boolean): string[] {
    const [was, now] = [this.#provenance, provenanceOf(this.notebook)!];
    if (!was) {
      const seed = now.seeds.defaultWasUsed
        ? " It draws random numbers with no seed, so call tensor.seed(n) first."
        : "";
      return [`The notebook has no stored provenance.${seed}`];
    }
    const changes = orDamaged("the notebook", () => {
      if (isWholeRun) return compareProvenance(was, now, this.#isProvenanceComplete);
      const reached = was.files?.filter(({ path }) => now.files!.some((file) => file.path === path));
      const seeds = { ...was.seeds, given: was.seeds.given.slice(0, now.seeds.given.length) };
      return compareProvenance(
        { ...was, seeds, files: reached, devices: was.devices.slice(0, now.devices.length) },
        now,
        false,
      );
    });
    if (changes.length === 0)
      return [
        `The provenance is the same${isWholeRun ? "" : ", as far as the run went"}.`,
        ...(this.#differs ? [UNRECORDED] : []),
      ];
    return ["The provenance has changed:", ...changes.map((line) => `  ${line.replace(/\p{Cc}/gu, " ")}`)];
  }

  /** When nothing differs: how closely it matched, and all that was let pass. */
  verdict(): string[] {
    const { largestChange, changedTimings, tolerance } = this.#comparison;
    const list = (cells: Cell[]): string => cells.map((cell) => nameOf(this.notebook, cell)).join(", ");
    const ignored = [...this.#stored.keys()].filter((cell) => hasTag(cell, "ignore-output"));
    const count = this.#stored.size - ignored.length;
    const size = largestChange > Number.MIN_VALUE ? formatChange(largestChange) : "too small to measure";
    const closeness =
      largestChange > 0
        ? `within ${formatChange(tolerance)}, but not exactly: the largest change is ${size}`
        : "exactly";
    return [
      `${count} ${count === 1 ? "cell matches" : "cells match"} ${closeness}.`,
      changedTimings > 0 && `Timings that changed, and were ignored: ${changedTimings}, in ${list(this.#retimed)}.`,
      ignored.length > 0 && `Not compared, for the tag ignore-output: ${list(ignored)}.`,
      this.#partial.length > 0 &&
        `Compared only in part, since the notebook does not hold the whole value: ${list(this.#partial)}.`,
    ].filter((line) => line !== false);
  }
}
