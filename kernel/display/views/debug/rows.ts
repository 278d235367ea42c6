// What is shown beside each line of a recorded shader: a row for each thing that the line sets.
import { placeOf } from "../../../device/debug/places.js";
import type { NotANumber, Recording, Stored } from "../../../device/debug/recording.js";
import { formatValue } from "../../../device/debug/summary.js";
import { type Scalar, partsOf, scalarsOf } from "../../../device/debug/values.js";
import type { Visit } from "../../../device/debug/visits.js";
import type { Probe, Site } from "../../../msl/debug/outline.js";
import type { SourceFile } from "../../../msl/token.js";

/** In the place of a thread that did not run the statement, and of one that faulted there. */
export const [IDLE, FAULTED] = [Symbol("idle"), Symbol("faulted")];

export type Cell = Scalar | symbol;

export interface Row {
  /** A `passage` only says which threads came by. The cells of `memory` are elements, and all others threads. */
  readonly kind: "value" | "condition" | "passage" | "memory";
  readonly name: string;
  /** Some of the times that it ran, among them the first and the last. `number` counts from 0. */
  readonly rounds: readonly { readonly number: number; readonly cells: readonly Cell[] }[];
  readonly roundCount: number;
  /** For an array of arrays in memory, the length of the inner ones. */
  readonly width?: number;
  /** A vector or a struct that is the same in every thread is a passage with this value. */
  readonly text?: string;
}

export interface ListedLine {
  readonly rows: Row[];
  /** The components and elements that have no row. */
  omitted: number;
}

/** By file, and then by line. Only lines that ran are here. */
export type Listing = Map<SourceFile, Map<number, ListedLine>>;

/** The runs of one line that set one name. */
interface Series {
  readonly kind: Row["kind"];
  readonly name: string;
  readonly runs: { readonly visit: Visit; readonly probe?: Probe }[];
}

const [MOST_PARTS, MOST_ROUNDS, FIRST_ROUNDS] = [6, 32, 8];

/** What a statement assigned, and what changed under it, as through a reference that a helper was given. */
function probesOf({ site: { sets }, changed }: Visit): Probe[] {
  const others = changed.filter(({ name }) => !sets.some(({ root }) => root === name));
  return [...new Set([...sets, ...others])].filter((probe) => probe.kind !== "threadgroup");
}

function seriesByLine({ visits }: Recording): Map<SourceFile, Map<number, Map<string, Series>>> {
  const files = new Map<SourceFile, Map<number, Map<string, Series>>>();
  for (const visit of visits.ended) {
    const { site } = visit;
    const add = (kind: Row["kind"], name: string, probe?: Probe): void => {
      const token = (site.kind === "entry" && probe?.token) || site.token;
      const { line } = placeOf(token);
      const lines = files.get(token.file) ?? files.set(token.file, new Map()).get(token.file)!;
      const all = lines.get(line) ?? lines.set(line, new Map()).get(line)!;
      const key = `${kind} ${name} ${probe ? "" : site.id}`;
      (all.get(key) ?? all.set(key, { kind, name, runs: [] }).get(key)!).runs.push({ visit, probe });
    };
    for (const probe of probesOf(visit)) add("value", probe.name, probe);
    if (site.kind === "condition") add("condition", "");
    else if (site.kind !== "entry") add("passage", "");
    if (site.kind === "barrier") add("memory", "");
  }
  return files;
}

/** The first few, then some spread over the rest, and the first in which something new happens. */
function sample(recording: Recording, { kind, runs }: Series, nan: NotANumber | undefined): number[] {
  if (runs.length <= MOST_ROUNDS) return [...runs.keys()];
  const stride = (runs.length - FIRST_ROUNDS) / (MOST_ROUNDS - FIRST_ROUNDS);
  const spread = Array.from({ length: MOST_ROUNDS }, (_, i) =>
    i < FIRST_ROUNDS ? i : FIRST_ROUNDS - 1 + Math.round((i - FIRST_ROUNDS + 1) * stride),
  );
  const events: ((visit: Visit) => boolean)[] = [
    (visit) => visit === nan?.visit,
    ({ faulted }) => faulted.length > 0,
    ({ lanes }) => lanes.length !== runs[0].visit.lanes.length,
    (visit) =>
      kind === "condition" && visit.lanes.some((_, k) => recording.outcome(visit, k) !== recording.outcome(visit, 0)),
  ];
  const wanted = events.map((happens) => runs.findIndex(({ visit }) => happens(visit))).filter((number) => number >= 0);
  return [...new Set([...spread, ...wanted])].sort((a, b) => a - b);
}

function cellsOf({ threads }: Recording, { lanes, ends }: Visit, read: (k: number) => Cell): Cell[] {
  const cells: Cell[] = threads.map(() => IDLE);
  lanes.forEach((lane, k) => (cells[lane] = ends[k] < 0 ? FAULTED : read(k)));
  return cells;
}

const cellsIn = ({ rounds }: Row): Cell[] => rounds.flatMap(({ cells }) => cells);

