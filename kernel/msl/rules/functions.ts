// What kernels must declare, and the definitions that calls need.
import { parameterSpans, stageOf } from "../reflect/kernels.js";
import { builtInAttributes, inheritedAttribute } from "../reflect/parameters.js";
import type { Shader } from "../shader.js";
import type { Code } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { argumentsOf } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { attributesIn, parseParameter } from "../syntax/variables.js";
import { words } from "../syntax/vocabulary.js";
import type { Report } from "./report.js";

const positions = words(`
  thread_position_in_grid threads_per_grid thread_position_in_threadgroup threads_per_threadgroup
  threadgroup_position_in_grid dispatch_threads_per_threadgroup threadgroups_per_grid`);

export function checkAttributes({ program, resolver }: Shader, kernel: Declaration, report: Report): void {
  const { code } = program;
  const late = attributesIn(code, { start: code.after(kernel.parameters), end: kernel.body }).find(({ name }) =>
    /^(max_total|required)_threads_per_threadgroup$/.test(name),
  );
  if (late) report(late.at, `[[${late.name}]] cannot follow the parameters: write it before 'kernel'`);
  let first: { name: string; type: string; width: string } | undefined;
  for (const span of parameterSpans(code, kernel)) {
    const attributes = attributesIn(code, span).map(({ name }) => name);
    const attribute = attributes.find((name) => builtInAttributes.has(name));
    const parameter = parseParameter(code, span);
    if (!attribute || !parameter || attributes.includes(inheritedAttribute)) continue;
    const type = resolver.dataType(parameter.type, resolver.instantiate(kernel, []))?.name;
    if (!type) continue;
    const [name, width] = [code.text(parameter.declarator.name), type.replace(/\D/g, "")];
    if (positions.has(attribute)) {
      first ??= { name, type, width };
      if (width === first.width) continue;
      const widest = Math.max(Number(width), Number(first.width));
      report(
        parameter.type.start,
        `'${name}' is a ${type} and '${first.name}' a ${first.type}, but a kernel's positions and sizes must all have as many components: make both uint${widest}, and use .x where one is enough`,
      );
    } else if (width && !attribute.startsWith("grid_")) {
      report(parameter.type.start, `[[${attribute}]] is one number: declare it uint or ushort, not ${type}`);
    }
  }
}

/** Metal lets a helper have a kernel's attributes, so only a source with no use for the function is refused. */
export function checkForgottenKernel(program: Program, report: Report): void {
  const { code, declarations } = program;
  if (declarations.some((each) => stageOf(code, each))) return;
  const looksLikeKernel = (each: Declaration): boolean =>
    isFunctionDefinition(each) && each.template < 0 && !each.isMember && code.text(each.name - 1) === "void";
  for (const each of declarations.filter(looksLikeKernel)) {
    const name = code.text(each.name);
    const isBound = attributesIn(code, code.inside(each.parameters)).some(
      (attribute) => builtInAttributes.has(attribute.name) || /^(buffer|texture)$/.test(attribute.name),
    );
    if (isBound && code.where(code.all, (text) => text === name).length === 1)
      report(each.name, `'${name}' has a kernel's parameters, but is not one: write 'kernel void ${name}'`);
  }
}

/** False inside `decltype` or `sizeof`, where a declaration is enough. */
function isEvaluated(code: Code, at: number): boolean {
  for (let open = at; open > 0 && code.text(open) !== ";"; open--) {
    if (code.partner(open) > at && /^(decltype|sizeof|noexcept)$/.test(code.text(open - 1))) return false;
  }
  return true;
}

export function checkDefinitions(program: Program, declarations: readonly Declaration[], report: Report): void {
  const { code } = program;
  const count = (each: Declaration): number => parameterSpans(code, each).length;
  const missing = declarations.filter(
    (each) =>
      each.kind === "function" &&
      each.body < 0 &&
      !program.isInstantiation(each) &&
      code.text(each.name) !== "operator" &&
      code.find(each, "=") === each.end &&
      // `constant float2 origin(0, 0);` reads as a prototype.
      !code.outermost(each).some((at) => /^(typedef|constant|constexpr)$/.test(code.text(at))) &&
      !program
        .named(code.text(each.name))
        .some(
          (other) =>
            other.body >= 0 && (other.kind !== "function" || each.template >= 0 || count(other) === count(each)),
        ),
  );
  if (missing.length === 0) return;
  const kernels = declarations.filter((each) => stageOf(code, each) === "kernel");
  const reached = program.namesReachedFrom(kernels);
  const callers = declarations.filter(
    (each) => isFunctionDefinition(each) && (kernels.includes(each) || reached.has(code.text(each.name))),
  );
  for (const prototype of missing) {
    const name = code.text(prototype.name);
    const isCall = (text: string, at: number): boolean => {
      const open = text === name ? argumentsOf(code, at) : -1;
      return open >= 0 && code.split(code.inside(open)).length === count(prototype) && isEvaluated(code, at);
    };
    if (callers.some(({ body }) => code.where(code.inside(body), isCall).length > 0))
      report(
        prototype.name,
        `'${name}' is declared and called, but never defined: define it here, #include its file, or link the sources with metal.compile([first, second])`,
      );
  }
}
