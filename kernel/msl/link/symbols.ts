// What one source declares outside its functions and structs, and how each of those meets its like in another source.
import { parameterSpans, stageOf } from "../reflect/kernels.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, recordName } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { attributesIn, parseParameter } from "../syntax/variables.js";

export interface LinkSymbol {
  readonly declaration: Declaration;
  readonly program: Program;
  /** With its namespaces. */
  readonly name: string;
  /** Tells apart the overloads and specializations of a name. */
  readonly overload: string;
  readonly text: string;
  readonly isDefinition: boolean;
  /** Other sources, or the host, know an external one by its name. Each source may have its own copy of a weak one. */
  readonly linkage: "external" | "weak" | "internal";
}

export type Symbols = readonly LinkSymbol[];

export const qualified = (scope: readonly string[], name: string): string => [...scope, name].join("::");

export function textOf(code: Code, declaration: Declaration): string {
  return qualified(declaration.scope, code.words(declaration).join(" "));
}

/** Its own scope, and the struct of a method that is defined outside it. */
export function scopeOf(code: Code, { kind, scope, name }: Declaration): readonly string[] {
  const path: string[] = [];
  for (let at = name - 1; kind === "function" && code.text(at) === "::"; at -= 2) {
    if (code.text(at - 1) === ">") at = code.partner(at - 1);
    path.unshift(code.text(at - 1));
  }
  return [...scope, ...path];
}

/** The names that it adds to its scope. */
export function namesIn(program: Program, declaration: Declaration): string[] {
  const { code } = program;
  const isScoped = declaration.kind === "enum" && /^(class|struct)$/.test(code.text(declaration.head + 1));
  return (isScoped ? [recordName(code, declaration)] : program.namesOf(declaration)).filter((name) => /^\w/.test(name));
}

function overloadOf(code: Code, declaration: Declaration): string {
  const { kind, start, head, name, parameters, body, end } = declaration;
  if (kind === "record" && code.opensTemplate(name + 1)) return code.words(code.inside(name + 1)).join(" ");
  if (kind !== "function")
    return code.text(head) === "typedef" && code.text(head + 1) === "struct" && body < 0 ? "tag" : "";
  const typeOf = (span: Span): string => {
    const { name: own = -1, initializer = span.end } = parseParameter(code, span)?.declarator ?? {};
    return code
      .where({ start: span.start, end: initializer }, (_, at) => at !== own)
      .map((at) => code.text(at))
      .join(" ");
  };
  return [
    // A template's result may choose among its overloads, as with enable_if.
    ...code.words({ start: start < head ? start : name, end: parameters }),
    ...parameterSpans(code, declaration).map(typeOf),
    ...code.words({ start: code.after(parameters), end: body < 0 ? end - 1 : body }),
  ].join(",");
}

export const isFunctionConstant = (code: Code, declaration: Declaration): boolean =>
  declaration.kind === "other" && attributesIn(code, declaration).some(({ name }) => name === "function_constant");

export function symbolsOf(program: Program): LinkSymbol[] {
  const { code } = program;
  const unnamed = code
    .where(code.all, (text, at) => text === "{" && code.text(at - 1) === "namespace")
    .map((open) => code.inside(open));
  return program.declarations
    .filter(({ isMember }) => !isMember)
    .flatMap((declaration) => {
      const { kind, start, head, name, end, body, template } = declaration;
      const isFunction = kind === "function";
      const words = code.outermost({ start: head, end: isFunction ? name : end }).map((at) => code.text(at));
      const isInternal = words.includes("static") || unnamed.some((span) => span.start <= start && start < span.end);
      const isWeak = !isFunction || template >= 0 || words.includes("inline") || words.includes("constexpr");
      // `constant float2 origin(0, 0);` reads as a prototype.
      const isVariable =
        isFunction && body < 0 && words.includes("constant") && !words.some((word) => /^[*&]$/.test(word));
      const isExtern = !isFunction && words.includes("extern");
      const isKnownOutside = isExtern || stageOf(code, declaration) || isFunctionConstant(code, declaration);
      const shared = {
        declaration,
        program,
        overload: isVariable ? "" : overloadOf(code, declaration),
        text: textOf(code, declaration),
        isDefinition: isFunction ? body >= 0 || isVariable : !isExtern || words.includes("=") || words.includes("{"),
        linkage: isKnownOutside
          ? "external"
          : isFunction && isInternal
            ? "internal"
            : isWeak || isVariable
              ? "weak"
              : "external",
      } as const;
      return namesIn(program, declaration).map((own) => ({
        ...shared,
        name: qualified(scopeOf(code, declaration), own),
      }));
    });
}
