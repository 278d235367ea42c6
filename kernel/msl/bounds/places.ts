// The expressions with which a function may reach device, constant or threadgroup memory.
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import {
  hasAddressTaken,
  isCast,
  isStep,
  isStoredTo,
  operandEnd,
  operandStart,
  unaryEnd,
} from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { allStatements, localVariables } from "../syntax/statements.js";
import { hasSpecifier } from "../syntax/variables.js";
import { builtInType } from "../syntax/vocabulary.js";
import { spaceIn, variablesNamed } from "../translate/spaces-of-expressions.js";

export interface Place extends Span {
  /** The token of its operator, which tells it from all others. */
  readonly id: number;
  readonly definition: Declaration;
  /** Whether the span is the element itself, or a pointer to it. */
  readonly form: "element" | "pointer";
  /** The token that its address is computed from. */
  readonly root: number;
  /** Whether all the element must be there. A struct may end in an array that is longer than its buffer. */
  readonly isWhole: boolean;
  readonly isStore: boolean;
  /** The root's type is deduced or aliased, and so may be no pointer. */
  readonly isGeneric: boolean;
}

const isSharedSpace = (word: string | undefined): boolean => /^(device|constant|threadgroup)$/.test(word ?? "");
const valueTemplate = /^(vec|packed_vec|array|matrix|simdgroup_\w+)$/;

