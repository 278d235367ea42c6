// The line that a cell shows once it has waited a second for shaders.
import { randomUUID } from "node:crypto";
import { COMPILES_DISPLAY, type CompileNews } from "../base/compile-listener.js";
import type { Json } from "../base/json.js";
import { escape, FAINT, FONT, tag } from "../display/core/html.js";
import { INCIDENTAL } from "../notebook/fingerprint/metadata.js";

const PATIENCE_MS = 1000;

export class CompileLine {
  #id: string | undefined;
  #shown: string | undefined;
  #compiled = 0;
  #waitedMs = 0;

  constructor(private readonly publish: (type: string, content: Json) => void) {}

  hear({ remaining, compiled, waitedMs }: CompileNews): void {
    const done = (this.#compiled += compiled);
    if ((this.#waitedMs += waitedMs) < PATIENCE_MS) return;
    if (remaining > 0) this.#show(`Compiling shaders: ${done} of ${done + remaining}`);
    else this.settle();
  }

  /** Nothing more is waited for. */
  settle(): void {
    const done = this.#compiled;
    if (this.#shown)
      this.#show(done === 0 ? "No shader was compiled" : `Compiled ${done} shader${done > 1 ? "s" : ""}`);
  }

  #show(text: string): void {
    if (text === this.#shown) return;
    const data = { "text/html": tag("div", `${FONT};${FAINT}`, escape(text)), "text/plain": text };
    const type = this.#shown ? "update_display_data" : "display_data";
    const transient = { display_id: (this.#id ??= COMPILES_DISPLAY + randomUUID()) };
    this.publish(type, { data, metadata: INCIDENTAL, transient });
    this.#shown = text;
  }
}
