// The CPU's fast path needs every barrier and SIMD function to stand in the kernel's own body. So the helpers,
// templates, methods and lambdas that have them are copied into it, which gives a shader of just that kernel.
import { parameterSpans, stageOf } from "../reflect/kernels.js";
import { type KernelSignature, Shader } from "../shader.js";
import { simdFunctions } from "../standard-library.js";
import type { Declaration } from "../syntax/declarations.js";
import { hasLambda } from "../syntax/expressions.js";
import { Program } from "../syntax/program.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import type { Token } from "../token.js";
import { callersOf } from "../translate/lockstep.js";
import { metalsProbeFor, probeFor } from "./callees.js";
import { Expander } from "./expander.js";
import { withNamedFunctors } from "./functors.js";
import { NotInlinable, Scope } from "./names.js";
import { append, generated } from "./tokens.js";

const cooperates = (name: string): boolean =>
  name === "threadgroup_barrier" || name === "thread_elements" || simdFunctions.has(name);

function inlined(program: Program, { definition, instantiation, uses }: KernelSignature): Program | undefined {
  const { code } = program;
  const waiting = callersOf(program, cooperates);
  const isUsed = (declaration: Declaration): boolean => {
    const names = program.namesOf(declaration);
    return declaration.isMember || names.length === 0 || names.some((name) => uses.has(name));
  };
  const isHelper = (each: Declaration): boolean =>
    each.kind === "function" &&
    each !== definition &&
    !program.isInstantiation(each) &&
    waiting.has(code.text(each.name)) &&
    uses.has(code.text(each.name));
  const helpers = new Set(program.declarations.filter(isHelper));
  const isCalled = (each: Declaration): boolean => stageOf(code, each) !== "kernel" || each.name === definition.name;
  const waitsInSwitch = (each: Statement): boolean => each.kind === "switch" && code.where(each, cooperates).length > 0;
  const isPlain =
    !hasLambda(code, code.inside(definition.body)) && !allStatements(program.bodyOf(definition)).some(waitsInSwitch);
  if (isPlain && ![...helpers].some(isCalled)) return undefined;
  for (const { name, scope, isMember } of helpers) {
    const text = code.text(name);
    if (text === "operator" || (isMember && text === scope.at(-1))) throw new NotInlinable();
    // A probe would not be found by way of `using other::name`.
    const imports = (each: Declaration): boolean =>
      code.text(each.head) === "using" && code.text(each.end - 2) === text;
    if (program.declarations.some(imports)) throw new NotInlinable();
  }

  const expander = new Expander(program, definition, waiting);
  const [scope, origin, body] = [new Scope({ definition }), code.tokens[definition.name], [] as Token[]];
  const parameters = expander.parameters(parameterSpans(code, definition), scope, origin);
  expander.statements.copy(program.bodyOf(definition).children, scope.inner(), undefined, body);
  const head = code.tokens.slice(definition.start, definition.parameters);
  const trailer = code.tokens.slice(code.after(definition.parameters), definition.body);

  const tokens = [...expander.calls.probedInMetal.values()].flatMap(metalsProbeFor);
  let next = 0;
  for (const declaration of program.declarations) {
    if (declaration.start < next) continue;
    const isKept = program.isInstantiation(declaration) ? declaration === instantiation : isUsed(declaration);
    const isProbed = expander.calls.probed.has(declaration);
    const isRemoved = !isKept || helpers.has(declaration) || declaration === definition;
    if (!isRemoved && !isProbed) continue;
    append(tokens, code.tokens.slice(next, isRemoved ? declaration.start : declaration.end));
    if (isProbed) append(tokens, probeFor(program, declaration));
    if (declaration === definition) append(tokens, generated(origin)`${head} ( ${parameters} ) ${trailer} { ${body} }`);
    next = declaration.end;
  }
  append(tokens, code.tokens.slice(next));
  // A method's code now stands outside its class.
  return new Program(
    tokens.map((token) => (/^(private|protected)$/.test(token.text) ? { ...token, text: "public" } : token)),
  );
}

/** Undefined if there is nothing to inline, or something that cannot be. The result may fail to compile. */
export function inlineHelpers(shader: Shader, kernel: KernelSignature): Shader | undefined {
  try {
    const named = withNamedFunctors(shader.program, cooperates);
    const signature = named === shader.program ? kernel : new Shader(shader.file, {}, named).signature(kernel.name)!;
    const program = inlined(named, signature);
    return program && new Shader(shader.file, {}, program);
  } catch (error) {
    if (error instanceof NotInlinable) return undefined;
    throw error;
  }
}
