// An access is *repeatable* if the grid and the arguments that are passed by value decide whether it happens, and
// where. Once a dispatch has made it in bounds, so will every other with the same grid, values and buffer sizes.
import type { ArgumentLayout } from "../argument-layout.js";
import type { Local } from "../phases/locals.js";
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelSignature } from "../shader.js";
import type { Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { hasLambda } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { type Call, callsOf } from "./calls.js";
import { DataFlow } from "./data-flow.js";

interface Access extends Span {
  readonly definition: Declaration;
}

/** An argument that is passed by value, or a field of one, and its place among a dispatch's constants. */
export interface Value {
  readonly parameter: string;
  readonly field?: string;
  readonly offset: number;
  readonly size: number;
}

function valuesOf({ placements }: ArgumentLayout): Value[] {
  return placements.flatMap(({ parameter, form, offset }): Value[] => {
    const type = form === "value" && parameter.kind === "buffer" ? parameter.data! : undefined;
    if (type?.kind !== "struct") return type ? [{ parameter: parameter.name, offset, size: type.size }] : [];
    return type.fields.map((each) => ({
      parameter: parameter.name,
      field: each.name,
      offset: offset + each.offset,
      size: each.type.size,
    }));
  });
}

export class Repeatability {
  private readonly values: readonly Value[];
  private readonly calls = new Map<Declaration, Call[] | undefined>();
  /** An operator or a constructor could change a variable with no mention that shows it. */
  private readonly hasImplicitCalls: boolean;

  constructor(
    private readonly program: Program,
    private readonly kernel: KernelSignature,
    private readonly layout: ArgumentLayout,
  ) {
    this.values = valuesOf(layout);
    this.hasImplicitCalls = program.declarations.some(
      ({ kind, isMember, name, scope }) =>
        kind === "function" && (isMember ? kernel.uses.has(scope.at(-1)!) : program.code.text(name) === "operator"),
    );
  }

  /** Those that are repeatable even if the `varying` values change. */
  among<T extends Access>(accesses: readonly T[], varying: readonly Value[] = []): T[] {
    const flows = new Map<Declaration, DataFlow | undefined>();
    const flowOf = (definition: Declaration): DataFlow | undefined => {
      if (!flows.has(definition)) {
        // Overloads that call each other look like a recursion.
        flows.set(definition, undefined);
        if (this.isPlain(definition))
          flows.set(
            definition,
            definition === this.kernel.definition ? this.kernelFlow(varying) : this.helperFlow(definition, flowOf),
          );
      }
      return flows.get(definition);
    };
    return accesses.filter((access) => flowOf(access.definition)?.isRepeatable(access));
  }

  /** The values that these repeatable accesses depend on. A seed or a time is seldom among them. */
  steeringValues(accesses: readonly Access[]): Value[] {
    const varying: Value[] = [];
    for (const value of this.values)
      if (this.among(accesses, [...varying, value]).length === accesses.length) varying.push(value);
    return this.values.filter((value) => !varying.includes(value));
  }

  private isPlain(definition: Declaration): boolean {
    const { code } = this.program;
    const body = code.inside(definition.body);
    const own = code.text(definition.name);
    const nests = (text: string, at: number): boolean =>
      /^(struct|class|union|goto)$/.test(text) || (text === own && code.text(at + 1) === "(");
    const hasPlainParameters = parameterSpans(code, definition).every((span) => parseParameter(code, span));
    return (
      hasPlainParameters && !this.hasImplicitCalls && !hasLambda(code, body) && code.where(body, nests).length === 0
    );
  }

  private kernelFlow(varying: readonly Value[]): DataFlow {
    const { code } = this.program;
    const isKnownValue = ({ name, statement }: Local, at: number): boolean => {
      const field = code.text(at + 1) === "." ? code.text(at + 2) : undefined;
      const isMeant = (value: Value): boolean =>
        value.parameter === name && (!value.field || !field || value.field === field);
      return !statement && this.isPassedByValue(name) && !varying.some(isMeant);
    };
    return new DataFlow(this.program, this.kernel, { isKnownValue, startsTainted: () => false });
  }

  private isPassedByValue(name: string): boolean {
    return this.layout.placements.some(({ parameter, form }) => parameter.name === name && form === "value");
  }

  private helperFlow(
    helper: Declaration,
    flowOf: (definition: Declaration) => DataFlow | undefined,
  ): DataFlow | undefined {
    const { program, kernel } = this;
    if (!this.calls.has(helper)) this.calls.set(helper, callsOf(program, kernel, helper));
    const calls = this.calls.get(helper);
    if (!calls?.every(({ caller, at }) => flowOf(caller)?.isConditional(at) === false)) return undefined;
    const spans = parameterSpans(program.code, helper);
    const startsTainted = ({ declarator }: Local): boolean =>
      calls.some(({ caller, arguments: given }) => {
        const argument = given[spans.findIndex(({ end }) => declarator.name < end)];
        return argument !== undefined && flowOf(caller)!.taints(declarator.pointers > 0, argument);
      });
    // A reference to an argument of the kernel that is passed by value is as well known as that.
    const isKnownValue = ({ statement, specifiers }: Local): boolean =>
      !statement && program.code.words(specifiers).includes("constant");
    return new DataFlow(program, { definition: helper, parameters: [] }, { isKnownValue, startsTainted });
  }
}
