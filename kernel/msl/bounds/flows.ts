// Follows a taint from a kernel into the helper functions that it calls.
import type { Local } from "../phases/locals.js";
import { hasImplicitCalls } from "../phases/sync-points.js";
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelSignature } from "../shader.js";
import type { Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { hasLambda } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { type Call, callsOf } from "./calls.js";
import { DataFlow, type Taint } from "./data-flow.js";

export interface Access extends Span {
  readonly definition: Declaration;
}

type FlowOf = (definition: Declaration) => DataFlow | undefined;

export class Flows {
  private readonly calls = new Map<Declaration, Call[] | undefined>();
  private readonly hasImplicitCalls: boolean;

  constructor(
    readonly program: Program,
    readonly kernel: KernelSignature,
  ) {
    this.hasImplicitCalls = hasImplicitCalls(program, kernel);
  }

  /** The accesses that are sure to be free of a taint, which is given for the kernel's own parameters. */
  untainted<T extends Access>(accesses: readonly T[], taint: Taint): T[] {
    const flows = new Map<Declaration, DataFlow | undefined>();
    const flowOf: FlowOf = (definition) => {
      if (!flows.has(definition)) {
        // Overloads that call each other look like a recursion.
        flows.set(definition, undefined);
        if (this.isPlain(definition)) flows.set(definition, this.follow(definition, taint, flowOf));
      }
      return flows.get(definition);
    };
    return accesses.filter((access) => flowOf(access.definition)?.spares(access));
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

  private follow(definition: Declaration, taint: Taint, flowOf: FlowOf): DataFlow | undefined {
    const { program, kernel } = this;
    if (definition === kernel.definition) return new DataFlow(program, kernel, taint);
    if (!this.calls.has(definition)) this.calls.set(definition, callsOf(program, kernel, definition));
    const calls = this.calls.get(definition);
    if (!calls?.every(({ caller, at }) => flowOf(caller)?.isConditional(at) === false)) return undefined;
    const spans = parameterSpans(program.code, definition);
    const startsTainted = ({ declarator }: Local): boolean =>
      calls.some(({ caller, arguments: given }) => {
        const argument = given[spans.findIndex(({ end }) => declarator.name < end)];
        return argument === undefined || flowOf(caller)!.taints(declarator.pointers > 0, argument);
      });
    // What a constant reference names is as clean as the argument that it was given.
    const isKnownValue = ({ statement, specifiers }: Local): boolean =>
      !statement && program.code.words(specifiers).includes("constant");
    return new DataFlow(program, { definition, parameters: [] }, { ...taint, isKnownValue, startsTainted });
  }
}
