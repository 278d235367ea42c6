// Holds what a notebook had stored while it is run again, and then says how the two compare.

import { type CheckSetup, type Fingerprint, FORMAT, type Observations } from "./fingerprint/format.js";
import type { ProvenanceRecord } from "../base/provenance/provenance.js";
import { compareCells, savedSubject } from "./compare-cells.js";
import { compareProvenance } from "./compare-provenance.js";
import { compareFingerprints } from "./compare-values.js";
import { Comparison, formatChange } from "./comparison.js";
import type { Observer } from "./execute.js";
import { type Cell, codeOf, hasTag, isRich, isToRun, nameOf, type Notebook, openingOf } from "./notebook.js";
import { checkFormats, formatOf, formatOfCell, noteOf, provenanceOf, savesOf, setCellNotes } from "./notes.js";
import { SavedFiles } from "./saved-files.js";

export const DEFAULT_TOLERANCE = 1e-4;
const UNRECORDED = "It does not cover edits to cells, installed packages, or what other programs read.";
const UNRECORDED_AT_FIRST =
  "It is in format 1, which does not cover edits to cells, imported code, files that cells read themselves, or Math.random().";
const DELETES = /\b(?:rm|rmdir|unlink|rename|remove|mv|rimraf|emptyDir)(?:Sync)?\b/;
const MOST_FILES_NAMED = 5;

export interface CheckOptions {
  readonly tolerance: number;
  /** Where the cells will run. */
  readonly folder: string;
  /** The fingerprint of the values in a saved file. */
  fingerprintFile(path: string): Promise<Fingerprint>;
}

function listFiles(names: string[]): string {
  const more = names.length > MOST_FILES_NAMED ? ` and ${names.length - MOST_FILES_NAMED} more` : "";
  return (
    names
      .slice(0, MOST_FILES_NAMED)
      .join(", ")
      .replace(/\p{Cc}/gu, " ") + more
  );
}

function orDamaged<Result>(what: string, read: () => Result): Result {
  try {
    return read();
  } catch (cause) {
    throw new Error(`The metadata of ${what} is damaged (${(cause as Error).message}). Run the notebook again.`, {
      cause,
    });
  }
}

export class Check implements Observer {
  /** The default seed of the stored run. */
  readonly seed: string | undefined;
  readonly #stored: Map<Cell, Cell>;
  readonly #provenance: ProvenanceRecord | undefined;
  readonly #isProvenanceComplete: boolean;
  readonly #comparison: Comparison;
  readonly #partial: Cell[] = [];
  readonly #retimed: Cell[] = [];
  /** The newest format among the notebook's notes. */
  readonly #format: number;
  readonly #observations = new Map<Cell, Observations>();
  readonly #storedSaves: string[];
  readonly #uncompared: string[] = [];
  readonly #replaced: string[] = [];
  #files?: SavedFiles;
  #differs = false;

