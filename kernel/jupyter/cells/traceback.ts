import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { inspect, types } from "node:util";
import { distUrl } from "../../base/installation/package-root.js";
import { explainGuards } from "./guards.js";
import type { Place, Scripts, Source } from "./scripts.js";
import { MARK } from "./variables.js";

const STACK_DEPTH = 60;
const SHOWN_FRAMES = 20;
const SHOWN_COLUMNS = 160;
const NESTED_ERRORS = 5;

export interface ErrorReport {
  ename: string;
  evalue: string;
  traceback: string[];
}

interface Frame {
  /** As in a stack: `f (In [2]:1:5)`. */
  label: string;
  place?: Place;
  /** Where to read a local JavaScript file's line. */
  file?: { path: string; line: number; column: number };
}

export const red = (text: string): string => `\x1b[31m${text}\x1b[39m`;
const green = (text: string): string => `\x1b[32m${text}\x1b[39m`;

/** Gives every error's stack the user's own positions, and draws errors for a notebook. */
export class Tracebacks {
  readonly #scripts: Scripts;
  readonly #frames = new WeakMap<object, Frame[]>();

  constructor(scripts: Scripts) {
    this.#scripts = scripts;
    Error.stackTraceLimit = STACK_DEPTH;
    Error.prepareStackTrace = (error, sites) => this.#record(error, this.#framesOf(sites));
  }

