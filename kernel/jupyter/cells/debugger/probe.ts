// The debugger's agent on the main thread. The inspector calls it there, even while a cell is paused.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { inspect, types } from "node:util";
import { runInThisContext } from "node:vm";
import { type LineBreakpoint, type ShaderMove, type ShaderStop } from "../../../base/shader-debugger.js";
import { ShaderVariable, shaderDebugger } from "../../../base/shader-debugger.js";
import { forgetCallbacks } from "../break-in.js";
import { Edits, MappedText } from "../edits.js";
import type { Evaluator } from "../evaluator.js";
import { isLocal } from "../module-hooks.js";
import type { Source } from "../scripts.js";
import { analyze } from "../analysis.js";
import { parse, type Position, transpile } from "../syntax.js";
import { MARK } from "../variables.js";
import { HANDSHAKE_URL } from "./names.js";
import { ShaderPauses } from "./shader-pauses.js";

const MAX_CHILDREN = 300;

/**
 * The debug adapter protocol's Variable. It has no `type`, since JupyterLab hides the value unless that is a Python
 * type.
 */
export interface Variable {
  name: string;
  value: string;
  evaluateName?: string;
  /** The reference by which to ask for its children, or 0 if it has none. */
  variablesReference: number;
}

type Members = () => [name: string, value: unknown][];

/** What the library adds to a debugger. */
interface Views {
  bundleOf(value: unknown): unknown;
  /** Undefined for a value that is not the library's. */
  membersOf(value: object): ReturnType<Members> | undefined;
}

export class Probe {
  readonly #evaluator: Evaluator;
  readonly #views: Views;
  #references: Members[] = [];
  #shaders: ShaderPauses | undefined;

  constructor(evaluator: Evaluator, views: Views) {
    this.#evaluator = evaluator;
    this.#views = views;
  }

  /** While attached, each new script waits in a pause of its own for its breakpoints to be set. */
  attach(attached: boolean): void {
    this.#evaluator.beforeScript = attached ? runInThisContext("() => { debugger; }", HANDSHAKE_URL) : undefined;
    this.#shaders = attached ? (this.#shaders ?? new ShaderPauses(this.#evaluator.shaderCells)) : undefined;
    shaderDebugger.attached = this.#shaders;
    this.forgetValues();
  }

  setShaderBreakpoints(path: string, breakpoints: LineBreakpoint[]): void {
    this.#shaders!.breakpoints.set(path, breakpoints);
  }

  stepIntoShaders(stepsIn: boolean): void {
    this.#shaders!.stepsIn = stepsIn;
  }

  moveInShader(kind: ShaderMove): ShaderStop | undefined {
    return this.#shaders!.move(kind);
  }

  shaderScope(frame: number): number {
    const cursor = this.#shaders!.cursor!;
    return this.#references.push(() => cursor.variables(frame));
  }

  evaluateInShader(expression: string, frame: number): unknown {
    return this.#shaders!.cursor!.evaluate(expression, frame);
  }

  forgetValues(): void {
    this.#references = [];
  }

  prepareToTerminate(): void {
    forgetCallbacks();
  }

  /** The user's text behind a script, if there is any. */
  sourceOf(url: string): Source | undefined {
    const path = pathOf(url);
    const compiled = this.#evaluator.scripts.sourceOf(url) ?? this.#evaluator.scripts.sourceOf(path);
    if (compiled || !isLocal(path)) return compiled;
    try {
      return { name: path, text: readFileSync(path, "utf8") };
    } catch {
      return undefined;
    }
  }

  locate(url: string, positions: Position[]): (Position | null)[] {
    const { scripts } = this.#evaluator;
    const known = [url, pathOf(url)].find((name) => scripts.sourceOf(name));
    return positions.map((position) => {
      const place = known ? scripts.locate(known, position) : position;
      return place ? { line: place.line, column: place.column } : null;
    });
  }

  /** JavaScript for what a user typed. */
  compile(code: string): string {
    const edits = new Edits(code);
    for (const { name, span, shorthand } of parse(code).flatMap((statement) => analyze(statement).references)) {
      const key = this.#evaluator.variables.keyOf(name);
      if (key !== name && span.start >= 0) edits.replace(span, shorthand ? `${name}: ${key}` : key);
    }
    const output = new MappedText();
    edits.render(output, { start: 0, end: code.length });
    return transpile(output.text, {}).code;
  }

  /** A reference to the variables of nested scopes, given innermost first. */
  scope(...scopes: object[]): number {
    const members = new Map(scopes.toReversed().flatMap((scope) => Object.entries(scope)));
    return this.#references.push(() => [...members].filter(([name]) => !name.startsWith(MARK)));
  }

  globals(): number {
    const { variables } = this.#evaluator;
    return this.#references.push(() => variables.names.map((name) => [name, attempt(() => variables.get(name))]));
  }

  children(reference: number): Variable[] {
    const members = this.#references[reference - 1]?.() ?? [];
    return members.map(([name, value]) => ({ ...this.describe(value), name, evaluateName: name }));
  }

  describe(value: unknown): Omit<Variable, "name"> {
    if (!types.isProxy(value) && value instanceof ShaderVariable)
      return { value: value.text, variablesReference: value.members ? this.#references.push(value.members) : 0 };
    const isObject = typeof value === "object" && value !== null && !types.isProxy(value);
    const options = { depth: 0, breakLength: Infinity, maxArrayLength: 10, maxStringLength: 200, showProxy: true };
    return {
      value: String(attempt(() => inspect(value, options))).slice(0, 1000),
      variablesReference: isObject ? this.#references.push(() => this.#views.membersOf(value) ?? membersOf(value)) : 0,
    };
  }

  draw(value: unknown): unknown {
    return this.#views.bundleOf(value);
  }

  declare(name: string, value: unknown): void {
    this.#evaluator.variables.declare(name, value, true);
  }
}

function pathOf(url: string): string {
  return url.startsWith("file:") ? fileURLToPath(url) : url;
}

function attempt(get: () => unknown): unknown {
  try {
    return get();
  } catch (error) {
    return error;
  }
}

function membersOf(value: object): ReturnType<Members> {
  const members: ReturnType<Members> = [];
  for (const member of entriesOf(value)) {
    if (members.length === MAX_CHILDREN) return [...members, ["…", `only the first ${MAX_CHILDREN} are listed`]];
    members.push(member);
  }
  return members;
}

function* entriesOf(value: object): Iterable<[string, unknown]> {
  if (types.isMap(value)) {
    for (const [key, item] of value) yield [inspect(key, { depth: 0 }), item];
  } else if (Array.isArray(value) || types.isTypedArray(value) || types.isSet(value)) {
    let index = 0;
    for (const item of value) yield [String(index++), item];
  } else {
    for (const [name, property] of Object.entries(Object.getOwnPropertyDescriptors(value))) {
      yield [name, "value" in property ? property.value : property.get];
    }
  }
}
