// Completion, inspection and type warnings: joins what the type checker knows to what the running program knows.
import { fileURLToPath } from "node:url";
import type { CheckedCell } from "./cells/evaluator.js";
import type { LiveCompletions, LiveDescription } from "./cells/live-values.js";
import { SHADER_CELL } from "./cells/shader-cell.js";
import { TypeService } from "./cells/types/type-service.js";
import { LIBRARY_TYPES, LIBRARY_URL, LIBRARY_VALUES } from "./library-names.js";
import type { Json } from "../base/json.js";
import type { Origin } from "./protocol/link.js";
import type { MainThread } from "./protocol/main-thread.js";
import type { Completions } from "./protocol/requests.js";

const FUNCTION_MEMBERS = new Set([...Object.getOwnPropertyNames(Function.prototype), "prototype"]);
const SHADER_NAME = /^\w+(::\w+)*$/;
const MOST_SHADERS = 100;

const LIBRARY = fileURLToPath(LIBRARY_URL);
const GLOBALS = fileURLToPath(new URL("./globals.js", import.meta.url));

/** Where the types are of what cells have without importing. */
export const DECLARATIONS = {
  aliases: { metalbook: LIBRARY.replace(/\.js$/, ".d.ts") },
  preloaded: { [LIBRARY]: [...LIBRARY_VALUES, ...LIBRARY_TYPES], [GLOBALS]: ["display", "prompt", "comms"] },
};

const shaderAssistance = (): Promise<typeof import("./shader-assistance.js")> => import("./shader-assistance.js");

function page(documentation: string | undefined, value?: string): Json | undefined {
  if (!documentation && !value) return undefined;
  // A fence longer than any in the value keeps the value from being read as Markdown.
  const fence = "`".repeat((value?.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), 3));
  const join = (...parts: (string | undefined)[]): string =>
    parts
      .filter(Boolean)
      .map((part) => part!.trim())
      .join("\n\n");
  return {
    "text/plain": join(documentation?.replace(/^```.*\n?/gm, ""), value && `Value: ${value}`),
    "text/markdown": join(documentation, value && `Value:\n${fence}javascript\n${value}\n${fence}`),
  };
}

export class Assistance {
  readonly #main: MainThread;
  readonly #types: TypeService;
  /** The sources of the `%%metal` cells that have compiled, the latest first. */
  #shaders: string[] = [];

  constructor(main: MainThread, folder: string, log: (line: string) => void) {
    this.#main = main;
    this.#types = new TypeService({ folder, ...DECLARATIONS, log });
  }

  check(cell: CheckedCell, warn: (text: string) => void): void {
    if (cell.shader) this.#shaders = [...new Set([cell.shader, ...this.#shaders])].slice(0, MOST_SHADERS);
    this.#types.add(cell, warn);
  }

  async complete(code: string, cursor: number, origin: Origin): Promise<Completions> {
    if (cursor > (SHADER_CELL.exec(code)?.[0].length ?? Infinity))
      return (await shaderAssistance()).completeInShader(code, cursor);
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
    if (SHADER_CELL.test(code)) return page((await shaderAssistance()).inspectInShader(code, cursor));
    const inShaders = SHADER_NAME.test(code)
      ? (await shaderAssistance()).inspectShaderName(code, this.#shaders)
      : undefined;
    if (inShaders && code.includes("::")) return page(inShaders.documentation);
    const { value, script } = await this.#main.call<LiveDescription>("describe", { code, cursor, detailed }, origin);
    // A variable hides Metal's name, unless it holds the kernel that a cell declared under it.
    const isKernel = inShaders?.isOwn && value?.startsWith(`kernel ${code}(`);
    if (inShaders?.documentation && (value === undefined || isKernel)) return page(inShaders.documentation);
    const documentation = script === undefined ? undefined : await this.#types.describe(script, cursor);
    // The value of a function, a class or a namespace would only repeat its page.
    const isRepeated =
      /^\[(Async)?(Function|class)\b/.test(value ?? "") || (!detailed && /\n\nMembers: .*$/.test(documentation ?? ""));
    return page(documentation, documentation && isRepeated ? undefined : value);
  }

  close(): void {
    this.#types.close();
  }
}
