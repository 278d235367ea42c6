import { type ArgumentLayout, layOutArguments } from "../argument-layout.js";
import { Guards, type KernelGuards, type Unchecked } from "../bounds/guards.js";
import { withChecks } from "../checks/checks.js";
import { castsIn, conversionsIn } from "../conversions/conversions.js";
import { instrument } from "../debug/instrument.js";
import type { Outline } from "../debug/outline.js";
import { inlineHelpers } from "../inlining/inlining.js";
import { lanesStayTogether } from "../phases/convergence.js";
import { splitIntoPhases } from "../phases/phases.js";
import { definedQueries } from "../reflect/function-constants.js";
import { stageOf } from "../reflect/kernels.js";
import { enforceRules } from "../rules/rules.js";
import type { KernelSignature, Shader } from "../shader.js";
import { ShaderError } from "../shader-error.js";
import { headersFor, simdFunctions, intrinsicsFor } from "../standard-library.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { localVariables } from "../syntax/statements.js";
import { eraseAddressSpaces, shareThreadgroupVariables, unlockThreadgroupAtomics } from "./address-spaces.js";
import { foldSharedConstants, relaxConstexpr } from "./constants.js";
import { Edits, type Line } from "./edits.js";
import { entryPoint } from "./entry.js";
import { completeInitializers, completeTemporaries } from "./initializers.js";
import { callersOf, keepLanesTogether } from "./lockstep.js";
import { callStatementExpressions, maskShiftCounts, unifyConditionalArms } from "./operators.js";
import { preferWidening, rivalledFunctions } from "./overload-ranks.js";
import { separateOverloads } from "./overloads.js";
import { allowMisalignedWords } from "./misaligned.js";
import { markPaths } from "./paths.js";
import { admitAnonymousStructs, constrainMemberSpecializations, redundantConstructors } from "./records.js";
import { rejectWhatCannotRun } from "./rejections.js";
import { type Schedule, knowsItsGroup, plainSchedule } from "./schedule.js";
import { deduceVectorLengths, renameRedefinedTraits, respell } from "./spelling.js";
import { rewriteSwizzles } from "./swizzles.js";

export interface Specialization {
  readonly kernel: KernelSignature;
  readonly layout: ArgumentLayout;
  /** The components of each function constant that was given. */
  readonly constants: ReadonlyMap<string, readonly (number | bigint)[]>;
  /** A user's kernel, whose accesses are checked. */
  readonly guarded: boolean;
  readonly unchecked?: Unchecked;
}

type Override = { end: number; lines: Line[] };

const generated = (text: string): Line => ({ text, token: undefined });

/** A shader as C++, which both the system's compiler and NVRTC accept. */
export class Translation {
  private readonly edits: Edits;
  /** Declarations that no build includes. */
  private readonly omitted: Set<Declaration>;
  private readonly colourFields: boolean;
  private readonly guards: Guards;

  constructor(private readonly shader: Shader) {
    const { program } = shader;
    const { code } = program;
    this.omitted = new Set([
      ...program.declarations.filter((each) => program.isInstantiation(each)),
      ...graphicsOnly(shader),
      ...redundantConstructors(program),
    ]);
    const dropped = [...this.omitted];
    const kept = program.declarations.filter(
      (each) =>
        !this.omitted.has(each) &&
        !(each.isMember && dropped.some(({ start, end }) => start < each.start && each.start < end)),
    );
    // The tests hold our own shaders to the rules, which saves each kernel's start the time.
    const marks = shader.isBuiltIn ? [] : enforceRules(shader, kept);
    for (const declaration of shader.isInlined ? [] : kept) rejectWhatCannotRun(program, declaration, shader.isBuiltIn);

    const edits = (this.edits = new Edits(code));
    eraseAddressSpaces(edits);
    this.colourFields = rewriteSwizzles(edits).colourFields;
    maskShiftCounts(edits);
    respell(edits, shader.isBuiltIn);
    renameRedefinedTraits(program, edits);
    deduceVectorLengths(program, edits);
    foldSharedConstants(program, edits);
    relaxConstexpr(program, edits);
    admitAnonymousStructs(program, edits);
    constrainMemberSpecializations(program, edits);
    for (const declaration of separateOverloads(program, edits)) this.omitted.add(declaration);

    const collective = callersOf(program, (name) => simdFunctions.has(name));
    this.guards = new Guards(program, edits);
    const waiting = callersOf(program, (name) => name === "threadgroup_barrier");
    const hasSmallFloats = code.tokens.some(({ kind, text }) =>
      (kind === "number" ? /(h|bf)$/i : /^(packed_|simdgroup_)?(half|bfloat)/).test(text),
    );
    const saturateConversions = (shader.isBuiltIn ? castsIn : conversionsIn)(program, edits);
    for (const declaration of kept.filter(({ kind }) => kind === "other")) saturateConversions(declaration);
    for (const declaration of kept.filter(({ kind }) => kind === "function")) {
      const isKernel = stageOf(code, declaration) === "kernel";
      if (isKernel) this.guards.addParameter(declaration);
      if (!isFunctionDefinition(declaration)) continue;
      const locals = localVariables(code, program.bodyOf(declaration));
      shareThreadgroupVariables(edits, locals);
      this.guards.guard(declaration, isKernel);
      unlockThreadgroupAtomics(program, edits, declaration);
      if (hasSmallFloats) preferWidening(program, edits, declaration);
      if (hasSmallFloats) unifyConditionalArms(edits, code.inside(declaration.body));
      if (!shader.isBuiltIn) allowMisalignedWords(edits, code.inside(declaration.body));
      saturateConversions(declaration);
      for (const variables of locals) completeInitializers(edits, variables);
      completeTemporaries(edits, code.inside(declaration.body));
      callStatementExpressions(edits, code.inside(declaration.body));
      markPaths(program, edits, declaration, waiting);
      keepLanesTogether(program, edits, declaration, collective, waiting);
    }
    // Last, so that they go round the bounds checks.
    for (const mark of marks) mark(edits);
  }

