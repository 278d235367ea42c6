// Completion, inspection and type warnings: joins what the type checker knows to what the running program knows.
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { CheckedCell } from "./cells/evaluator.js";
import type { LiveCompletions, LiveDescription } from "./cells/live-values.js";
import { TypeService } from "./cells/types/type-service.js";
import { LIBRARY_GLOBALS, LIBRARY_URL } from "./library.js";
import type { Json, Origin } from "./protocol/link.js";
import type { MainThread } from "./protocol/main-thread.js";
import type { Completions } from "./protocol/requests.js";

export class Assistance {
  readonly #main: MainThread;
  readonly #types: TypeService;

  constructor(main: MainThread, folder: string, log: (line: string) => void) {
    const library = fileURLToPath(LIBRARY_URL);
    const globals = fileURLToPath(new URL("./globals.js", import.meta.url));
    const preloaded = { [library]: [...LIBRARY_GLOBALS, ...libraryTypes()], [globals]: ["display", "prompt", "comms"] };
    this.#main = main;
    this.#types = new TypeService({ folder, aliases: { metalbook: library }, preloaded, log });
  }

  check(cell: CheckedCell, warn: (text: string) => void): void {
    this.#types.add(cell, warn);
  }

  async complete(code: string, cursor: number, origin: Origin): Promise<Completions> {
    const { start, candidates, script } = await this.#main.call<LiveCompletions>("complete", { code, cursor }, origin);
    const typed = script === undefined ? [] : await this.#types.complete(script, start, cursor);
    // Where only an object's keys make sense, variables are noise.
    const wantsKey = typed.length > 0 && typed.every(({ type }) => type === "property");
    const live = candidates.filter(({ type }) => !wantsKey || type !== "variable");
    const seen = new Set<string>();
    return { start, end: cursor, matches: [...typed, ...live].filter(({ text }) => !seen.has(text) && seen.add(text)) };
  }

  async inspect(code: string, cursor: number, detailed: boolean, origin: Origin): Promise<Json | undefined> {
    const { value, script } = await this.#main.call<LiveDescription>("describe", { code, cursor, detailed }, origin);
    const documentation = script === undefined ? undefined : await this.#types.describe(script, cursor);
    const shown = documentation && /^\[(Async)?(Function|class)\b/.test(value ?? "") ? undefined : value;
    if (!documentation && !shown) return undefined;
    // A fence longer than any in the value keeps the value from being read as Markdown.
    const fence = "`".repeat((shown?.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), 3));
    const join = (...parts: (string | undefined)[]): string =>
      parts
        .filter(Boolean)
        .map((part) => part!.trim())
        .join("\n\n");
    return {
      "text/plain": join(documentation?.replace(/^```.*\n?/gm, ""), shown && `Value: ${shown}`),
      "text/markdown": join(documentation, shown && `Value:\n${fence}javascript\n${shown}\n${fence}`),
    };
  }

  stop(): void {
    this.#types.stop();
  }
}

/** The library's exported types, such as `Tensor`, so that a cell can annotate with them unimported. */
function libraryTypes(): string[] {
  const path = new URL("./index.d.ts", LIBRARY_URL);
  const lists = existsSync(path) ? readFileSync(path, "utf8").match(/^export (type )?\{[^}]*\}/gm) : [];
  const names = (lists ?? []).flatMap((list) => list.match(/\b[A-Z]\w*(?=\s*[,}])/g) ?? []);
  return names.filter((name) => !(name in globalThis));
}
