// Completion, inspection and type warnings: joins what the type checker knows to what the running program knows.
import { fileURLToPath } from "node:url";
import type { CheckedCell } from "./cells/evaluator.js";
import type { LiveCompletions, LiveDescription } from "./cells/live-values.js";
import { TypeService } from "./cells/types/type-service.js";
import { LIBRARY_TYPES, LIBRARY_URL, LIBRARY_VALUES } from "./library-names.js";
import type { Json } from "../base/json.js";
import type { Origin } from "./protocol/link.js";
import type { MainThread } from "./protocol/main-thread.js";
import type { Completions } from "./protocol/requests.js";

const FUNCTION_MEMBERS = new Set([...Object.getOwnPropertyNames(Function.prototype), "prototype"]);

export class Assistance {
  readonly #main: MainThread;
  readonly #types: TypeService;

  constructor(main: MainThread, folder: string, log: (line: string) => void) {
    const library = fileURLToPath(LIBRARY_URL);
    const globals = fileURLToPath(new URL("./globals.js", import.meta.url));
    const preloaded = { [library]: [...LIBRARY_VALUES, ...LIBRARY_TYPES], [globals]: ["display", "prompt", "comms"] };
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
    const matches = [...typed, ...live].filter(({ text }) => !seen.has(text) && seen.add(text));
    // `tensor` and `display` are functions, and their own members are the ones that matter.
    const own = matches.filter(({ text }) => !FUNCTION_MEMBERS.has(text));
    const isFunction = seen.has("apply") && seen.has("bind");
    return { start, end: cursor, matches: isFunction && own.length > 0 ? own : matches };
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

  close(): void {
    this.#types.close();
  }
}