  /** The whole library, for the compiler to look for errors in. */
  whole(): Line[] {
    return this.assemble(this.withConstants(undefined), () => true);
  }

  guardsOf({ kernel, layout, unchecked }: Pick<Specialization, "kernel" | "layout" | "unchecked">): KernelGuards {
    return this.guards.forKernel(kernel, layout, (declaration) => this.isUsedBy(kernel, declaration), unchecked);
  }

  /** One kernel and its entry point. */
  kernel(specialization: Specialization): Line[] {
    return this.withEntry(
      specialization,
      this.withConstants(specialization.constants),
      plainSchedule(specialization.kernel, !specialization.guarded),
    );
  }

  /** The same, with what the checker needs to see besides loads and stores. */
  kernelWithChecks(specialization: Specialization): Line[] {
    const { kernel, constants } = specialization;
    const { program } = this.shader;
    const used = program.declarations.filter((each) => !this.omitted.has(each) && this.isUsedBy(kernel, each));
    const edits = withChecks(program, this.withConstants(constants), used);
    const lines = this.withEntry(specialization, edits, plainSchedule(kernel, false));
    const end = lines.findIndex(({ text }) => text.startsWith("_MB_SHOW_LINES"));
    return lines.toSpliced(end, 0, generated('#include "runtime/checks.h"'));
  }

  /** The same for `kernel.debug`, with what the numbers in its logs stand for. */
  recordedKernel(specialization: Specialization): { lines: Line[]; outline: Outline } {
    const { kernel, constants } = specialization;
    const { program } = this.shader;
    const edits = this.withConstants(constants);
    const dropped = [...this.omitted];
    const used = program.declarations.filter(
      (each) =>
        this.isUsedBy(kernel, each) && !dropped.some(({ start, end }) => start <= each.start && each.start < end),
    );
    const outline = instrument(program, edits, used);
    return { lines: this.withEntry(specialization, edits, "fibers"), outline };
  }

  /** The same for the CPU's fast path, where that applies. */
  kernelInPhases(specialization: Specialization, vectorizes: boolean): Line[] | undefined {
    const { kernel, constants } = specialization;
    const edits = this.withConstants(constants);
    const lines = splitIntoPhases(this.shader, kernel, edits, vectorizes);
    const schedule = knowsItsGroup(kernel) ? "phases" : "merged_phases";
    return lines && this.withEntry(specialization, edits, schedule, { end: kernel.definition.end, lines });
  }

  /** The same, once the kernel's helpers and lambdas are inlined. A mistake in those may then go unnoticed. */
  inlinedInPhases(specialization: Specialization, vectorizes: boolean): Line[] | undefined {
    try {
      const shader = inlineHelpers(this.shader, specialization.kernel);
      const kernel = shader?.signature(specialization.kernel.name);
      if (!shader || !kernel) return undefined;
      const layout = layOutArguments(
        kernel,
        specialization.layout.placements.map(({ form }) => form),
      );
      return new Translation(shader).kernelInPhases({ ...specialization, kernel, layout }, vectorizes);
    } catch (error) {
      if (error instanceof ShaderError) return undefined;
      throw error;
    }
  }

