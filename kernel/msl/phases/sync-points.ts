import type { KernelSignature, Shader } from "../shader.js";
import { simdFunctions } from "../standard-library.js";
import { hasLambda } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import type { Statement } from "../syntax/statements.js";
import { callersOf } from "../translate/lockstep.js";

export interface SyncPoints {
  readonly body: Statement;
  /** Where the threads wait for each other. */
  readonly syncPoints: readonly number[];
  /** Functions whose results or effects differ between threads, whatever their arguments. */
  readonly impure: ReadonlySet<string>;
}

const isSync = (name: string): boolean => name === "threadgroup_barrier" || simdFunctions.has(name);

/** Whether an operator or a constructor could change a variable of the kernel with no mention that shows it. */
export function hasImplicitCalls({ code, declarations }: Program, { uses }: KernelSignature): boolean {
  return declarations.some(
    ({ kind, isMember, name, scope }) =>
      kind === "function" && (isMember ? uses.has(scope.at(-1)!) : code.text(name) === "operator"),
  );
}

/** Undefined unless all the kernel's barriers and SIMD calls, and all uses of its variables, stand plainly in its own body. */
export function findSyncPoints(
  { program, isInlined }: Shader,
  { definition, uses }: KernelSignature,
): SyncPoints | undefined {
  const { code } = program;
  const body = program.bodyOf(definition);
  const own = code.text(definition.name);
  const waiting = callersOf(program, isSync);
  const impure = callersOf(program, (name) => isSync(name) || /^(atomic_\w+_explicit|os_log\w*)$/.test(name));
  const syncsElsewhere = (name: string): boolean => name !== own && waiting.has(name) && program.named(name).length > 0;
  const nests = (text: string, at: number): boolean =>
    /^(struct|class|union|enum)$/.test(text) ||
    (text === own && (code.text(at + 1) === "(" || code.opensTemplate(at + 1)));
  if ([...uses].some(syncsElsewhere) || impure.has("operator")) return undefined;
  if ((hasLambda(code, body) && !isInlined) || code.where(body, nests).length > 0) return undefined;
  return { body, syncPoints: code.where(body, isSync), impure };
}
