import { compileFunction } from "node:vm";
import { connectCellVariables } from "../../base/cell-variables.js";
import { createCellRuntime } from "./cell-runtime.js";
import { TOO_DEEP } from "./depth.js";
import { originOf } from "./edits.js";
import type { Jobs } from "./jobs.js";
import { MAGICS, type MagicContext, type Result } from "./magics.js";
import { Modules } from "./modules.js";
import { isObjectLiteral, rewrite, type Rewritten } from "./rewrite.js";
import { type Place, Scripts, type Source } from "./scripts.js";
import { splitSteps, type CellStep } from "./steps.js";
import { strayMetalAdvice } from "./stray-metal.js";
import { indexAt, ParseError, positionAt, transpile } from "./syntax.js";
import { Tracebacks } from "./traceback.js";
import { keep, MARK, Variables } from "./variables.js";

/** What cells need from the rest of the product. */
export interface CellHost {
  /** The notebook's folder. */
  folder: string;
  /** From package names to the URLs that they mean in any folder. */
  aliases: Record<string, string>;
  compileShaders(source: string, origin: { name: string; firstLine: number }): Record<string, unknown>;
  finishQueuedWork(): void;
  /** Called with each piece of code just before it runs, and with the shaders that each `%%metal` cell declares. */
  onCode(cell: CheckedCell): void;
}

/** What the type checker needs to know of code that ran. */
export interface CheckedCell extends Omit<Rewritten, "output" | "deferredKeys" | "isPlain"> {
  /** Undefined for code that only describes shaders. */
  source?: Source;
  /** The TypeScript in the source, in place. */
  code: string;
  isObjectLiteral?: boolean;
  /** The source of a `%%metal` cell. */
  shader?: string;
}

export type Help = Extract<CellStep, { kind: "help" }>;

export class UsageError extends Error {
  override name = "UsageError";
}

export class Evaluator {
  readonly variables = new Variables();
  readonly scripts = new Scripts();
  readonly tracebacks = new Tracebacks(this.scripts);
  readonly modules: Modules;
  /** The `%%metal` cells that compiled, each with the part of it that is the shader. */
  readonly shaderCells: { cell: Source; shader: string }[] = [];
  /** Set while a debugger is attached. Called with each new script's URL before the script runs. */
  beforeScript?: (url: string) => void;
  readonly #host: CellHost;
  readonly #jobs: Jobs<unknown>;
  readonly #runtime: object;

  constructor(host: CellHost, jobs: Jobs<unknown>) {
    this.#host = host;
    this.#jobs = jobs;
    this.modules = new Modules(host.folder, host.aliases, this.scripts);
    this.#runtime = createCellRuntime(this.variables, this.modules, jobs, this.tracebacks);
    connectCellVariables(() => this.variables.capturedKeys);
    // Where compiled decorators keep their metadata, until V8 has the symbol.
    (Symbol as { metadata?: symbol }).metadata ??= Symbol.for("Symbol.metadata");
    const lent = { require: this.modules.require, __dirname: host.folder };
    for (const [name, value] of Object.entries(lent)) {
      Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
    }
  }

  /** Runs a cell. A cell that only asks for help is returned unrun. */
  async run(source: Source): Promise<{ result?: Result; help?: Help }> {
    const [first] = /\?/.test(source.text) ? this.#steps(source.text) : [];
    if (first?.kind === "help") return { help: first };
    return { result: await this.#runSteps(source, source.text) };
  }

  /** Runs code without telling the type checker. */
  evaluate(source: Source): Promise<Result> {
    return this.#compile(source, source.text, { checked: false })();
  }

  /** Restores, after an interrupt, the state that the stopped code was holding. */
  recover(): void {
    this.variables.release();
    this.modules.recover();
  }

  #steps(code: string): CellStep[] {
    return splitSteps(code, (name) => this.variables.isDefined(name));
  }