  private isUsedBy(kernel: KernelSignature, declaration: Declaration): boolean {
    const { program, hasOneBuild: whole } = this.shader;
    const names = program.namesOf(declaration);
    return whole || declaration.isMember || names.length === 0 || names.some((name) => kernel.uses.has(name));
  }

  private withEntry(specialization: Specialization, edits: Edits, schedule: Schedule, body?: Override): Line[] {
    const { kernel, layout, guarded } = specialization;
    const isUsed = (declaration: Declaration): boolean => this.isUsedBy(kernel, declaration);
    return [
      ...(guarded ? ["#define _MB_GUARDED", ...this.guardsOf(specialization).defines] : []).map(generated),
      ...(!body && lanesStayTogether(this.shader, kernel) ? [generated("#define _MB_LANES_STAY_TOGETHER")] : []),
      ...(body ? [generated("#define _MB_PHASES")] : []),
      ...this.assemble(edits, isUsed, kernel.uses, new Map(body && [[kernel.definition.body, body]])),
      ...entryPoint(edits, kernel, { layout, schedule, guarded }),
    ];
  }

  private assemble(
    edits: Edits,
    isUsed: (declaration: Declaration) => boolean,
    alsoUsed: Iterable<string> = [],
    overrides = new Map<number, Override>(),
  ): Line[] {
    const { program } = this.shader;
    for (const declaration of program.declarations) {
      if (this.omitted.has(declaration) || !isUsed(declaration))
        overrides.set(declaration.start, { end: declaration.end, lines: [] });
    }
    const body = edits.render(program.code.all, (at) => overrides.get(at));
    const names = new Set([...body.map(({ token }) => token?.text ?? ""), ...alsoUsed]);
    return [
      ...(this.colourFields ? ["#define _MB_COLOUR_FIELDS"] : []).map(generated),
      ...(names.has("thread_elements") ? ["#define _MB_APPLE_MATRIX_LAYOUT"] : []).map(generated),
      ...rivalledFunctions(program, names).map(generated),
      ...[...headersFor(names), ...(this.shader.isBuiltIn ? intrinsicsFor(names) : [])].map((header) =>
        generated(`#include "${header}"`),
      ),
      generated("_MB_SHOW_LINES namespace { namespace msl {"),
      ...body,
      generated("} }"),
    ];
  }

  private withConstants(given: Specialization["constants"] | undefined): Edits {
    const edits = this.edits.fork();
    for (const { name, type, declaration } of this.shader.functionConstants) {
      const scalar = type.kind === "vector" ? type.element.name : type.name;
      // One, not zero, stands in for a value that is missing: other constants may divide by it.
      const parts = (given?.get(name) ?? [given ? 0 : 1]).map((value) => `${scalar}(${literal(value)})`);
      edits.collapse(declaration, `constexpr ${type.name} ${name} = ${type.name}(${parts.join(", ")});`);
    }
    for (const query of definedQueries(edits.code)) edits.collapse(query, String(given?.has(query.name) ?? true));
    return edits;
  }
}

function literal(value: number | bigint): string {
  if (typeof value === "bigint") return `${BigInt.asUintN(64, value)}ul`;
  if (Number.isNaN(value)) return "_mb::not_a_number";
  return Number.isFinite(value)
    ? `${Object.is(value, -0) ? "-" : ""}${value.toExponential()}`
    : `${value < 0 ? "-" : ""}_mb::infinity`;
}

/** Vertex and fragment functions, and whatever only they use. */
function graphicsOnly({ program }: Shader): Declaration[] {
  const outer = program.declarations.filter(({ isMember }) => !isMember);
  const graphics = outer.filter(
    (declaration) => !/^(kernel|visible|stitchable)$/.test(stageOf(program.code, declaration) ?? "kernel"),
  );
  if (graphics.length === 0) return [];
  const theirs = program.namesReachedFrom(graphics);
  const isAmong = (names: ReadonlySet<string>, declaration: Declaration): boolean =>
    program.namesOf(declaration).some((name) => names.has(name));
  const isKernel = (declaration: Declaration): boolean => stageOf(program.code, declaration) === "kernel";
  const needed = program.namesReachedFrom(
    outer.filter((each) => isKernel(each) || (!graphics.includes(each) && !isAmong(theirs, each))),
  );
  return outer.filter(
    (declaration) => graphics.includes(declaration) || (isAmong(theirs, declaration) && !isAmong(needed, declaration)),
  );
}
