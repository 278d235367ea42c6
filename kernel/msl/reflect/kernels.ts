import { fail } from "../shader-error.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { attributesIn } from "../syntax/variables.js";
import type { Context, Resolver } from "./resolver.js";

/** A kernel that can be dispatched: a function, or one instance of a template. */
export interface KernelSource {
  readonly name: string;
  readonly definition: Declaration;
  /** The statement that instantiates a template. */
  readonly instantiation: Declaration | undefined;
  /** The function's name, with any template arguments. */
  readonly callee: Span;
  readonly context: Context;
}

const stages = /^(kernel|vertex|fragment|visible|intersection|mesh|object|stitchable)$/;

/** "kernel", "vertex" and so on, or undefined for an ordinary function. */
export function stageOf(code: Code, declaration: Declaration): string | undefined {
  if (declaration.isMember || (declaration.kind !== "function" && code.text(declaration.head) !== "template"))
    return undefined;
  const prefix = { start: declaration.head, end: declaration.kind === "function" ? declaration.name : declaration.end };
  const keywords = code.outermost(prefix).map((at) => code.text(at));
  return (
    keywords.find((word) => /^(kernel|vertex|fragment)$/.test(word)) ??
    attributesIn(code, declaration).find(({ name }) => stages.test(name))?.name
  );
}

export function parameterSpans(code: Code, { parameters }: Declaration): Span[] {
  const spans = code.split(code.inside(parameters));
  return spans.length === 1 && code.words(spans[0]).join() === "void" ? [] : spans;
}

function hostName(code: Code, declaration: Declaration): string | undefined {
  const attribute = attributesIn(code, declaration).find(({ name }) => name === "host_name");
  if (!attribute) return undefined;
  const parts = attribute.operand ? code.words(attribute.operand).filter((word) => word !== "(" && word !== ")") : [];
  if (parts.length === 0 || !parts.every((part) => part.startsWith('"'))) {
    fail(code.tokens[attribute.at], "[[host_name]] needs a string");
  }
  return parts.map((part) => part.slice(1, -1)).join("");
}

function calleeOf(code: Code, declaration: Declaration): Span {
  if (declaration.kind === "function") {
    const { name } = declaration;
    return { start: name, end: code.opensTemplate(name + 1) ? code.after(name + 1) : name + 1 };
  }
  const { end } = withoutSemicolon(code, declaration);
  return { start: (code.text(end - 1) === ">" ? code.partner(end - 1) : end) - 1, end };
}

/** The template, or its explicit specialization, that an instantiation names. */
function definitionFor(program: Program, instantiation: Declaration, callee: Span): Declaration | undefined {
  const { code } = program;
  const count = (declaration: Declaration): number => parameterSpans(code, declaration).length;
  const given = code.opensTemplate(callee.start + 1) ? code.split(code.inside(callee.start + 1)).length : 0;
  const templates = program
    .named(code.text(callee.start))
    .filter(
      (candidate) =>
        isFunctionDefinition(candidate) && candidate.template >= 0 && stageOf(code, candidate) === "kernel",
    )
    .filter((candidate) => instantiation.kind !== "function" || count(candidate) === count(instantiation));
  const spelling = code.words(callee).join(" ");
  return (
    templates.find((candidate) => code.words(calleeOf(code, candidate)).join(" ") === spelling && given > 0) ??
    templates.find((candidate) => code.split(code.inside(candidate.template)).length >= Math.max(given, 1))
  );
}

export function findKernels(program: Program, resolver: Resolver): Map<string, KernelSource> {
  const { code } = program;
  const kernels = new Map<string, KernelSource>();
  for (const declaration of program.declarations) {
    const instantiates = program.isInstantiation(declaration);
    const generic = declaration.template >= 0 && code.text(declaration.template + 1) !== ">";
    if (!instantiates && (generic || !isFunctionDefinition(declaration) || stageOf(code, declaration) !== "kernel"))
      continue;
    const callee = calleeOf(code, declaration);
    const definition = instantiates ? definitionFor(program, declaration, callee) : declaration;
    if (!definition) {
      if (stageOf(code, declaration) !== "kernel") continue;
      fail(
        code.tokens[callee.start] ?? code.tokens[declaration.start],
        `there is no kernel template '${code.text(callee.start)}' to instantiate`,
      );
    }
    const name = hostName(code, declaration) ?? [...declaration.scope, code.words(callee).join("")].join("::");
    const given = resolver.templateArguments(callee.start + 1, { scope: declaration.scope, bound: new Map() });
    if (kernels.has(name) && !instantiates)
      fail(code.tokens[callee.start], `there is already a kernel named '${name}'`);
    const context = resolver.instantiate(definition, given);
    kernels.set(name, { name, definition, instantiation: instantiates ? declaration : undefined, callee, context });
  }
  return kernels;
}
