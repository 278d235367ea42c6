// The functions that a call may mean. Which one it does, and with what template arguments, only the C++ compiler
// knows. So each gets a *probe*: a function with the same signature, whose result's type holds the answers.
import { parameterSpans } from "../reflect/kernels.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import type { Token } from "../token.js";
import { NotInlinable, type TemplateParameter, templateParameters } from "./names.js";
import { generated } from "./tokens.js";

const functionSpecifier = /^(static|inline|constexpr|extern|kernel)$/;

export const probeName = (name: Token): Token => ({ ...name, text: `__probe_${name.text}` });

/** The type after `->`, if there is one. */
export function trailingType(code: Code, trailer: Span): Span | undefined {
  const arrow = code.find(trailer, "->");
  return arrow < trailer.end ? { start: arrow + 1, end: trailer.end } : undefined;
}

const trailerOf = (code: Code, { parameters, body }: Declaration): Span => ({
  start: code.after(parameters),
  end: body,
});

/** The runs of tokens that spell a function's result type. */
export function resultTypeOf(code: Code, definition: Declaration): Span[] {
  const trailing = trailingType(code, trailerOf(code, definition));
  if (trailing) return [trailing];
  const spans: Span[] = [];
  for (let at = code.skipAttributes(definition.head); at < definition.name; at = code.skipAttributes(code.after(at))) {
    if (functionSpecifier.test(code.text(at))) continue;
    const start = spans.at(-1)?.end === at ? spans.pop()!.start : at;
    spans.push({ start, end: code.after(at) });
  }
  return spans;
}

function recordOf(program: Program, { start, scope }: Declaration): Declaration | undefined {
  return program.named(scope.at(-1)!).find((each) => each.kind === "record" && each.body < start && start < each.end);
}

/** A method's own, and those of its class. */
export function allTemplateParameters(program: Program, definition: Declaration): TemplateParameter[] {
  const record = definition.isMember ? recordOf(program, definition) : undefined;
  return [...(record ? templateParameters(program, record) : []), ...templateParameters(program, definition)];
}

export function candidatesFor(program: Program, name: number, count: number): Declaration[] {
  const { code } = program;
  const functions = program.named(code.text(name)).filter(({ kind }) => kind === "function");
  const takes = (definition: Declaration): boolean => {
    const spans = parameterSpans(code, definition);
    return count <= spans.length && spans.slice(count).every((span) => code.find(span, "=") < span.end);
  };
  for (const definition of functions.filter(isFunctionDefinition)) {
    const record = definition.isMember ? recordOf(program, definition) : undefined;
    // What a class inherits, and the members of one whose method is defined outside it, are not looked up.
    const inherits = record && code.find({ start: record.head, end: record.body }, ":") < record.body;
    const isSpecialization = code.text(definition.template + 1) === ">" && definition.template >= 0;
    const isVariadic = code.words(code.inside(definition.parameters)).includes("...");
    if (inherits || isSpecialization || isVariadic || code.text(definition.name - 1) === "::") throw new NotInlinable();
    if (definition.isMember && (!record || record.name < 0)) throw new NotInlinable();
  }
  const isMethodCall = code.isMemberName(code.text(name - 1) === "template" ? name - 1 : name);
  return functions.filter((each) => isFunctionDefinition(each) && takes(each) && (each.isMember || !isMethodCall));
}

export function probeFor(program: Program, definition: Declaration): Token[] {
  const { code } = program;
  const { start, head, name, isMember, scope } = definition;
  const write = generated(code.tokens[name]);
  const copy = (span: Span): Token[] => code.tokens.slice(span.start, span.end);
  const result = resultTypeOf(code, definition).flatMap(copy);
  const isDeduced = result.some(({ text }) => text === "auto");
  const trailer = trailerOf(code, definition);
  const parameters = parameterSpans(code, definition).flatMap((span) => write`${copy(span)} ,`);
  const answers = allTemplateParameters(program, definition).flatMap(({ name: own, isType }) =>
    isType ? write`using ${`__${own}`} = ${own} ;` : write`using ${`__${own}`} = _mb :: template Constant < ${own} > ;`,
  );
  // The last parameter rules a function out wherever its result type would, as with enable_if.
  return write`${copy({ start, end: head })} ${code.words({ start: head, end: name }).includes("static") ? "static" : ""}
    auto ${probeName(code.tokens[name])} ( ${parameters} _mb :: template TypeOf < ${isDeduced ? "void" : result} > * = nullptr )
    ${copy({ ...trailer, end: code.find(trailer, "->") })} {
      struct __Call {
        enum { __overload = ${start} } ;
        ${isDeduced ? "" : write`using __Result = ${result} ;`}
        ${isMember ? write`using __Record = ${scope.at(-1)!} ;` : ""}
        ${answers}
      } ;
      return __Call ( ) ;
    }`;
}

/** Whether a SIMD function that the source also defines is sure to be Metal's, by the path before its name. */
export function isSurelyMetals(program: Program, path: Span): boolean {
  const spelling = program.code.words(path).join("");
  const isHidden = (scope: readonly string[]): boolean =>
    scope.at(-1) === "metal" && (scope.length === 1 || spelling === "metal::");
  return (
    /^(::)?metal::$/.test(spelling) && !program.named(program.code.text(path.end)).some(({ scope }) => isHidden(scope))
  );
}

/** The probe that stands for Metal's own SIMD function, beside those for the source's overloads of it. */
export function metalsProbeFor(name: Token): Token[] {
  if (/_(all|any|ballot|mask|is_first|barrier)$|^simdgroup_|^__/.test(name.text)) throw new NotInlinable();
  const takesLane = /shuffle|broadcast$/.test(name.text);
  const operands = name.text.includes("fill")
    ? ", _mb :: Exactly < T > , ushort , ushort = 0"
    : takesLane
      ? ", ushort"
      : "";
  return generated(
    name,
  )`namespace metal { template < class T > _mb :: MetalsCall < T > ${probeName(name)} ( T ${operands} ) ; }`;
}
