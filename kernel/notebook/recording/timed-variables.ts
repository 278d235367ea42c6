// Tracks which variables may hold a time, from the cells that read a clock to those that show it. When in doubt, it
// assumes that they do.

import { isBuiltin } from "node:module";
import { types } from "node:util";

/** An identifier that is not a property name. Words in strings count too, since a template may use them. */
const NAME = /(?<![\p{ID_Continue}$]|[^.]\.)[\p{ID_Start}$_][\p{ID_Continue}$]*/gu;
/** An imported path, without its extension, which an import may leave out. */
const MODULE = /(?<=\b(?:from|import|require)[\s(]*["'])[^"'\n]+?(?=(?:\.\w+)?["'])/g;
const MOST_PARTS = 10_000;

interface Variable {
  readonly value: unknown;
  /** Everything in its value, or undefined if it is not plain data, and so could change undetected. */
  parts: unknown[] | undefined;
  /** The names in the cell that set it, which it may refer to. */
  readonly links: readonly string[];
  isTimed: boolean;
}

/** Everything in a small piece of plain data. */
function partsOf(root: unknown): unknown[] | undefined {
  const parts = [root];
  for (const part of parts) {
    if (Object(part) !== part) continue;
    const isPlain = !types.isProxy(part) && [Object.prototype, Array.prototype].includes(Object.getPrototypeOf(part));
    if (!isPlain || (Array.isArray(part) && part.length > MOST_PARTS)) return undefined;
    for (const [key, { value, get }] of Object.entries(Object.getOwnPropertyDescriptors(part))) {
      if (get || parts.push(key, value) > MOST_PARTS) return undefined;
    }
  }
  return parts;
}

const areSame = (a: unknown[], b: unknown[] | undefined): boolean =>
  a.length === b?.length && a.every((part, at) => Object.is(part, b[at]));

function valueOf(key: string): unknown {
  try {
    return (globalThis as Record<string, unknown>)[key];
  } catch {
    // An import of a module that failed.
    return undefined;
  }
}

export class TimedVariables {
  readonly #builtIn = new Set(Object.getOwnPropertyNames(globalThis));
  readonly #variables = new Map<string, Variable>();

  /** Whether the cell that has just run may show a time. */
  afterCell(code: string, hasReadClock: boolean): boolean {
    // A module has a state of its own, so it counts as a variable.
    const modules = (code.match(MODULE) ?? []).filter((name) => !isBuiltin(name)).map((name) => `"${name}"`);
    for (const name of modules.filter((name) => !this.#variables.has(name)))
      this.#variables.set(name, { value: undefined, parts: undefined, links: [], isTimed: false });
    const names = [...new Set(code.match(NAME)), ...modules];
    const changed = new Set<Variable>();
    const wasTimed = names.some((name) => this.#variables.get(name)?.isTimed);
    for (const key of Object.getOwnPropertyNames(globalThis).filter((key) => !this.#builtIn.has(key))) {
      // A variable that would hide one of Node's is kept under a marked name.
      const [name, value] = [key.replace(/ǂ$/, ""), valueOf(key)];
      const known = this.#variables.get(name);
      if (known && Object.is(known.value, value)) continue;
      const variable = { value, parts: partsOf(value), links: names, isTimed: false };
      this.#variables.set(name, variable);
      changed.add(variable);
    }

    const reached = new Set(this.#named(names));
    for (const { parts, links } of reached) if (!parts) for (const other of this.#named(links)) reached.add(other);
    const isTimed = hasReadClock || wasTimed || [...reached].some((variable) => variable.isTimed);
    // Every variable with plain data is checked, since it may have been changed through an alias.
    for (const variable of this.#variables.values()) {
      if (variable.parts) {
        const parts = partsOf(variable.value);
        if (areSame(variable.parts, parts)) continue;
        variable.parts = parts;
      } else if (!reached.has(variable)) continue;
      changed.add(variable);
    }
    for (const variable of changed) variable.isTimed ||= isTimed;
    return isTimed;
  }

  #named(names: readonly string[]): Variable[] {
    return names.flatMap((name) => this.#variables.get(name) ?? []);
  }
}
