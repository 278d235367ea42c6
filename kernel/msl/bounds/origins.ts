// Which of a kernel's parameters and threadgroup variables an address may have been computed from. Buffers lie side by
// side on a GPU, so an overrun of one often lands in another, and only its origin shows it to be one.
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelSignature } from "../shader.js";
import type { Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { expressionEnd, hasAddressTaken, hasLambda } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Declarator, hasSpecifier } from "../syntax/variables.js";
import { spaceIn, variablesNamed } from "../translate/spaces-of-expressions.js";
import { callsOf } from "./calls.js";
import { mayLeaveRoot, pointerFields, rootOf } from "./places.js";

/** The token that declares a parameter or a variable of the kernel, memory that is not checked, or anything at all. */
export type Origin = number | "unchecked" | "unknown";

/** Whether the pointer that is mentioned at `at` may be given another value through a reference. */
export function mayBeAliased(program: Program, at: number): boolean {
  const { code } = program;
  if (code.text(at + 1) === "[" || code.text(at + 1) === "->") return false;
  if (hasAddressTaken(code, at)) return true;
  if (!/^[(,={]$/.test(code.text(at - 1)) || !/^[),;}]$/.test(code.text(at + 1))) return false;
  if (code.text(at - 1) === "=") return code.text(at - 3) === "&";
  let close = at + 1;
  while (!/^[)}\];]?$/.test(code.text(close))) close = code.after(close);
  const open = code.partner(close);
  if (open < 0) return false;
  const position = code.split(code.inside(open)).findIndex(({ start }) => start === at);
  const takesReference = ({ kind, parameters }: Declaration): boolean => {
    const all = kind === "function" ? code.split(code.inside(parameters)) : [];
    return all.length > 0 && code.words(all[position] ?? all.at(-1)).some((word) => word[0] === "&");
  };
  // In `Loader loader(p)`, the constructor's name stands before the variable's.
  const nameBefore = (end: number): number => (code.text(end - 1) === ">" ? code.partner(end - 1) : end) - 1;
  const callee = nameBefore(open);
  return [callee, nameBefore(callee)].some((name) => program.named(code.text(name)).some(takesReference));
}

export class Origins {
  private readonly sources = new Map<Declarator, readonly Source[]>();

  constructor(
    private readonly program: Program,
    private readonly kernel: KernelSignature,
    /** The threadgroup variables whose bounds are left for helper functions to find. */
    private readonly noted: ReadonlySet<number>,
  ) {}

  of(definition: Declaration, span: Span): Set<Origin> {
    const origins = new Set<Origin>();
    const seen = new Set<Declarator>();
    const pending: Source[] = [{ definition, span }];
    for (let source; (source = pending.pop()) !== undefined;) {
      if (typeof source !== "object") origins.add(source);
      else for (const next of this.step(source.definition, source.span, seen)) pending.push(next);
    }
    return origins;
  }

  /** What an expression's address comes from, one variable back. */
  private step(definition: Declaration, span: Span, seen: Set<Declarator>): Source[] {
    const { program } = this;
    const { code } = program;
    const root = rootOf(code, span.start);
    const name = code.text(root);
    if (name === "nullptr") return [];
    const mayBeField = definition.isMember && pointerFields(program).has(name);
    if (mayBeField || mayLeaveRoot(program, span)) return ["unknown"];
    const variables = variablesNamed(program, definition, root);
    if (variables.length === 0) {
      const outer = program.named(name);
      return [
        outer.length > 0 && outer.every(({ kind, isMember }) => kind === "other" && !isMember)
          ? "unchecked"
          : "unknown",
      ];
    }
    return variables.flatMap(({ specifiers, declarator }) => {
      if (seen.has(declarator)) return [];
      seen.add(declarator);
      if (!this.sources.has(declarator))
        this.sources.set(declarator, this.sourcesOf(definition, specifiers, declarator));
      return this.sources.get(declarator)!;
    });
  }

  private sourcesOf(definition: Declaration, specifiers: Span, declarator: Declarator): Source[] {
    const { code } = this.program;
    const { name, pointers, reference, extents, initializer, end } = declarator;
    const isParameter = name < definition.body;
    const space = spaceIn(code, specifiers);
    if (space === "thread") return ["unchecked"];
    if (!isParameter && pointers === 0 && !reference) {
      if (space === "threadgroup") return [this.noted.has(name) ? name : "unknown"];
      if (extents.length > 0) return ["unchecked"];
      if (!hasSpecifier(code, { specifiers }, "auto")) return ["unknown"];
    }
    const holdsPointers = pointers + Number(reference || extents.length > 0) > 1;
    if (holdsPointers || hasLambda(code, code.inside(definition.body))) return ["unknown"];

    const sources: Source[] = [];
    if (isParameter)
      sources.push(...(definition === this.kernel.definition ? [name] : this.argumentsFor(definition, name)));
    else if (initializer < end) sources.push({ definition, span: { start: initializer + 1, end } });
    const changes = reference
      ? []
      : code.where({ start: name + 1, end: definition.end }, (text) => text === code.text(name));
    for (const at of changes.filter((mention) => !code.isMemberName(mention))) {
      if (mayBeAliased(this.program, at)) return ["unknown"];
      if (code.text(at + 1) !== "=" || code.text(at - 1) === "*") continue;
      sources.push({ definition, span: { start: at + 2, end: expressionEnd(code, at + 2) } });
    }
    return sources;
  }

  /** What the calls of a helper pass for the parameter that `name` declares. */
  private argumentsFor(helper: Declaration, name: number): Source[] {
    const position = parameterSpans(this.program.code, helper).findIndex(({ end }) => name < end);
    const calls = callsOf(this.program, this.kernel, helper);
    return (
      calls?.flatMap(({ caller, arguments: given }) =>
        given[position] ? { definition: caller, span: given[position] } : [],
      ) ?? ["unknown"]
    );
  }
}

type Source = Origin | { readonly definition: Declaration; readonly span: Span };
