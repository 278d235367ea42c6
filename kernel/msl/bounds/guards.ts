// Puts checks round the accesses of a user's shader, for the stray ones that memory protection cannot see: those just
// before a buffer on the CPU, and all on a GPU. native/metal_stdlib/runtime/bounds.h has the macros that it writes.
import type { ArgumentLayout } from "../argument-layout.js";
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelSignature } from "../shader.js";
import type { Declaration } from "../syntax/declarations.js";
import { hasLambda, isStoredTo } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { hasSpecifier, parseParameter } from "../syntax/variables.js";
import { isThreadgroupVariable } from "../translate/address-spaces.js";
import type { Edits } from "../translate/edits.js";
import { variablesNamed } from "../translate/spaces-of-expressions.js";
import { Flows } from "./flows.js";
import { forwardAmong } from "./forward.js";
import { Origins, mayBeAliased } from "./origins.js";
import { type Place, mayLeaveRoot, placesIn } from "./places.js";
import { Regions } from "./regions.js";
import { repeatableAmong, steeringValues } from "./repeatable.js";
import type { Value } from "./values.js";

/**
 * How a place is checked: by its index into a parameter that never moves, against the threadgroup variable that it
 * names, or by its address.
 */
type Check = Place & { readonly by: "index" | "variable" | "address" };

/** The accesses that a build leaves unchecked. See forward.ts and repeatable.ts. */
export type Unchecked = "forward" | "repeatable";

export interface KernelGuards {
  /** The macros that say what each check allows. */
  readonly defines: readonly string[];
  readonly checksAddresses: boolean;
  /** How many checks are left out, and the values that decide what those would find. */
  readonly skippedChecks: number;
  steeringValues(): readonly Value[];
}

export class Guards {
  private readonly checks = new Map<Declaration, Check[]>();
  /** The threadgroup variables whose addresses a function hands out. */
  private readonly escapes = new Map<Declaration, number[]>();

  constructor(
    private readonly program: Program,
    private readonly edits: Edits,
  ) {}

  /** Gives a kernel a last parameter, through which its indices are checked. */
  addParameter(kernel: Declaration): void {
    const { code } = this.program;
    const spans = parameterSpans(code, kernel);
    // Only the first declaration of a template may give a default.
    const isEarlier = (other: Declaration): boolean =>
      other.start < kernel.start &&
      other.kind === "function" &&
      other.body < 0 &&
      parameterSpans(code, other).length === spans.length;
    const isSpecial = this.program.isInstantiation(kernel) || code.text(kernel.template + 1) === ">";
    const isPrimary = !isSpecial && !this.program.named(code.text(kernel.name)).some(isEarlier);
    if (spans.length === 0) this.edits.remove(code.inside(kernel.parameters));
    // The default lets one kernel call another.
    this.edits.replace(
      code.partner(kernel.parameters),
      `${spans.length > 0 ? "," : ""} _mb::Guard _mb_guard${isPrimary ? " = {}" : ""})`,
    );
  }

  guard(definition: Declaration, isKernel: boolean): void {
    const { program, edits } = this;
    const { code } = program;
    const body = code.inside(definition.body);
    const seesGuard = isKernel && !hasLambda(code, body) && code.where(body, (text) => text === "struct").length === 0;
    const fixed = seesGuard ? this.fixedPointers(definition) : new Map<string, number>();
    const variables = seesGuard ? this.threadgroupVariables(definition) : new Map<string, number>();
    const checks = placesIn(program, definition).flatMap((place): Check[] => {
      const { id, form, start, root, isWhole, isGeneric } = place;
      const name = code.text(root);
      const position = fixed.get(name);
      if (position !== undefined && form === "element" && start === root && id === root + 1) {
        edits.replace(id, `[_MB_INDEX(_MB_CHECK_${id}, ${position}, ${name}, ${isWhole})((`);
        edits.replace(code.partner(id), "))]");
        return [{ ...place, by: "index" }];
      }
      const variable = variables.get(name);
      if (variable !== undefined && form === "element" && !mayLeaveRoot(program, place)) {
        edits.wrap(place, `_MB_WITHIN(_MB_CHECK_${id}, ${isWhole}, ${variable}, ${name})(`, ")");
        return [{ ...place, by: "variable" }];
      }
      const regions = `${isGeneric ? `_mb::is_pointer<_mb::Bare<decltype(${name})>> * ` : ""}_MB_CHECK_${id}`;
      edits.wrap(place, `${form === "element" ? "_MB_AT" : "_MB_THROUGH"}(${regions}, ${isWhole})(`, ")");
      return [{ ...place, by: "address" }];
    });
    this.checks.set(definition, checks);

    const used = new Set(checks.filter(({ by, isWhole }) => by === "variable" && isWhole).map(({ root }) => root));
    const escapes = code
      .where(body, (text, at) => (variables.get(text) ?? at) < at && !code.isMemberName(at))
      .filter((at) => !used.has(at) || this.mayDecay(definition, at));
    const variableAt = (at: number): number => variables.get(code.text(at))!;
    for (const at of escapes) edits.replace(at, `_MB_NOTED(_MB_NOTE_${variableAt(at)}, ${code.text(at)})`);
    this.escapes.set(definition, escapes.map(variableAt));
  }