function memoryRows(recording: Recording, { runs }: Series, numbers: readonly number[]): Row[] {
  const snapshots = numbers.map((number) => new Map(recording.memoryAt(runs[number].visit)));
  return [...snapshots.at(-1)!].map(([name, { type }]) => {
    const read = (stored: Stored | undefined): Cell[] =>
      scalarsOf(type).map((part) => stored && recording.scalar(stored, part));
    const rounds = numbers.map((number, i) => ({ number, cells: read(snapshots[i].get(name)) }));
    const inner = type.kind === "a" && type.element?.kind === "a" ? partsOf(type)[0]?.type : undefined;
    // A few threads often use only the start of an array that has room for many.
    const used = Math.max(
      recording.threads.length,
      ...rounds.map(({ cells }) => cells.findLastIndex((cell) => cell !== undefined) + 1),
    );
    for (const { cells } of inner ? [] : rounds) cells.splice(used);
    return { kind: "memory", name, rounds, roundCount: runs.length, width: inner && scalarsOf(inner).length };
  });
}

/** A row for each scalar in it, but of a variable that was there before, only for those that changed. */
function valueRows(
  recording: Recording,
  { name, runs }: Series,
  numbers: readonly number[],
  nan?: NotANumber,
): [Row[], number] {
  const rounds = numbers.map((number) => {
    const { visit, probe } = runs[number];
    const values = visit.lanes.map((_, k) => recording.find(visit, k, probe!, "after"));
    const type = values.find((stored) => stored)?.type;
    return {
      number,
      visit,
      probe: probe!,
      values,
      parts: new Map((type ? scalarsOf(type) : []).map((part) => [part.path, part])),
    };
  });
  const paths = [...new Set(rounds.flatMap(({ parts }) => [...parts.keys()]))];
  const changes = (path: string): boolean =>
    rounds.some(({ visit, probe, values, parts }) =>
      values.some((after, k) => {
        const [part, before] = [parts.get(path), recording.find(visit, k, probe, "before")];
        if (!part || !after) return false;
        return before?.type !== after.type || !Object.is(recording.scalar(before, part), recording.scalar(after, part));
      }),
    );
  const isWhole = paths.length <= 4 && rounds.every(({ visit, probe }) => visit.site.sets.includes(probe));
  const changed = isWhole ? paths : paths.filter(changes);
  const isNaN = (path: string): boolean => path === nan?.path && rounds.some(({ probe }) => probe === nan.probe);
  const shown = changed.filter((path, i) => i < (changed.length > MOST_PARTS ? 4 : MOST_PARTS) || isNaN(path));
  const rows = shown.map((path): Row => {
    const read = ({ visit, values, parts }: (typeof rounds)[number]): Cell[] =>
      cellsOf(recording, visit, (k) =>
        values[k] && parts.has(path) ? recording.scalar(values[k], parts.get(path)!) : IDLE,
      );
    const all = rounds.map((round) => ({ number: round.number, cells: read(round) }));
    return { kind: "value", name: name + path, rounds: all, roundCount: runs.length };
  });
  const isShared = (row: Row): boolean => {
    const [first, ...others] = cellsIn(row).filter((cell) => cell !== IDLE);
    return first !== undefined && first !== FAULTED && others.length > 0 && others.every((cell) => cell === first);
  };
  if (runs.length > 1 || paths.length < 2 || !isWhole || !rows.every(isShared))
    return [rows, changed.length - shown.length];
  const [{ visit, values }] = rounds;
  const only = { number: 0, cells: cellsOf(recording, visit, () => true) };
  return [
    [{ kind: "passage", name, rounds: [only], roundCount: 1, text: formatValue(recording.value(values[0]), 4) }],
    0,
  ];
}

/** A pointer that a function is given whole, and a variable that is declared with no value, say nothing. */
function isTelling(row: Row, { runs: [{ visit }] }: Series): boolean {
  const cells = cellsIn(row).filter((cell) => cell !== IDLE);
  const { kind, isBare } = visit.site;
  if (kind === "entry" && cells.every((cell) => typeof cell === "string" && cell === cells[0])) return false;
  return !(isBare || kind === "entry") || cells.some((cell) => cell !== undefined);
}

/** The threads that ran a statement, or which way they went. */
function flowRow(recording: Recording, { kind, name, runs }: Series, numbers: readonly number[]): Row {
  const rounds = numbers.map((number) => {
    const { visit } = runs[number];
    return { number, cells: cellsOf(recording, visit, (k) => kind === "passage" || recording.outcome(visit, k)) };
  });
  return { kind, name, rounds, roundCount: runs.length };
}

function listLine(recording: Recording, all: readonly Series[], nan: NotANumber | undefined): ListedLine {
  const line: ListedLine = { rows: [], omitted: 0 };
  // A statement's values come before its passage, and mostly say who came by.
  const shown = new Set<Site>();
  for (const series of all) {
    const { kind, runs } = series;
    const { site } = runs[0].visit;
    const numbers = sample(recording, series, nan);
    if (kind === "memory") line.rows.push(...memoryRows(recording, series, numbers));
    else if (kind === "value") {
      const [rows, omitted] = valueRows(recording, series, numbers, nan);
      const telling = rows.filter((row) => isTelling(row, series));
      if (telling.length === 0) continue;
      line.rows.push(...telling);
      line.omitted += omitted;
      for (const { visit } of runs) shown.add(visit.site);
    } else {
      const row = flowRow(recording, series, numbers);
      const isDull = site.kind === "barrier" ? !cellsIn(row).includes(IDLE) : site.isBare || shown.has(site);
      if (kind === "condition" || !isDull) line.rows.push(row);
    }
  }
  return line;
}

export function listingOf(recording: Recording, nan: NotANumber | undefined): Listing {
  return new Map(
    Array.from(seriesByLine(recording), ([file, lines]) => [
      file,
      new Map(Array.from(lines, ([number, all]) => [number, listLine(recording, [...all.values()], nan)])),
    ]),
  );
}