/** Past the casts, parentheses and prefixes at the start of an expression. */
export function rootOf(code: Code, at: number): number {
  for (;;) {
    const text = code.text(at);
    if (text.endsWith("_cast") && code.opensTemplate(at + 1)) at = code.after(at + 1);
    else if (isCast(code, at)) at = code.after(at);
    else if (/^([&*({]|\+\+|--)$/.test(text)) at++;
    else return at;
  }
}

const pointerFieldsOf = new WeakMap<Program, Set<string>>();

/** The names of all records' fields that are pointers or references. */
export function pointerFields(program: Program): Set<string> {
  if (!pointerFieldsOf.has(program)) {
    const { code } = program;
    const names = program.declarations
      .filter(({ kind, isMember }) => isMember && kind === "other")
      .filter((field) => code.outermost(field).some((at) => code.text(at) === "*" || code.text(at) === "&"))
      .flatMap((field) => program.namesOf(field));
    pointerFieldsOf.set(program, new Set(names));
  }
  return pointerFieldsOf.get(program)!;
}

/** The tokens of an expression that pass, but for those in its subscripts. */
function outsideSubscripts(code: Code, span: Span, test: (text: string, at: number) => boolean): number[] {
  const found: number[] = [];
  for (let at = span.start; at < span.end; at = code.text(at) === "[" ? code.after(at) : at + 1)
    if (test(code.text(at), at)) found.push(at);
  return found;
}

function passesPointerField(program: Program, span: Span): boolean {
  const { code } = program;
  const fields = pointerFields(program);
  return outsideSubscripts(code, span, (text, at) => fields.has(text) && code.isMemberName(at)).length > 0;
}

/** Whether an expression's address may come from elsewhere than its root: from a choice, a method or a field. */
export function mayLeaveRoot(program: Program, span: Span): boolean {
  const { code } = program;
  const isOpaque = (text: string, at: number): boolean => text === "?" || (text === "(" && code.isMemberName(at - 1));
  return outsideSubscripts(code, span, isOpaque).length > 0 || passesPointerField(program, span);
}

/** Whether an expression may lie outside the thread's own memory: surely so declared, or only if its root is a pointer. */
function reach(program: Program, definition: Declaration, span: Span): "shared" | "generic" | undefined {
  const { code } = program;
  const root = rootOf(code, span.start);
  const isCastToShared = code.where({ start: span.start, end: root }, isSharedSpace).length > 0;
  if (isCastToShared || passesPointerField(program, span)) return "shared";
  const name = code.text(root);
  const variables = variablesNamed(program, definition, root);
  if (variables.length === 0) {
    const givesPointer = ({ kind, head, name }: Declaration): boolean =>
      kind === "function" && code.words({ start: head, end: name }).includes("*");
    const isField = definition.isMember && pointerFields(program).has(name);
    return isField || program.named(name).some(givesPointer) ? "shared" : undefined;
  }
  const reaches = variables.map(({ specifiers, declarator }) => {
    const space = spaceIn(code, specifiers);
    if (space) return isSharedSpace(space) ? "shared" : undefined;
    if (declarator.pointers > 0 || declarator.reference) return "shared";
    const isValue = code.words(specifiers).some((word) => builtInType.test(word) || valueTemplate.test(word));
    return isValue || declarator.extents.length > 0 || code.text(root + 1) === "." ? undefined : "generic";
  });
  return reaches.includes("shared") ? "shared" : reaches.find(Boolean);
}

/** Where the operand that ends at `last` begins, or -1 if that is not plain to see. */
function chainStart(code: Code, last: number): number {
  let start = operandStart(code, last);
  while (code.text(start) === "(" && code.text(start - 1) === ">" && code.partner(start - 1) > 0)
    start = operandStart(code, code.partner(start - 1) - 1);
  // In `(device float*)(p)[i]` the cast applies last.
  while (code.text(start) === "(" && code.text(code.after(start)) === "(" && isCast(code, start))
    start = code.after(start);
  const followsType = code.isIdentifier(start - 1) && !/^(return|else|do|case)$/.test(code.text(start - 1));
  return followsType || code.isMemberName(start) || !/^[\w(]/.test(code.text(start)) ? -1 : start;
}

function isDereference(code: Code, at: number, statementStarts: ReadonlySet<number>): boolean {
  if (code.text(at) !== "*") return false;
  if (statementStarts.has(at)) return true;
  const before = code.text(at - 1);
  if (before === ")") return isCast(code, code.partner(at - 1)) && !code.endsOperand(code.partner(at - 1) - 1);
  if (isStep(before)) return !code.endsOperand(at - 2);
  return !code.endsOperand(at - 1) && before !== "}" && !(before === ">" && code.partner(at - 1) >= 0);
}

function isAtomicOperand(code: Code, start: number): boolean {
  return code.text(start - 1) === "&" && code.text(start - 2) === "(" && code.text(start - 3).startsWith("atomic_");
}

export function placesIn(program: Program, definition: Declaration): Place[] {
  const { code } = program;
  const body = program.bodyOf(definition);
  const statementStarts = new Set(allStatements(body).map(({ start }) => start));
  const declared = new Set<number>();
  // A reference may be bound past the end, as long as it is not used there.
  const bindings = new Set<number>();
  const references = new Set<string>();
  for (const variables of localVariables(code, body)) {
    for (const { start, end, initializer, reference, name } of variables.declarators) {
      for (let at = start; at < initializer; at++) declared.add(at);
      const isShared = hasSpecifier(code, variables, "auto") || isSharedSpace(spaceIn(code, variables.specifiers));
      if (!reference || !isShared || unaryEnd(code, initializer + 1) !== end) continue;
      bindings.add(initializer + 1);
      references.add(code.text(name));
    }
  }

  const places: Place[] = [];
  const add = (id: number, form: Place["form"], span: Span, use: Pick<Place, "isWhole" | "isStore">): void => {
    const found = span.start >= 0 && reach(program, definition, span);
    const root = found && rootOf(code, span.start);
    if (root) places.push({ ...span, id, definition, form, root, ...use, isGeneric: found === "generic" });
  };
  const access = (id: number, form: Place["form"], span: Span): void => {
    const { start, end } = span;
    const isAtomic = isAtomicOperand(code, start);
    if (start < 0 || bindings.has(start) || (hasAddressTaken(code, start) && !isAtomic)) return;
    const isParenthesized = code.text(start - 1) === "(" && code.partner(start - 1) === end;
    const last = isParenthesized ? end : end - 1;
    const isWhole = !code.words({ start: last + 1, end: operandEnd(code, last) }).includes("[");
    add(id, form, span, { isWhole, isStore: isAtomic || isStoredTo(code, end - 1) || isStoredTo(code, start) });
  };
  for (let at = body.start; at < body.end; at++) {
    const text = code.text(at);
    if (/^(sizeof|decltype|alignof)$/.test(text) && code.text(at + 1) === "(") at = code.partner(at + 1);
    else if (declared.has(at)) continue;
    else if (text === "[" && code.endsOperand(at - 1) && !code.opensAttribute(at))
      access(at, "element", { start: chainStart(code, at - 1), end: code.after(at) });
    else if (text === "->" && code.endsOperand(at - 1) && code.text(at - 1) !== "this")
      access(at, "pointer", { start: chainStart(code, at - 1), end: at });
    else if (isDereference(code, at, statementStarts))
      access(at, "element", { start: at, end: unaryEnd(code, at + 1) });
    else if (references.has(text) && chainStart(code, at) === at && !/^(\[|::)$/.test(code.text(at + 1)))
      access(at, "element", { start: at, end: at + 1 });
    else if (/^atomic_\w+_explicit$/.test(text) && code.text(at + 1) === "(" && code.text(at + 2) !== "&") {
      const [object] = program.named(text).length === 0 ? code.split(code.inside(at + 1)) : [];
      if (object) add(at, "pointer", object, { isWhole: true, isStore: true });
    }
  }
  return places;
}