  /** `isUsed` picks the functions of a build. */
  forKernel(
    kernel: KernelSignature,
    layout: ArgumentLayout,
    isUsed: (definition: Declaration) => boolean,
    unchecked: Unchecked | undefined,
  ): KernelGuards {
    const { program } = this;
    const checks = [...this.checks].flatMap(([definition, found]) => (isUsed(definition) ? found : []));
    const noted = new Set([...this.escapes].flatMap(([definition, found]) => (isUsed(definition) ? found : [])));
    const origins = new Origins(program, kernel, noted);
    const regions = new Regions(program, kernel, layout);
    const isReached = ({ definition }: Check): boolean =>
      definition.isMember
        ? kernel.uses.has(definition.scope.at(-1)!)
        : kernel.uses.has(program.code.text(definition.name));
    const flows = new Flows(program, kernel);
    // On a GPU, a stray store could spoil another buffer, so none goes unchecked.
    const isCandidate = ({ by, isStore }: Check): boolean =>
      unchecked === "forward" ? by !== "index" : !isStore || by === "variable";
    const candidates = unchecked ? checks.filter((check) => isReached(check) && isCandidate(check)) : [];
    const skipped = new Set((unchecked === "forward" ? forwardAmong : repeatableAmong)(candidates, flows, layout));
    let steering: Value[] | undefined;
    const defines = checks.map((check) => {
      const isOn = isReached(check) && !skipped.has(check);
      const allowed =
        isOn && check.by === "address" && regions.allow(origins.of(check.definition, check), check.isStore);
      return `#define _MB_CHECK_${check.id} ${allowed || Number(isOn)}`;
    });
    const movesMatrices = kernel.uses.has("simdgroup_load") || kernel.uses.has("simdgroup_store");
    const anywhere = (isStore: boolean): string => (movesMatrices ? regions.allow(new Set(["unknown"]), isStore) : "0");
    defines.push(`#define _MB_MATRIX_LOADS ${anywhere(false)}`, `#define _MB_MATRIX_STORES ${anywhere(true)}`);
    for (const variable of noted) defines.push(`#define _MB_NOTE_${variable} ${regions.noteOf(variable)}`);
    return {
      defines: [...defines, ...regions.defines()],
      checksAddresses: regions.areUsed,
      skippedChecks: skipped.size,
      steeringValues: () => (steering ??= steeringValues([...skipped], flows, layout)),
    };
  }

  /** By name, the positions of the buffer parameters that always point to the start of their buffers. */
  private fixedPointers(kernel: Declaration): Map<string, number> {
    const { program } = this;
    const { code } = program;
    const body = code.inside(kernel.body);
    const fixed = new Map<string, number>();
    parameterSpans(code, kernel).forEach((span, position) => {
      const parameter = parseParameter(code, span);
      if (parameter?.declarator.pointers !== 1 || hasSpecifier(code, parameter, "threadgroup")) return;
      const name = code.text(parameter.declarator.name);
      const moves = (at: number): boolean =>
        mayBeAliased(program, at) || (!/^(\[|->)$/.test(code.text(at + 1)) && isStoredTo(code, at));
      const mentions = code.where(body, (text, at) => text === name && !code.isMemberName(at));
      const isHidden = variablesNamed(program, kernel, mentions.at(-1) ?? -1).length > 1;
      if (!isHidden && !mentions.some(moves)) fixed.set(name, position);
    });
    return fixed;
  }

  /** The declaring tokens of a function's threadgroup variables, but for those whose names mean anything else there. */
  private threadgroupVariables(definition: Declaration): Map<string, number> {
    const { program } = this;
    const { code } = program;
    const locals = localVariables(code, program.bodyOf(definition));
    const names = [
      ...parameterSpans(code, definition).flatMap((span) => parseParameter(code, span)?.declarator ?? []),
      ...locals.flatMap(({ declarators }) => declarators),
    ].map(({ name }) => code.text(name));
    const isUnique = (name: string): boolean =>
      names.indexOf(name) === names.lastIndexOf(name) && program.named(name).every(({ isMember }) => isMember);
    return new Map(
      locals
        .filter((variables) => isThreadgroupVariable(code, variables))
        .flatMap(({ declarators }) => declarators.filter(({ pointers }) => pointers === 0))
        .map(({ name }) => [code.text(name), name] as const)
        .filter(([name]) => isUnique(name)),
    );
  }

  /** Whether the mention of an array at `at` has too few subscripts to reach an element. */
  private mayDecay(definition: Declaration, at: number): boolean {
    const { code } = this.program;
    const [{ declarator }] = variablesNamed(this.program, definition, at);
    let end = at + 1;
    return declarator.extents.some(() => code.text(end) !== "[" || (end = code.after(end)) < 0);
  }
}
