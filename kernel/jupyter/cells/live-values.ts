// Completions and descriptions from the running program's values. It never calls a user's function, getter or proxy.
import { inspect, types } from "node:util";
import { originalOf } from "../../base/strict.js";
import { findExcessDepth } from "./depth.js";
import { withoutGuards } from "./guards.js";
import { MAGICS } from "./magics.js";
import { typescriptOf } from "./steps.js";
import { MARK, type Variables } from "./variables.js";

export interface Candidate {
  text: string;
  type: string;
  signature?: string;
}

export interface LiveCompletions {
  /** Where the word at the cursor starts. */
  start: number;
  candidates: Candidate[];
  /** The cell's TypeScript, if the cursor is in it. */
  script?: string;
}

export interface LiveDescription {
  /** The value of the name at the cursor, as text. */
  value?: string;
  script?: string;
}

const NAME = /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u;
const WORD_CHARACTER = /[\p{ID_Continue}$]/u;
const PATH =
  /(?<![\p{ID_Continue}$.)\]])[\p{ID_Start}$_][\p{ID_Continue}$]*(!?\??\.[\p{ID_Continue}$]+|\[(\d+|"[^"]*"|'[^']*')\])*$/u;
const LOOK_BACK = 500;

export class LiveValues {
  readonly #variables: Variables;

  constructor(variables: Variables) {
    this.#variables = variables;
  }

  complete(code: string, cursor: number): LiveCompletions {
    const line = code.slice(code.lastIndexOf("\n", cursor - 1) + 1, cursor);
    const magic = /^\s*(%%?\w*)$/.exec(line)?.[1];
    const start = magic ? cursor - magic.length : wordStart(code, cursor);
    const matching = (candidates: Candidate[]): Candidate[] =>
      candidates
        .filter(({ text }) => text.startsWith(code.slice(start, cursor)) && !text.includes(MARK))
        .sort((a, b) => a.text.localeCompare(b.text));
    const named = (names: Iterable<string>, type: string): Candidate[] => [...names].map((text) => ({ text, type }));

    if (magic) return { start, candidates: matching(named(MAGICS.keys(), "magic")) };
    const script = this.#scriptOf(code);
    if (script === undefined) return { start, candidates: [] };
    if (script.slice(cursor - line.length, cursor).trim() === "" && line.trim() !== "")
      return { start, candidates: [] };

    const before = script.slice(Math.max(start - LOOK_BACK, 0), start);
    const access = /(?<!\.\.)!?\??\.$/.exec(before);
    if (access) {
      const owner = this.#valueOf(before.slice(0, access.index));
      return { start, script, candidates: matching(owner ? propertiesOf(originalOf(owner[0])) : []) };
    }
    const isInText = /["'`]|\/\//.test(line.replace(/(["'`])(\\.|(?!\1).)*\1/g, ""));
    const globals = [...this.#variables.names, ...Object.getOwnPropertyNames(globalThis)];
    return { start, script, candidates: isInText ? [] : matching(named(globals, "variable")) };
  }

  describe(code: string, cursor: number, detailed: boolean): LiveDescription {
    const script = this.#scriptOf(code);
    if (script === undefined) return {};
    let end = cursor;
    while (WORD_CHARACTER.test(script[end] ?? "")) end++;
    const found = this.#valueOf(script.slice(Math.max(end - LOOK_BACK, 0), end));
    if (!found) return { script };
    const value = originalOf(found[0]);
    if (typeof value === "function" && detailed)
      return { script, value: withoutGuards(Function.prototype.toString.call(value)).replaceAll(MARK, "") };
    const limits = detailed ? {} : { depth: 0, maxArrayLength: 20, maxStringLength: 400 };
    return { script, value: inspect(value, { ...limits, showProxy: true }) };
  }

  /** Undefined for code that is too deep to run, over which the language server could spend minutes. */
  #scriptOf(code: string): string | undefined {
    const script = typescriptOf(code, (name) => this.#variables.isDefined(name));
    return findExcessDepth(script) === undefined ? script : undefined;
  }

  /** The value of the path, such as `a.b[0]`, that `text` ends with. */
  #valueOf(text: string): [unknown] | undefined {
    const path = PATH.exec(text)?.[0] ?? "";
    const [root, ...keys] = [...path.matchAll(/"([^"]*)"|'([^']*)'|[\p{ID_Continue}$]+/gu)].map(
      (key) => key[1] ?? key[2] ?? key[0],
    );
    if (!root || !this.#variables.isDefined(root)) return undefined;
    let value: unknown;
    try {
      value = this.#variables.get(root);
    } catch {
      return undefined;
    }
    for (const key of keys) {
      const descriptor = chainOf(value)
        .map((link) => Object.getOwnPropertyDescriptor(link, key))
        .find(Boolean);
      if (!descriptor || !("value" in descriptor)) return undefined;
      value = descriptor.value;
    }
    return [value];
  }
}

function wordStart(code: string, cursor: number): number {
  return cursor - /[\p{ID_Continue}$]*$/u.exec(code.slice(Math.max(cursor - LOOK_BACK, 0), cursor))![0].length;
}

/** A value and its prototypes, up to the first proxy. */
function chainOf(value: unknown): object[] {
  const chain: object[] = [];
  for (let link = value === undefined || value === null ? null : Object(value); link && !types.isProxy(link);) {
    chain.push(link);
    link = Object.getPrototypeOf(link);
  }
  return chain;
}

function propertiesOf(value: unknown): Candidate[] {
  // Listing the indices of a large array would take seconds.
  const isIndexed = (link: object): boolean =>
    (Array.isArray(link) || types.isTypedArray(link) || link instanceof String) && link.length > 1000;
  const links = chainOf(value).filter((link) => link !== Object.prototype && !isIndexed(link));
  return links.flatMap((link) =>
    Object.getOwnPropertyNames(link)
      .filter((text) => NAME.test(text) && text !== "constructor")
      .map((text) => ({
        text,
        type: typeof Object.getOwnPropertyDescriptor(link, text)?.value === "function" ? "method" : "property",
      })),
  );
}