  /** Gives an error the stack that it would have had at `sites`. */
  restack<Thrown extends Error>(error: Thrown, sites: NodeJS.CallSite[]): Thrown {
    void error.stack;
    return Object.assign(error, { stack: this.#record(error, this.#framesOf(sites)) });
  }

  /** Makes an error point at one place, or at none. */
  pin<Thrown extends Error>(error: Thrown, place?: Place): Thrown {
    void error.stack;
    return Object.assign(error, { stack: this.#record(error, place ? [{ label: labelOf(place), place }] : []) });
  }

  /** Adds the frames of `caller` to an error whose own stack does not reach a cell, as one from the module loader. */
  extend(thrown: unknown, caller: Error): unknown {
    if (!isError(thrown) || !Object.isExtensible(thrown)) return thrown;
    void [thrown.stack, caller.stack];
    const own = this.#frames.get(thrown) ?? [];
    if (own.some(({ place }) => place?.source.name.startsWith("In ["))) return thrown;
    return Object.assign(thrown, { stack: this.#record(thrown, [...own, ...(this.#frames.get(caller) ?? [])]) });
  }

  report(thrown: unknown): ErrorReport {
    try {
      const [ename, evalue] = summarise(thrown);
      return { ename, evalue, traceback: this.#draw(thrown, NESTED_ERRORS) };
    } catch {
      const evalue = "A value was thrown, and describing it threw as well";
      return { ename: "Error", evalue, traceback: [evalue] };
    }
  }

  #record(error: Error, frames: Frame[]): string {
    this.#frames.set(error, frames);
    return [Error.prototype.toString.call(error), ...frames.map(({ label }) => `    at ${label}`)].join("\n");
  }

  #framesOf(all: NodeJS.CallSite[]): Frame[] {
    // Drops the frames of the spies on Node's functions, so that the user's code shows as the caller.
    const sites = all.filter((site) => site.getFileName() !== `${distUrl}base/provenance/spy.js`);
    const frames = sites.map((site) => this.#frameOf(site));
    // Frames of Node and V8 are kept only if the user's code called them.
    while (frames.length > 0 && (!frames.at(-1) || isRuntimeFrame(sites[frames.length - 1]))) frames.pop();
    // Those that the kernel or the library called are dropped too.
    let calledByUs = false;
    for (let i = frames.length - 1; i >= 0; i--) {
      if (!isRuntimeFrame(sites[i])) calledByUs = !frames[i];
      else if (calledByUs) frames[i] = undefined;
    }
    return frames.filter((frame) => frame !== undefined);
  }

  #frameOf(site: NodeJS.CallSite): Frame | undefined {
    const url = site.getFileName() ?? "";
    if (url.startsWith(distUrl) || url.startsWith("node:internal/")) return undefined;
    const position = { line: site.getLineNumber()! - 1, column: site.getColumnNumber()! - 1 };
    // V8 would name the generated script that called `eval`.
    if (site.isEval())
      return { label: `${site.getFunctionName() ?? "eval"} (<eval>:${position.line + 1}:${position.column + 1})` };
    if (!this.#scripts.sourceOf(url)) {
      const path = url.startsWith("file:") ? fileURLToPath(url) : url;
      const isLocal = path.startsWith("/") && !path.includes("/node_modules/");
      return { label: String(site), file: isLocal ? { path, ...position } : undefined };
    }
    const place = this.#scripts.locate(url, position);
    if (!place) return undefined;
    const name = site.getFunctionName();
    if (!name || name.includes(MARK)) return { label: labelOf(place), place };
    return { label: `${site.isConstructor() ? "new " : ""}${name} (${labelOf(place)})`, place };
  }

  #draw(thrown: unknown, depth: number): string[] {
    const [name, message] = summarise(thrown);
    const lines = [message ? `${red(name)}: ${message}` : red(name)];
    if (!isError(thrown)) return lines;

    const stack = String(thrown.stack);
    // An error from a worker, or made while a package had the stack hook, has only its text.
    const frames =
      this.#frames.get(thrown) ??
      [...stack.matchAll(/^ +at (?!.*node:internal)(.*)/gm)].map(([, label]) => ({ label }));
    lines.push(...drawFrames(frames));

    const { cause, errors, error, suppressed } = thrown as Error & Record<string, unknown>;
    const nested = name === "SuppressedError" ? [error, suppressed] : Array.isArray(errors) ? errors : [];
    for (const inner of depth > 0 ? [...nested.slice(0, NESTED_ERRORS), ...(cause === undefined ? [] : [cause])] : []) {
      const [first, ...rest] = this.#draw(inner, inner === cause ? depth - 1 : Math.min(depth - 1, 1));
      lines.push(`Caused by ${first}`, ...rest);
    }
    return lines;
  }
}

function isRuntimeFrame(site: NodeJS.CallSite): boolean {
  return (site.getFileName() ?? "node:").startsWith("node:") && !site.isEval();
}

function isError(value: unknown): value is Error {
  return types.isNativeError(value) || value instanceof Error;
}

function summarise(thrown: unknown): [name: string, message: string] {
  if (!isError(thrown)) return ["Uncaught", typeof thrown === "string" ? thrown : inspect(thrown)];
  const name = thrown.name === "Error" ? thrown.constructor?.name || "Error" : String(thrown.name);
  return [name, explainGuards(String(thrown.message)).replaceAll(MARK, "")];
}

function labelOf({ source, line, column }: Place): string {
  return `${source.name}:${line + 1}:${column + 1}`;
}

function drawFrames(frames: Frame[]): string[] {
  const lines: string[] = [];
  for (let i = 0, shown = 0; i < frames.length; shown++) {
    if (shown === SHOWN_FRAMES) return [...lines, `  … ${frames.length - i} more`];
    const { label, place, file } = frames[i];
    const first = i;
    while (frames[i]?.label === label) i++;
    const excerpt = place ? drawExcerpt(place) : file ? drawFileExcerpt(file) : [];
    lines.push(`  at ${excerpt.length > 0 ? green(label) : label}`, ...excerpt);
    if (i - first > 1) lines.push(`  … the same, ${i - first - 1} more`);
  }
  return lines;
}

function drawFileExcerpt({ path, line, column }: NonNullable<Frame["file"]>): string[] {
  let source: Source;
  try {
    source = { name: path, text: readFileSync(path, "utf8") };
  } catch {
    return [];
  }
  return drawExcerpt({ source, line, column });
}

/** The line, and a caret under the place. */
export function drawExcerpt({ source, line, column }: Place): string[] {
  const skipped = column < SHOWN_COLUMNS ? 0 : column - SHOWN_COLUMNS / 2;
  const text = (source.text.split("\n")[line] ?? "").slice(skipped, skipped + SHOWN_COLUMNS).trimEnd();
  const number = String(line + 1).padStart(6);
  const lead = text.slice(0, column - skipped).replace(/[^\t]/gu, " ");
  return [`${number} | ${text}`, `${" ".repeat(number.length)} | ${lead}${red("^")}`];
}
