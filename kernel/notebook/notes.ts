// What Metalbook keeps under `metalbook` in the metadata of a notebook, a cell or an output.

import type { Json } from "../protocol/link.js";
import type { Fingerprint } from "../provenance/fingerprint.js";
import type { ProvenanceRecord } from "../provenance/provenance.js";
import { isObject } from "./json.js";
import { isRich, isToRun, type Notebook } from "./notebook.js";

interface Owner {
  metadata: Json;
}

export function noteOf({ metadata }: Owner, name: string): unknown {
  return isObject(metadata.metalbook) ? metadata.metalbook[name] : undefined;
}

/** Undefined removes it. */
export function setNote({ metadata }: Owner, name: string, value: unknown): void {
  const notes = { ...(isObject(metadata.metalbook) && metadata.metalbook), [name]: value };
  if (Object.values(notes).some((note) => note !== undefined)) metadata.metalbook = notes;
  else if (isObject(metadata.metalbook)) delete metadata.metalbook;
}

export function fingerprintOf(owner: Owner, name: "fingerprint" | "printed"): Fingerprint | undefined {
  const text = noteOf(owner, name);
  return text === undefined ? undefined : (JSON.parse(String(text)) as Fingerprint);
}

/** `metalbook run` leaves none with the outputs, so any there is from a later run in a front end. */
export function provenanceOf(notebook: Notebook): ProvenanceRecord | undefined {
  const cells = notebook.cells.filter(isToRun).sort((a, b) => (a.execution_count ?? 0) - (b.execution_count ?? 0));
  const outputs = cells.flatMap((cell) => cell.outputs ?? []).filter(isRich);
  const latest = outputs.map((output) => noteOf(output, "provenance")).findLast((note) => note !== undefined);
  return (latest === undefined ? noteOf(notebook, "provenance") : JSON.parse(String(latest))) as ProvenanceRecord;
}
