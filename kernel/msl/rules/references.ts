// What a pointer or a reference may lead to. Neither converts from one address space to another, and neither can lead to
// a vector's component. C++ has one address space, and our components are fields, so it would notice none of this.
import { takes } from "../conversions/calls.js";
import { type Typed, callableOf } from "../conversions/names.js";
import { isLibraryName } from "../standard-library.js";
import type { Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import {
  argumentsOf,
  assignedBy,
  expressionEnd,
  hasAddressTaken,
  isCast,
  isStep,
  operandStart,
  unaryEnd,
} from "../syntax/expressions.js";
import { allStatements } from "../syntax/statements.js";
import { hasSpecifier, parseParameter } from "../syntax/variables.js";
import { assignments } from "../syntax/vocabulary.js";
import { spaceIn, trailer } from "../translate/spaces-of-expressions.js";
import type { Operands } from "./operands.js";
import type { Report } from "./report.js";

const noAddress = "a vector's component has no address";
const copyIt = "copy it to a variable, use that, and assign it back";

function pointerMismatch(wanted: string | undefined, given: string | undefined): string | undefined {
  if (!wanted || !given || wanted === given) return undefined;
  return `this points to ${given} memory, and cannot become a ${wanted} pointer, even by a cast: declare the pointer '${given}', or copy the values`;
}

/** Why `value` cannot be given to a variable, a parameter, a result or a cast of this type. */
function objection(operands: Operands, target: Typed | undefined, value: Span): string | undefined {
  const { code } = operands;
  if (!target) return undefined;
  const { pointers, reference, extents } = target.declarator;
  const wanted = spaceIn(code, target.specifiers);
  if (!reference) {
    const isPointer = pointers + extents.length === 1;
    return isPointer && wanted ? pointerMismatch(wanted, operands.of(value).target?.space) : undefined;
  }
  // These may bind to a copy.
  const takesCopy = hasSpecifier(code, target, "const") || code.words(target.declarator).includes("&&");
  if (pointers > 0 || (takesCopy && (wanted ?? "thread") === "thread")) return undefined;
  const { space, isComponent } = operands.of(value);
  if (isComponent && !takesCopy && wanted !== "constant")
    return `${noAddress}, so no reference can bind to it: ${copyIt}`;
  if (!wanted || !space || wanted === space) return undefined;
  return `this is in ${space} memory, and a ${wanted} reference cannot bind to it: declare the reference '${space}', or pass a copy`;
}

function checkCall(operands: Operands, at: number, report: Report): void {
  const { code, program, names } = operands;
  const [name, open] = [code.text(at), argumentsOf(code, at)];
  if (open < 0 || names.declaring.has(open) || names.variables.named(name).length > 0) return;
  const [declared, values] = [program.named(name), code.split(code.inside(open))];
  if (isLibraryName(name)) {
    const hasResult = /^(sincos|modf|frexp)$/.test(name) && declared.length === 0 && values.length === 2;
    if (hasResult && operands.of(values[1]).isComponent)
      report(values[1].start, `${noAddress}, so '${name}' cannot store there: ${copyIt}`);
    return;
  }
  if (declared.some(({ kind }) => kind !== "function") || names.callables.named(name).length > 0) return;
  // The method may be one of the library's.
  if (code.isMemberName(at) && /^(read|write|sample|gather|log)$/.test(name)) return;
  const objections = declared
    .filter((each) => !program.isInstantiation(each))
    .map((each) => callableOf(code, each))
    .filter((callee) => takes(code, callee, values.length))
    .map(({ parameters }) => values.map((value, i) => objection(operands, parameters[i], value)));
  if (objections.every((each) => each.some(Boolean)))
    objections[0]?.forEach((message, i) => message && report(values[i].start, message));
}

/** A method serves objects in one address space: the one that follows its parameters, or else `thread`. */
function checkObject(operands: Operands, at: number, report: Report): void {
  const { code, program } = operands;
  const methods = program.named(code.text(at)).filter(({ isMember }) => isMember);
  if (methods.length === 0 || argumentsOf(code, at) < 0) return;
  const left = operands.of({ start: operandStart(code, at), end: at - 1 });
  const { space, data } = (code.text(at - 1) === "->" ? left.target : left) ?? {};
  const serves = (method: Declaration): boolean =>
    method.kind !== "function" ||
    code.words({ start: method.head, end: method.name }).includes("static") ||
    (spaceIn(code, trailer(code, method)) ?? "thread") === space;
  if (space && data?.kind === "struct" && !methods.some(serves))
    report(
      at,
      `this object is in ${space} memory, and '${code.text(at)}' is not a method for that: write '${space}' after its parameters, or call it on a copy`,
    );
}

function checkStore(operands: Operands, target: Span, report: Report): void {
  const { space, isComponent } = operands.of(target);
  const last = operands.code.text(target.end - 1);
  if (isComponent && /([a-z]).*\1/.test(last))
    report(target.end - 1, `'${last}' names a component twice, and so cannot be assigned to: name each once`);
  if (space === "constant")
    report(target.start, "constant memory is read-only: declare a buffer 'device' to write to it, or change a copy");
}

export function checkReferences(operands: Operands, report: Report): void {
  const { code, program, definition, names } = operands;
  const give = (target: Typed | undefined, value: Span): void => {
    const message = objection(operands, target, value);
    if (message) report(value.start, message);
  };
  const unaryAt = (start: number): Span => ({ start, end: unaryEnd(code, start) });
  const cast = (open: number, value: Span): void => {
    const type = parseParameter(code, code.inside(open));
    if (type && type.declarator.name < 0 && type.declarator.extents.length === 0) give(type, value);
  };

  for (const variable of names.variables.all) {
    const { initializer, end, extents, reference } = variable.declarator;
    if (code.text(initializer) === "=" && (reference || extents.length === 0))
      give(variable, { start: initializer + 1, end });
  }
  const { result } = callableOf(code, definition);
  for (const { kind, start, end } of allStatements(program.bodyOf(definition))) {
    if (kind === "simple" && code.text(start) === "return") give(result, { start: start + 1, end: end - 1 });
  }
  for (let at = definition.body; at < definition.end; at++) {
    const text = code.text(at);
    if (text.endsWith("_cast") && code.opensTemplate(at + 1)) {
      cast(at + 1, code.inside(code.after(at + 1)));
    } else if (code.isIdentifier(at)) {
      checkCall(operands, at, report);
      if (code.isMemberName(at)) checkObject(operands, at, report);
    } else if (text === "(") {
      const isCall = code.isIdentifier(at - 1) && code.text(at - 1) !== "return";
      if (!isCall && isCast(code, at)) cast(at, unaryAt(code.after(at)));
    } else if (text === "&") {
      const isUnary = hasAddressTaken(code, at + 1) && !/^(>|\+\+|--)$/.test(code.text(at - 1));
      if (isUnary && operands.of(unaryAt(at + 1)).isComponent) report(at, `${noAddress}: ${copyIt}`);
    } else if (isStep(text)) {
      const follows = code.endsOperand(at - 1) && !code.isIdentifier(at + 1);
      checkStore(operands, follows ? { start: operandStart(code, at - 1), end: at } : unaryAt(at + 1), report);
    } else if (assignments.has(text) && !names.declaring.has(at)) {
      const target = assignedBy(code, at);
      if (!target) continue;
      checkStore(operands, target, report);
      const wanted = text === "=" ? operands.of(target).target?.space : undefined;
      const value = { start: at + 1, end: wanted ? expressionEnd(code, at + 1) : at };
      const message = pointerMismatch(wanted, operands.of(value).target?.space);
      if (message) report(value.start, message);
    }
  }
}