  async #runSteps(source: Source, code: string): Promise<Result> {
    const steps = this.#steps(code);
    for (const step of steps) if (step.kind === "magic") this.#checkMagic(source, step);
    let result: Result;
    for (const step of steps) {
      if (step.kind === "code") result = await this.#compile(source, step.code, {})();
      if (step.kind === "magic") result = await MAGICS.get(step.name)!(step, this.#contextFor(source));
      // The code may have caught the error that stopped it.
      if (this.#jobs.current?.state === "stopped") return new Promise(() => {});
    }
    return result;
  }

  #checkMagic(source: Source, { name, argument, at }: Extract<CellStep, { kind: "magic" }>): void {
    const isCellMagic = name.startsWith("%%");
    let problem: string | undefined;
    if (!MAGICS.has(name)) {
      const names = [...MAGICS.keys()].filter((other) => other !== "!").join(", ");
      problem = `There is no magic ${name}. These exist: ${names}, !command and name?`;
    } else if (isCellMagic && /\S/.test(source.text.slice(0, at).replace(/^\s*%%time\b/, ""))) {
      problem = `${name} must be the first line of its cell`;
    } else if (isCellMagic && argument) {
      problem = `${name} takes nothing on its own line. Its code starts on the next.`;
    } else if (!isCellMagic && !argument.trim()) {
      problem = `${name} needs something to run on the same line`;
    }
    if (problem) throw this.tracebacks.pin(new UsageError(problem), { source, ...positionAt(source.text, at) });
  }

  #contextFor(source: Source): MagicContext {
    return {
      folder: this.#host.folder,
      run: (code) => this.#runSteps(source, code),
      repeater: (code) => this.#compile(source, code, { repeated: true }),
      declareShaders: (code) => this.#declareShaders(source, code),
      finishQueuedWork: () => this.#host.finishQueuedWork(),
      guard: (awaited) => this.#jobs.guard(awaited),
    };
  }

  #declareShaders(source: Source, code: string): void {
    const [skipped] = /^\s*\n/.exec(code) ?? [""];
    const origin = { name: source.name, firstLine: skipped.split("\n").length };
    const kernels = this.#host.compileShaders(code.slice(skipped.length), origin);
    this.shaderCells.push({ cell: source, shader: code.slice(skipped.length) });
    for (const [name, kernel] of Object.entries(kernels)) this.variables.declare(name, kernel, false);
    const names = Object.keys(kernels);
    this.#host.onCode({
      code: names.map((name) => `declare const ${name}: import("metalbook").Kernel;`).join("\n"),
      declared: names.map((name) => ({ name, kind: "const" })),
      shader: code,
      assigned: [],
      used: [],
    });
  }

  #compile(
    source: Source,
    code: string,
    { repeated = false, checked = true },
  ): (repetitions?: number) => Promise<Result> {
    const syntaxError = (message: string, place?: Place): Error => this.tracebacks.pin(new SyntaxError(message), place);
    let rewritten: Rewritten;
    try {
      rewritten = rewrite(code, this.variables, { repeated, debugging: this.beforeScript !== undefined });
    } catch (error) {
      if (!(error instanceof ParseError)) throw error;
      throw syntaxError(strayMetalAdvice(code) ?? error.message, { source, ...error.position });
    }

    const { output, deferredKeys, isPlain, ...facts } = rewritten;
    let url = "";
    let load: () => (runtime: object, keeper: typeof keep, repetitions?: number) => Promise<Result>;
    try {
      const { code: script, map } = isPlain
        ? { code: output.text, map: undefined }
        : transpile(output.text, { keepImports: true });
      url = this.scripts.addCell({ source, map, rewritten: output });
      const body = script.replace(new RegExp(`^var ${MARK}free\\b.*`, "m"), "");
      load = compileFunction(`${body}\nreturn ${MARK}cell;`, [], { filename: url }) as typeof load;
    } catch (error) {
      // V8's parser overflows at a slightly smaller depth than swc's on some constructs.
      if (error instanceof RangeError) throw syntaxError(TOO_DEEP);
      if (!(error instanceof SyntaxError)) throw error;
      throw syntaxError(error.message, this.#placeOfLateError(error, source, url, output));
    }

    this.variables.noteUses(url, deferredKeys);
    if (checked) this.#host.onCode({ source, code, isObjectLiteral: isObjectLiteral(code), ...facts });
    this.beforeScript?.(url);
    const cell = load();
    return (repetitions) => cell(this.#runtime, keep, repetitions);
  }

  /** Some errors are found only in the rewritten code, by swc or by V8. */
  #placeOfLateError(error: Error, source: Source, url: string, output: Rewritten["output"]): Place | undefined {
    if (error instanceof ParseError) {
      const index = originOf(output, indexAt(output.text, error.position));
      return index === undefined ? undefined : { source, ...positionAt(source.text, index) };
    }
    const [, line, indent] = /^cell:\d+:(\d+)\n.*\n( *)/.exec(String(error.stack)) ?? [];
    return line ? this.scripts.locate(url, { line: Number(line) - 1, column: indent.length }) : undefined;
  }
}