  /** Made before the run, which changes `notebook`. */
  constructor(
    private readonly notebook: Notebook,
    private readonly options: CheckOptions,
  ) {
    checkFormats(notebook);
    const cells = notebook.cells.filter((cell) => isToRun(cell) && codeOf(cell).trim() !== "");
    if (cells.length > 0 && cells.every((cell) => cell.execution_count === null && cell.outputs!.length === 0)) {
      throw new Error("The notebook has no stored outputs to check against. Run it first, without --check.");
    }
    this.#stored = new Map(cells.map((cell) => [cell, { ...cell, metadata: { ...cell.metadata } }]));
    const provenance = (this.#provenance = orDamaged("the notebook", () => provenanceOf(notebook)));
    this.#isProvenanceComplete = provenance === noteOf(notebook, "provenance");
    this.seed = provenance && orDamaged("the notebook", () => String(BigInt(provenance.seeds.default)));
    this.#comparison = new Comparison(options.tolerance, options.folder);
    const owners = this.#isProvenanceComplete ? [notebook] : cells.flatMap((cell) => cell.outputs!.filter(isRich));
    this.#format = owners.reduce((latest, owner) => Math.max(latest, formatOf(owner)), 1);
    // A front end has run the notebook since `metalbook run` did, so the notes in the cells' metadata are stale.
    if (!this.#isProvenanceComplete) for (const stored of this.#stored.values()) setCellNotes(stored);
    this.#storedSaves = orDamaged("the notebook", () =>
      [...this.#stored.values()].flatMap((cell) => [...savesOf(cell).keys()]),
    );
  }

  /** Runs `work`, which runs the notebook. Its saves are kept for `firstDifference`, until `discard`. */
  async protectFiles<Result>(work: () => Promise<Result>): Promise<Result> {
    const deletes = [...this.#stored.keys()].some((cell) => DELETES.test(codeOf(cell)));
    this.#files = new SavedFiles(this.options.folder, this.#storedSaves, deletes);
    try {
      return await work();
    } finally {
      this.#files.putBack();
    }
  }

  discard(): void {
    this.#files?.discard();
  }

  get setup(): CheckSetup {
    return this.#files!.setup;
  }

  formatFor(cell: Cell): number {
    const stored = this.#stored.get(cell);
    return stored ? (formatOfCell(stored) ?? this.#format) : FORMAT;
  }

  observe(cell: Cell, observations: Observations): void {
    this.#observations.set(cell, observations);
  }

  /** Compares the files themselves, for saves that have no fingerprint in the notebook. */
  async #compareFiles(stored: Cell, names: string[]): Promise<string | undefined> {
    const recorded = savesOf(stored);
    for (const name of names) {
      const change = this.#files!.changeTo(name);
      const isRecorded = Boolean(recorded.get(name));
      if (change === "missing" && !isRecorded) this.#uncompared.push(name);
      if (typeof change === "string") continue;
      const now = await this.options.fingerprintFile(change.now);
      const was = await this.options.fingerprintFile(change.was).catch(() => undefined);
      // If the notebook has a fingerprint, that decides. The file on disk may be from another run, such as one with
      // other parameters.
      const comparison = isRecorded ? new Comparison(this.options.tolerance) : this.#comparison;
      const difference = was
        ? compareFingerprints(savedSubject(name), was, now, comparison)
        : `${savedSubject(name)} differs from the one that is there, which cannot be loaded`;
      if (difference && !isRecorded) return difference;
      if (difference) this.#replaced.push(name);
    }
    return undefined;
  }

  threwBefore(cell: Cell): boolean {
    return this.#stored.get(cell)?.outputs!.some((output) => output.output_type === "error") ?? false;
  }

  /** The first difference among the cells before `failed`, or among all cells if none failed. */
  async firstDifference(failed: Cell | undefined): Promise<string | undefined> {
    const { notebook } = this;
    const comparison = this.#comparison;
    const lastSavers = new Map(
      notebook.cells.filter(isToRun).flatMap((cell) => Array.from(savesOf(cell).keys(), (name) => [name, cell])),
    );
    for (const [cell, stored] of this.#stored) {
      if (failed && notebook.cells.indexOf(cell) >= notebook.cells.indexOf(failed)) break;
      if (hasTag(cell, "ignore-output")) continue;
      const name = nameOf(notebook, cell);
      const { changedTimings } = comparison;
      // New parameters take the place of a cell, which is then not run.
      const { isTimed = false, logs = [], temporary = [] } = this.#observations.get(cell) ?? {};
      Object.assign(comparison, { isPartial: false, ignoresTimings: isTimed, code: codeOf(cell), logs, temporary });
      // A run that stopped early may not have come to a file's last save.
      const saved = failed ? [] : [...savesOf(cell).keys()].filter((file) => lastSavers.get(file) === cell);
      const difference =
        orDamaged(name, () => compareCells(stored, cell, comparison)) ?? (await this.#compareFiles(stored, saved));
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
      const isComplete = this.#isProvenanceComplete;
      if (isWholeRun) return compareProvenance(was, now, isComplete, isComplete && this.#format > 1);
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
        ...(this.#differs ? [this.#format > 1 ? UNRECORDED : UNRECORDED_AT_FIRST] : []),
      ];
    return ["The provenance has changed:", ...changes.map((line) => `  ${line.replace(/\p{Cc}/gu, " ")}`)];
  }

  /** The report for a run with no differences: how closely it matched, and what was not compared. */
  verdict(): string[] {
    const { largestChange, changedTimings, tolerance } = this.#comparison;
    const list = (cells: Cell[]): string => cells.map((cell) => nameOf(this.notebook, cell)).join(", ");
    const ignored = [...this.#stored.keys()].filter((cell) => hasTag(cell, "ignore-output"));
    const count = this.#stored.size - ignored.length;
    const saved = new Set(this.notebook.cells.flatMap((cell) => [...savesOf(cell).keys()]));
    const unsaved = [...new Set(this.#storedSaves)].filter((name) => !saved.has(name));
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
      unsaved.length > 0 && `Saved by the stored run, but not by this one: ${listFiles(unsaved)}.`,
      this.#uncompared.length > 0 &&
        `Saved, but not compared, since there is no such file or fingerprint: ${listFiles(this.#uncompared)}.`,
      this.#replaced.length > 0 &&
        `Saved as in the stored run, but the file has since been replaced, and is left so: ${listFiles(this.#replaced)}.`,
    ].filter((line) => line !== false);
  }
}
