// In phases a simdgroup_matrix is stored whole, once for each SIMD group, and the group's first lane does its work.
import type { KernelSignature } from "../shader.js";
import type { Code, Span } from "../syntax/code.js";
import { argumentsOf, assignedBy, isStep, operandStart } from "../syntax/expressions.js";
import { hasSpecifier } from "../syntax/variables.js";
import { assignments } from "../syntax/vocabulary.js";
import type { Edits } from "../translate/edits.js";
import { type Local, type Locals, initializerOf } from "./locals.js";
import { Unsplittable } from "./uniformity.js";

const matrixType = /^simdgroup_(matrix|\w+8x8)$/;
export const matrixFunction = /^simdgroup_(load|store|multiply|multiply_accumulate)$/;

export const usesMatrices = ({ uses }: KernelSignature): boolean => [...uses].some((name) => matrixType.test(name));

export class Matrices {
  /** The variables that are known to be matrices, arrays of them, or pointers to them. Each thread has any other. */
  readonly locals = new Set<Local>();
  /** The mentions that lead to a lane's own two elements, each with the `(` of its thread_elements. */
  private readonly elements = new Map<number, number>();

  constructor(
    private readonly code: Code,
    private readonly variables: Locals,
    private readonly body: Span,
  ) {
    for (const at of code.where(body, (text) => text === "thread_elements")) {
      const root = this.rootOf({ start: operandStart(code, at), end: at - 1 });
      if (root === undefined) continue;
      this.elements.set(root, at + 1);
      this.locals.add(variables.at(root)!);
    }
    for (const at of code.where(body, (text, each) => matrixFunction.test(text) && argumentsOf(code, each) >= 0)) {
      const operands = code.split(code.inside(argumentsOf(code, at)));
      for (const operand of code.text(at).includes("multiply") ? operands : operands.slice(0, 1)) {
        const root = this.rootOf(operand);
        if (root !== undefined) this.locals.add(variables.at(root)!);
      }
    }
    for (const local of variables.all) {
      const follows = local.declarator.pointers > 0 || hasSpecifier(code, local, "auto");
      if (matrixType.test(code.text(code.find(local.type, "<") - 1)) || (follows && this.workIn(initializerOf(local))))
        this.locals.add(local);
    }
    // What a pointer leads to must be shared if the pointer is.
    for (const local of [...this.locals].filter(({ declarator }) => declarator.pointers > 0)) {
      if (!this.workIn(initializerOf(local))) throw new Unsplittable();
    }
    if ([...this.locals].some(({ isAlias }) => isAlias)) throw new Unsplittable();
  }

  /** The tokens whose statements a SIMD group runs once. */
  get uses(): number[] {
    const declared = [...this.locals].map(({ declarator }) => declarator.name);
    return [...declared, ...this.code.where(this.body, (_, at) => this.isUse(at))];
  }

  /** Whether a SIMD group runs this code once. */
  workIn(span: Span): boolean {
    const { code } = this;
    if (code.where(span, (_, at) => this.isUse(at)).length === 0) return false;
    const changesAnother = (text: string, at: number): boolean => {
      const target = assignments.has(text) && at > span.start ? assignedBy(code, at) : undefined;
      const root = target && this.rootOf(target);
      return isStep(text) || this.elements.has(at) || (!!target && !this.locals.has(this.variables.at(root ?? -1)!));
    };
    if (code.where(span, changesAnother).length > 0) throw new Unsplittable();
    return true;
  }

  passLanes(edits: Edits): void {
    for (const open of this.elements.values()) edits.replace(open, "(_mb_lane.slot");
  }

  private isUse(at: number): boolean {
    return (
      matrixFunction.test(this.code.text(at)) || (this.locals.has(this.variables.at(at)!) && !this.elements.has(at))
    );
  }

  /** The variable's token in `m`, `m[i]` or `(*m)`. */
  private rootOf({ start, end }: Span): number | undefined {
    const { code } = this;
    const isDereferenced = code.words({ start, end: start + 2 }).join("") === "(*" && code.after(start) === start + 4;
    const root = isDereferenced ? start + 2 : start;
    const rest = code.outermost({ start: code.after(start), end });
    return this.variables.at(root) && rest.every((at) => code.text(at) === "[") ? root : undefined;
  }
}
