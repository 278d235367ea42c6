// Our library takes more types than Apple's, whose overloads are listed one by one. A user's calls are marked, so that
// the compiler, which has the types, holds them to Apple's list. native/metal_stdlib/strict.h has the tests.
import { isOverloadedByType, opensMetal, simdFunctions } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import { namespaceAdvice } from "../translate/advice.js";
import type { Edits } from "../translate/edits.js";
import type { Operands } from "./operands.js";
import type { Report } from "./report.js";

const memoryFlag = /^mem_(none|device|threadgroup|texture|threadgroup_imageblock|object_data)$/;
const atomicCall = /^atomic_(\w+)_explicit$/;
const takesLaneData = (name: string): boolean =>
  simdFunctions.has(name) && /^(simd|quad)_(?!all|any|ballot|active|is_)/.test(name);

function kindOfAtomic(operation: string): string {
  if (/^fetch_(add|sub)$/.test(operation)) return "arithmetic";
  return operation.startsWith("fetch_") ? "integer" : /^(min|max)$/.test(operation) ? "wide" : "access";
}

function checkAtomic(operands: Operands, operation: string, values: readonly Span[], report: Report): void {
  const { code } = operands;
  const object = operands.of(values[0]).target;
  if (operation.startsWith("fetch_") && object?.space === "threadgroup" && object.data?.name === "float")
    report(
      values[0].start,
      "an atomic_float can be added to only in device memory: in a threadgroup, use simd_sum, or an atomic_int in fixed point",
    );
  for (const { end } of values) {
    if (/^memory_order_(acquire|release|acq_rel|seq_cst)$/.test(code.text(end - 1)))
      report(
        end - 1,
        "Metal's atomic functions take only memory_order_relaxed: order memory with a barrier or atomic_thread_fence",
      );
  }
}

/** Whether a barrier's argument is a literal, a name that stands nowhere else, or a flag that Metal lacks. */
function isNoFlag({ code }: Operands, value: Span): boolean {
  const [first, last] = [code.text(value.start), code.text(value.end - 1)];
  if (code.text(value.end - 3) === "mem_flags") return !memoryFlag.test(last);
  if (value.end > value.start + 1 || memoryFlag.test(first)) return false;
  return /^(\d|true$|false$)/.test(first) || code.where(code.all, (text) => text === first).length === 1;
}

/** Leaves a rule for the compiler to apply. */
export type Mark = (edits: Edits) => void;

/** What the source's `using` statements bring in. */
export interface Imports {
  has(name: string): boolean;
  /** Whether that may include overloads from `fast::` or `precise::`, which have one each, and so no ambiguity. */
  isExempt(name: string): boolean;
}

export function importsOf(code: Code): Imports {
  const isOpen = opensMetal(code.words(code.all));
  const statements = code
    .where(code.all, (text) => text === "using")
    .map((start) => code.words({ start, end: code.find({ start, end: code.tokens.length }, ";") }));
  const others = statements.filter((words) => words.includes("fast") || words.includes("precise"));
  const isExempt = (name: string): boolean => others.some((words) => words[1] === "namespace" || words.includes(name));
  return { isExempt, has: (name) => isOpen || isExempt(name) || statements.some((words) => words.includes(name)) };
}

export function checkLibraryCalls(operands: Operands, imports: Imports, report: Report): Mark[] {
  const marks: Mark[] = [];
  const { code, program, definition, names } = operands;
  const isCall = (_: string, at: number): boolean => code.text(at + 1) === "(" && code.isIdentifier(at);
  for (const at of code.where(code.inside(definition.body), isCall)) {
    const name = code.text(at);
    const isOurs =
      !code.isMemberName(at) &&
      (code.text(at - 1) !== "::" || code.text(at - 2) === "metal") &&
      program
        .named(name)
        .every(({ isMember }) => isMember && !definition.isMember && code.text(definition.name - 1) !== "::") &&
      names.variables.named(name).length + names.callables.named(name).length === 0 &&
      !code.words({ start: definition.start, end: definition.body }).includes(name);
    if (!isOurs) continue;
    const values = code.split(code.inside(at + 1));
    const operation = atomicCall.exec(name)?.[1];
    if (/^(threadgroup|simdgroup)_barrier$/.test(name) && (values.length !== 1 || isNoFlag(operands, values[0]))) {
      report(
        values.length === 1 ? values[0].start : at,
        `${name} takes one argument, the memory to order: write mem_flags::mem_threadgroup, or mem_device, mem_texture or mem_none`,
      );
    } else if (isOverloadedByType(name) && code.text(at - 1) !== "::" && !imports.has(name)) {
      // CUDA has functions of the same names, which the compiler would take.
      report(at, namespaceAdvice(name));
    } else if (isOverloadedByType(name) && !imports.isExempt(name)) {
      marks.push((edits) => edits.replace(at, `${name}<_mb::Strict>`));
    } else if (operation && values.length > 0) {
      checkAtomic(operands, operation, values, report);
      marks.push((edits) => edits.wrap(values[0], `_mb::atomic_for<_mb::AtomicUse::${kindOfAtomic(operation)}>(`, ")"));
    } else if (takesLaneData(name) && values.length > 0) {
      marks.push((edits) => edits.wrap(values[0], "_mb::lane_data(", ")"));
    }
  }
  return marks;
}
