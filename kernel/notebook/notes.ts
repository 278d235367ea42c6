// What Metalbook keeps under `metalbook` in the metadata of a notebook, a cell or an output.

import type { Json } from "../base/json.js";
import { type Fingerprint, FORMAT, type Saves } from "./fingerprint/format.js";
import type { ProvenanceRecord } from "../base/provenance/provenance.js";
import { isObject } from "./json.js";
import { type Cell, isRich, isToRun, type Notebook, type RichOutput } from "./notebook.js";

interface Owner {
  metadata: Json;
}

const richOutputsOf = (cell: Cell): RichOutput[] => (cell.outputs ?? []).filter(isRich);

export function noteOf({ metadata }: Owner, name: string): unknown {
  return isObject(metadata.metalbook) ? metadata.metalbook[name] : undefined;
}

/** A value of undefined removes the note. */
export function setNote({ metadata }: Owner, name: string, value: unknown): void {
  const notes = { ...(isObject(metadata.metalbook) && metadata.metalbook), [name]: value };
  if (Object.values(notes).some((note) => note !== undefined)) metadata.metalbook = notes;
  else if (isObject(metadata.metalbook)) delete metadata.metalbook;
}

export const formatOf = (owner: Owner): number => (noteOf(owner, "format") ?? 1) as number;

/** Throws if the notes are in a format that this version cannot read. */
export function checkFormats(notebook: Notebook): void {
  for (const owner of [notebook, ...notebook.cells, ...notebook.cells.flatMap(richOutputsOf)]) {
    const format = formatOf(owner);
    if (Number.isInteger(format) && format >= 1 && format <= FORMAT) continue;
    throw new Error(
      `The notebook's stored notes are in format ${JSON.stringify(format)}, and this Metalbook reads formats 1 to ${FORMAT}. ` +
        "Upgrade Metalbook, or run the notebook again without --check.",
    );
  }
}

/**
 * The format of a cell's fingerprints. A notebook may mix formats, if only some cells have been run since an upgrade.
 */
export function formatOfCell(cell: Cell): number | undefined {
  const owner = [...richOutputsOf(cell), cell].find((each) => noteOf(each, "fingerprint") ?? noteOf(each, "printed"));
  return owner && formatOf(owner);
}

function parsed<Note>(owner: Owner | undefined, name: string): Note | undefined {
  const text = owner && noteOf(owner, name);
  return text === undefined ? undefined : (JSON.parse(String(text)) as Note);
}

export const fingerprintOf = (output: RichOutput): Fingerprint | undefined => parsed(output, "fingerprint");

/** `metalbook run` keeps a cell's notes with the cell, and a front end with one of its outputs. */
function holderOf(cell: Cell, name: string): Owner | undefined {
  return [cell, ...richOutputsOf(cell)].findLast((owner) => noteOf(owner, name) !== undefined);
}

export const printedBy = (cell: Cell): Fingerprint | undefined => parsed(holderOf(cell, "printed"), "printed");

export const savesOf = (cell: Cell): Map<string, Fingerprint | null> =>
  new Map(Object.entries(parsed<Saves>(holderOf(cell, "saves"), "saves") ?? {}));

export function setCellNotes(cell: Cell, { format, printed, saves }: Json = {}): void {
  const notes = { format: (printed ?? saves) ? format : undefined, printed, saves };
  for (const [name, note] of Object.entries(notes)) setNote(cell, name, note);
}

/** `metalbook run` leaves no provenance in outputs, so any that is there comes from a later run in a front end. */
export function provenanceOf(notebook: Notebook): ProvenanceRecord | undefined {
  const cells = notebook.cells.filter(isToRun).sort((a, b) => (a.execution_count ?? 0) - (b.execution_count ?? 0));
  const records = cells
    .flatMap(richOutputsOf)
    .flatMap((output) => parsed<ProvenanceRecord>(output, "provenance") ?? []);
  if (records.length === 0) return noteOf(notebook, "provenance") as ProvenanceRecord | undefined;
  // Each output's record may list only the files that its own cell read, so they are merged.
  const versions = records.flatMap(({ files = [] }) =>
    [...new Set(files.map(({ path }) => path))].map(
      (path) => [path, files.filter((file) => file.path === path)] as const,
    ),
  );
  return { ...records.at(-1)!, files: [...new Map(versions).values()].flat() };
}
