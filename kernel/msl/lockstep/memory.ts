// The variables of a function that lead to device or threadgroup memory, and those that tell its lanes apart.
import { fieldsOf } from "../conversions/names.js";
import { parameterSpans } from "../reflect/kernels.js";
import { simdFunctions } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { expressionEnd } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { type Declarator, attributesIn, hasSpecifier, parseParameter } from "../syntax/variables.js";
import { assignments } from "../syntax/vocabulary.js";

/** A buffer, a threadgroup variable, or whatever a helper's parameter points into. */
export interface Memory {
  readonly space: "device" | "threadgroup";
  /** The position of the parameter that it came by, or -1. */
  readonly parameter: number;
  /** Behind a pointer that a record holds, of which a method cannot tell whether the lanes share it. */
  readonly isField: boolean;
}

export interface Variable {
  readonly memory: Memory;
  readonly isVolatile: boolean;
  /** A pointer or an array, whose name alone is no access. */
  readonly isAddress: boolean;
}

/** What the callers of a function give as one of its arguments. */
export interface Given {
  isPerLane?: boolean;
  /** For an address. A template may take that with no word of its space. */
  space?: Memory["space"];
}

export interface Sum {
  readonly base: string;
  readonly offset: number;
  readonly stride: number;
}

const perLane = /^thread_(position|index)_in_\w+$/;

export class Scope {
  private readonly code: Code;
  private readonly variables = new Map<string, { readonly from: number; readonly variable: Variable | undefined }[]>();
  /** The names whose values are likely to differ between any two lanes. */
  private readonly perLane = new Set<string>();
  /** For those that never change, a number that their differences are multiples of. */
  private readonly strides = new Map<string, number>();

  private readonly conditions = new Map<string, Span>();

  constructor(program: Program, definition: Declaration, given: readonly (Given | undefined)[]) {
    const code = (this.code = program.code);
    const [record] = definition.isMember
      ? program.named(definition.scope.at(-1)!).filter(({ kind }) => kind === "record")
      : [];
    for (const { specifiers, declarator } of record ? fieldsOf(program, record) : []) {
      if (declarator.pointers > 0 || declarator.reference)
        this.declare(specifiers, { ...declarator, end: 0 }, { parameter: -1, isField: true });
      else this.perLane.add(code.text(declarator.name));
    }
    parameterSpans(code, definition).forEach((span, position) => {
      const parameter = parseParameter(code, span);
      if (!parameter) return;
      this.declare(
        parameter.specifiers,
        parameter.declarator,
        { parameter: position, isField: false },
        given[position]?.space,
      );
      if (given[position]?.isPerLane || attributesIn(code, span).some(({ name }) => perLane.test(name)))
        this.perLane.add(code.text(parameter.declarator.name));
    });
    const values = new Map<number, number>();
    for (const variables of localVariables(code, program.bodyOf(definition))) {
      if (hasSpecifier(code, variables, "typedef")) continue;
      for (const declarator of variables.declarators) {
        this.declare(variables.specifiers, declarator, { parameter: -1, isField: false });
        if (code.text(variables.type.start) === "bool" && code.text(declarator.initializer) === "=")
          this.conditions.set(code.text(declarator.name), { start: declarator.initializer + 1, end: declarator.end });
        if (declarator.initializer < declarator.end) values.set(declarator.name, declarator.initializer);
      }
    }
    for (const at of code.where(code.inside(definition.body), (_, index) => code.isIdentifier(index))) {
      const operator =
        values.get(at) ?? (assignments.has(code.text(at + 1)) && code.text(at - 1) !== "*" ? at + 1 : -1);
      if (operator < 0 || code.isMemberName(at)) continue;
      const start = operator + Number(assignments.has(code.text(operator)));
      const holdsValue = this.variableAt(at)?.isAddress === false && !values.has(at);
      const [name, value] = [code.text(at), { start, end: expressionEnd(code, start) }];
      this.strides.set(name, this.strides.has(name) || !values.has(at) ? 1 : this.sumOf(value).stride);
      if (!holdsValue && this.differsByLane(value)) this.perLane.add(name);
    }
  }

  /** What the name at `at` leads to, by its latest declaration. */
  variableAt(at: number): Variable | undefined {
    if (this.code.isMemberName(at) || this.code.text(at - 1) === "::") return undefined;
    return this.variables.get(this.code.text(at))?.findLast(({ from }) => from <= at)?.variable;
  }

