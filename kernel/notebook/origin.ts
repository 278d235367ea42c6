// A result that is saved in another folder names the notebook that it came from, beside which its data lies.

import { existsSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import type { Notebook } from "./notebook.js";
import { noteOf, setNote } from "./notes.js";

export function noteOrigin(notebook: Notebook, origin: string, savedAt: string): void {
  const isElsewhere = resolve(dirname(origin)) !== resolve(dirname(savedAt));
  setNote(notebook, "origin", isElsewhere ? relative(dirname(savedAt), origin) : undefined);
}

/** The notebook that a result came from, or `path` itself if that notebook cannot be found. */
export function originOf(notebook: Notebook, path: string): string {
  const note = noteOf(notebook, "origin");
  const origin = typeof note === "string" ? resolve(dirname(path), note) : path;
  return origin.endsWith(".ipynb") && existsSync(origin) ? origin : path;
}
