// A SIMD function acts on the lanes that reach it together. Neither fibers nor NVIDIA's independently scheduled threads
// rejoin by themselves after a branch, so branches and loops in such code are put in scopes that bring them together.
import { stageOf } from "../reflect/kernels.js";
import type { Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { argumentsOf, conditionalArms, shortCircuits } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Statement, allStatements, declaredBy, localVariables } from "../syntax/statements.js";
import { hasSpecifier, parseParameter } from "../syntax/variables.js";
import type { Edits } from "./edits.js";

/** The given names, and every function that calls one of them, directly or not. */
export function callersOf(program: Program, isTarget: (name: string) => boolean): Set<string> {
  const { code } = program;
  const names = new Set([...program.identifiersIn(code.all)].filter(isTarget));
  const callers = new Map<string, string[]>();
  const definitions = names.size > 0 ? program.declarations.filter(isFunctionDefinition) : [];
  const kernels = new Set(
    definitions.filter((each) => stageOf(code, each) === "kernel").map(({ name }) => code.text(name)),
  );
  for (const declaration of definitions) {
    for (const callee of program.mentionedBy(declaration)) {
      // A variable may share a kernel's name, as a counter `k` often does.
      if (
        kernels.has(callee) &&
        code.where(code.inside(declaration.body), (text, at) => text === callee && argumentsOf(code, at) >= 0)
          .length === 0
      )
        continue;
      if (!callers.has(callee)) callers.set(callee, []);
      callers.get(callee)!.push(code.text(declaration.name));
    }
  }
  for (const name of names) for (const caller of callers.get(name) ?? []) names.add(caller);
  return names;
}

/** The parameters and variables of a function whose values the compiler may not know. */
function unknownValues(program: Program, definition: Declaration): Set<string> {
  const { code } = program;
  const parameters = code.split(code.inside(definition.parameters)).flatMap((span) => parseParameter(code, span) ?? []);
  const unknown = new Set(parameters.map(({ declarator }) => code.text(declarator.name)));
  for (const variables of localVariables(code, program.bodyOf(definition))) {
    const isConst = ["const", "constexpr"].some((word) => hasSpecifier(code, variables, word));
    for (const declarator of variables.declarators) {
      if (!isConst || code.words(declarator).some((word) => unknown.has(word))) unknown.add(code.text(declarator.name));
    }
  }
  return unknown;
}

export function keepLanesTogether(
  program: Program,
  edits: Edits,
  definition: Declaration,
  collective: ReadonlySet<string>,
  waiting: ReadonlySet<string>,
): void {
  const { code } = program;
  // A variable may have its function's name, as a counter does in a kernel `k`.
  const isNamesake = (text: string, at: number): boolean =>
    text === code.text(definition.name) && argumentsOf(code, at) < 0;
  const isCollective = (statement: Statement): boolean =>
    code.where(statement, (text, at) => collective.has(text) && !isNamesake(text, at)).length > 0;
  const calls = (span: Span, test: (name: string) => boolean): boolean =>
    code.where(span, (text, at) => test(text) && argumentsOf(code, at) >= 0).length > 0;
  const callsHelper = (span: Span): boolean =>
    calls(span, (name) => collective.has(name) && program.named(name).length > 0);
  const onlyWaits = (span: Span): boolean =>
    calls(span, (name) => waiting.has(name)) &&
    !calls(span, (name) => collective.has(name) && name !== "simdgroup_barrier");
  const jumps = (statement: Statement, keyword: string): Statement[] =>
    allStatements(statement).filter(({ kind, start }) => kind === "simple" && code.text(start) === keyword);
  const scope = (statement: Statement, type = "Lockstep"): void =>
    edits.wrap(statement, `{ _mb::${type} _mb_scope;`, "}");

  function hasUnknownBounds(loop: Statement): boolean {
    const counters = declaredBy(code, loop)?.declarators.map(({ name }) => code.text(name)) ?? [];
    const unknown = unknownValues(program, definition);
    return code.words(loop.header!).some((word) => unknown.has(word) && !counters.includes(word));
  }

  function visit(statement: Statement): void {
    const { kind, children, start } = statement;
    const branches = statement.header !== undefined && code.text(start + 1) !== "constexpr";
    const barrierFollows = code.text(statement.end) === "threadgroup_barrier";
    // Lanes that skip a barrier must not wait here for those that wait there.
    if (onlyWaits(statement)) return children.forEach(visit);
    if (!isCollective(statement)) return branches && !barrierFollows ? scope(statement, "Rejoin") : undefined;
    children.forEach(visit);
    if (!branches) return;
    // Unrolled, a loop would send lanes with different counts of rounds through different copies of its body.
    if (kind !== "if" && kind !== "switch" && code.tokens[start].pragma === undefined && hasUnknownBounds(statement))
      edits.replace(start, `_MB_ROLLED ${kind}`);
    // Lanes in two branches, or two rounds of a loop, could otherwise meet in a function that both call.
    const separate =
      kind === "if"
        ? children.length === 2 && children.every(isCollective)
        : kind !== "switch" && jumps(statement, "continue").length > 0;
    if (separate) children.forEach((child) => scope(child));
    if (kind === "switch") {
      for (const step of children[0].children) if (callsHelper(step) && !declaredBy(code, step)) scope(step);
    }
    scope(statement);
  }

  const body = program.bodyOf(definition);
  if (!isCollective(body) || code.find({ start: definition.head, end: definition.name }, "constexpr") < definition.name)
    return;
  visit(body);
  // The lanes that skip a helper's call must wait for the rest, or they would run its next call alone.
  const skipping = shortCircuits(code, body).flatMap(({ whole, skipped }) => (callsHelper(skipped) ? [whole] : []));
  const arms = conditionalArms(code, body).flatMap((both) => (both.every(callsHelper) ? both : []));
  for (const span of [...skipping, ...arms]) edits.wrap(span, "[&] { _mb::Lockstep _mb_scope; return", "; }()");
  const returns = jumps(body, "return").filter((statement) => statement !== body.children.at(-1));
  if (stageOf(code, definition) !== "kernel") return returns.length > 0 ? scope(body) : undefined;
  for (const { start, end } of returns) edits.replace(end - 1, `${end - start > 2 ? "," : ""} _mb::leave(_mb_guard);`);
}
