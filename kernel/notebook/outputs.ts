// Gathers a kernel's messages into cells' outputs, as a front end does.

import { COMPILES_DISPLAY } from "../base/compile-listener.js";
import type { Json } from "../base/json.js";
import { CONTROLS, WIDGET_VIEW } from "../base/views.js";
import type { Message } from "./kernel-client.js";
import { type Cell, isRich, joinLines, type Output, type RichOutput, splitLines } from "./notebook.js";

export class Outputs {
  readonly #byDisplayId = new Map<unknown, RichOutput[]>();
  /** Those that are cleared when their next output comes. */
  readonly #stale = new Set<Cell>();

  hear(cell: Cell, { type, content }: Message): void {
    const { data, metadata = {}, transient } = content as { data: Json; metadata?: Json; transient?: Json };
    const id = transient?.display_id;
    // It says only whether the cache was warm.
    if (String(id).startsWith(COMPILES_DISPLAY)) return;
    if (type === "execute_input") {
      cell.execution_count = content.execution_count as number;
    } else if (type === "clear_output") {
      if (content.wait) this.#stale.add(cell);
      else cell.outputs = [];
    } else if (type === "update_display_data") {
      for (const output of this.#byDisplayId.get(id) ?? []) Object.assign(output, { data, metadata });
    } else if (type === "display_data" || type === "execute_result") {
      const count = type === "execute_result" && { execution_count: content.execution_count as number };
      const output: RichOutput = { data, ...count, metadata, output_type: type };
      if (id !== undefined) this.#byDisplayId.set(id, [...(this.#byDisplayId.get(id) ?? []), output]);
      this.add(cell, output);
    } else if (type === "stream") {
      this.add(cell, { name: String(content.name), output_type: type, text: String(content.text) });
    } else if (type === "error") {
      const { ename, evalue, traceback } = content as { ename: string; evalue: string; traceback: string[] };
      this.add(cell, { ename, evalue, output_type: type, traceback });
    }
  }

  add(cell: Cell, output: Output): void {
    if (this.#stale.delete(cell)) cell.outputs = [];
    const last = cell.outputs!.at(-1);
    if (last?.output_type === "stream" && output.output_type === "stream" && last.name === output.name) {
      last.text = joinLines(last.text) + output.text;
    } else {
      cell.outputs!.push(output);
    }
  }
}

/**
 * As Jupyter saves it: text in lines, and types in order. The notebook's own metadata has the provenance, and
 * controls end with their kernel.
 */
export function forSaving(output: Output): Output {
  if (output.output_type === "stream") return { ...output, text: splitLines(joinLines(output.text)) };
  if (!isRich(output)) return output;
  const data = Object.entries(output.data)
    .filter(([type], _, all) => (type !== WIDGET_VIEW && type !== CONTROLS) || all.length === 1)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([type, content]) => [type, /^text\/|^image\/svg/.test(type) ? splitLines(content as string) : content]);
  const { metalbook, ...metadata } = output.metadata;
  const { provenance: _, panel: _panel, place: _place, ...notes } = (metalbook ?? {}) as Json;
  if (Object.keys(notes).some((name) => name !== "format")) metadata.metalbook = notes;
  return { ...output, data: Object.fromEntries(data), metadata };
}