  /** The initializer of the `bool` that is named at `at`. */
  conditionAt(at: number): Span | undefined {
    const condition = this.conditions.get(this.code.text(at));
    return condition && condition.end <= at ? condition : undefined;
  }

  /** A division or a SIMD function may give several lanes one value, and a row of them shares its `y` and `z`. */
  differsByLane(span: Span): boolean {
    const { code } = this;
    let [differs, merges] = [false, false];
    for (const at of code.outermost(span)) {
      const text = code.text(at);
      if (/^[-+,?:]$/.test(text) && differs && !merges) return true;
      if (/^[-+,?:]$/.test(text)) [differs, merges] = [false, false];
      else if (/^(\/|>>|~)$/.test(text) || simdFunctions.has(text)) merges = true;
      else if (code.partner(at) > at) differs ||= this.differsByLane(code.inside(at));
      else
        differs ||=
          this.perLane.has(text) &&
          !code.isMemberName(at) &&
          !(code.isMemberName(at + 2) && /^[yz]$/.test(code.text(at + 2)));
    }
    return differs && !merges;
  }

  /** Reads `8 * t + n + 3` as 3 past "8 * t + n", which differs between lanes by multiples of 8. */
  sumOf(span: Span): Sum {
    const { code } = this;
    const isPlain = code
      .outermost(span)
      .every((at) => code.tokens[at].kind !== "punctuation" || /^[+*(.]$/.test(code.text(at)));
    const terms = (isPlain ? code.split(span, "+") : [span]).map((term) => ({
      term,
      text: code.words(term).join(" "),
    }));
    const isNumber = ({ text }: { text: string }): boolean => /^\d+u?$/.test(text);
    const others = terms.filter((each) => !isNumber(each));
    const strides = others
      .filter(({ term }) => code.words(term).some((word) => this.perLane.has(word)))
      .map(({ text }) =>
        isPlain
          ? Number(/^(\d+)u? \* | \* (\d+)u?$/.exec(text)?.slice(1).find(Boolean) ?? this.strides.get(text) ?? 1)
          : 1,
      );
    return {
      base: others.map(({ text }) => text).join(" + "),
      offset: terms.filter(isNumber).reduce((total, { text }) => total + parseInt(text), 0),
      stride: strides.length === 1 ? strides[0] : 1,
    };
  }

  private declare(
    specifiers: Span,
    declarator: Declarator,
    source: Omit<Memory, "space">,
    givenSpace?: Memory["space"],
  ): void {
    const { code } = this;
    const words = code.outermost(specifiers).map((at) => code.text(at));
    const stated = words.find((word) => word === "device" || word === "threadgroup");
    const space = stated ?? (words.includes("constant") ? undefined : givenSpace);
    const initializer = { start: declarator.initializer, end: declarator.end };
    const [first] = code.where(initializer, (_, at) => this.variableAt(at) !== undefined);
    const origin = this.variableAt(first ?? -1);
    const isIndirect = declarator.pointers > 0 || declarator.reference;
    const isAutoPointer =
      words.includes("auto") &&
      origin?.isAddress === true &&
      code.text(initializer.start + 1) !== "*" &&
      (code.text(initializer.start + 1) === "&" ||
        !code.outermost(initializer).some((at) => /^(\[|->)$/.test(code.text(at))));
    const inherits = origin && (isIndirect || isAutoPointer) && (space ?? origin.memory.space) === origin.memory.space;
    const isVolatile = words.includes("volatile");
    // The elements of an array of pointers are the thread's own.
    const holdsPointers =
      declarator.pointers + (code.text(declarator.start) === "(" ? 0 : declarator.extents.length) > 1 &&
      declarator.pointers > 0;
    const isOwn = holdsPointers || words.includes("thread");
    const memory = isOwn ? undefined : inherits ? origin.memory : space && { space, ...source };
    const isAddress =
      declarator.pointers + declarator.extents.length > 0 ||
      (isAutoPointer && !declarator.reference) ||
      space !== stated;
    const name = code.text(declarator.name);
    if (!this.variables.has(name)) this.variables.set(name, []);
    this.variables.get(name)!.push({ from: declarator.end, variable: memory && { memory, isVolatile, isAddress } });
  }
}
