// On an Apple GPU the lanes of a SIMD group run in step: all have read before lane 0 stores, with no barrier between.
// Here a lane runs on by itself, so the source is given a barrier wherever that could show.
import { stageOf } from "../reflect/kernels.js";
import { simdFunctions } from "../standard-library.js";
import type { Code } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { argumentsOf } from "../syntax/expressions.js";
import { Program } from "../syntax/program.js";
import { assignments } from "../syntax/vocabulary.js";
import type { Token } from "../token.js";
import { callersOf } from "../translate/lockstep.js";
import { type Access, Accesses } from "./accesses.js";
import { Hazards, type Barrier, type Reason } from "./hazards.js";
import { type Given, Scope } from "./memory.js";

const operands: Record<Reason, string> = {
  volatile: ":: metal :: mem_flags :: mem_threadgroup",
  elected: ":: metal :: mem_flags :: mem_none",
  unpromised: ":: metal :: __in_lockstep",
};
const laneAttribute =
  /^((thread_index_in|threads_per)_(simd|quad)group|(simd|quad)group_index_in_threadgroup|thread_execution_width)$/;

/** The names that code reaches which knows of SIMD groups. Other code has no way to count on them. */
function awareOfLanes(program: Program, definitions: readonly Declaration[]): Set<string> {
  const { code } = program;
  const aware = callersOf(program, (name) => simdFunctions.has(name) || laneAttribute.test(name));
  const findsLane = (text: string, at: number): boolean => /^(% 32|& 31)u?$/.test(`${text} ${code.text(at + 1)}`);
  const roots = definitions.filter((each) => aware.has(code.text(each.name)) || code.where(each, findsLane).length > 0);
  const reached = program.namesReachedFrom(roots);
  // A kernel's name is more likely to be reached as that of a variable.
  for (const each of definitions) {
    if (stageOf(code, each) === "kernel" && !roots.includes(each)) reached.delete(code.text(each.name));
  }
  return reached;
}

/** Callers mostly stand after what they call, so one pass from the end tells each function of its arguments. */
function scopesOf(program: Program, definitions: readonly Declaration[]): Map<Declaration, Scope> {
  const { code } = program;
  const given = new Map(definitions.map(({ name }): [string, Given[]] => [code.text(name), []]));
  const scopes = new Map<Declaration, Scope>();
  for (const definition of definitions.toReversed()) {
    const scope = new Scope(program, definition, given.get(code.text(definition.name))!);
    scopes.set(definition, scope);
    for (const at of code.where(code.inside(definition.body), (text) => given.has(text))) {
      const open = argumentsOf(code, at);
      for (const [position, argument] of open >= 0 ? code.split(code.inside(open)).entries() : []) {
        const known = (given.get(code.text(at))![position] ??= {});
        const variable = scope.variableAt(argument.start);
        known.isPerLane ||= scope.differsByLane(argument);
        if (variable?.isAddress && /^[-+,)]$/.test(code.text(argument.start + 1)))
          known.space ??= variable.memory.space;
      }
    }
  }
  return scopes;
}

function findBarriers(program: Program): Barrier[] {
  const { code } = program;
  const definitions = program.declarations.filter(isFunctionDefinition);
  const [aware, scopes] = [awareOfLanes(program, definitions), scopesOf(program, definitions)];
  const waiting = callersOf(program, (name) => name === "threadgroup_barrier" || simdFunctions.has(name));
  const effects = new Map<string, Map<string, Access>>();
  return definitions.flatMap((definition) => {
    const [name, scope] = [code.text(definition.name), scopes.get(definition)!];
    if (code.words({ start: definition.head, end: definition.name }).includes("constexpr")) return [];
    const accesses = new Accesses(code, scope, definition.body, (callee, position) => [
      ...(effects.get(`${callee} ${position}`)?.values() ?? []),
    ]);
    // A barrier in a helper that had none costs the CPU its fast path.
    const isCheap = stageOf(code, definition) === "kernel" || waiting.has(name);
    const { barriers, all } = new Hazards(
      code,
      {
        scope,
        accesses,
        hasBarrierAt: (at) => waiting.has(code.text(at)) && argumentsOf(code, at) >= 0,
        watchesAll: ({ space, isField }) => !isField && (aware.has(name) || (space === "threadgroup" && isCheap)),
      },
      program.bodyOf(definition),
    );
    for (const access of all.filter(({ memory }) => memory.parameter >= 0)) {
      const key = `${name} ${access.memory.parameter}`;
      if (!effects.has(key)) effects.set(key, new Map());
      effects.get(key)!.set(`${access.stores} ${access.election !== undefined}`, access);
    }
    return barriers;
  });
}

function withBarriers(code: Code, barriers: readonly Barrier[]): Token[] {
  const pieces = code.tokens.map((token) => [token]);
  // Inner statements first, and an assignment's own before any round it.
  const order = ({ statement, where }: Barrier): number => statement.end - statement.start - Number(where === "within");
  for (const { statement, where, reason } of barriers.toSorted((a, b) => order(a) - order(b))) {
    const { start, end } = statement;
    const { file, offset } = code.tokens[start];
    const added = (words: string): Token[] =>
      words.split(" ").map((text) => {
        const kind = /^\w/.test(text) ? "identifier" : "punctuation";
        return { file, offset, text, kind, spaced: true, startsLine: false, isAdded: true };
      });
    const barrier = `:: metal :: simdgroup_barrier ( ${operands[reason]} ) ;`;
    if (where === "within") {
      const operator = code.outermost(statement).find((at) => assignments.has(code.text(at)))!;
      const target = (): Token[] => code.tokens.slice(start, operator).map((token) => ({ ...token }));
      const isCompound = code.text(operator) !== "=";
      for (let at = start; at < operator; at++) pieces[at] = [];
      pieces[start] = isCompound
        ? [...added("{ auto __value ="), ...target(), ...added("; __value")]
        : added("{ const auto __value");
      pieces[end - 1].push(...added(barrier), ...target(), ...added("= __value ; }"));
    } else {
      // The lone body of a branch or a loop needs braces, and a declaration must not get them.
      const isAlone = where === "after" || /^(\)|else|do)$/.test(code.text(start - 1));
      pieces[start].unshift(...(where === "before" ? added(isAlone ? `{ ${barrier}` : barrier) : added("{")));
      if (isAlone) pieces[end - 1].push(...added(where === "after" ? `${barrier} }` : "}"));
    }
  }
  return pieces.flat();
}

export function inLockstep(program: Program): Program {
  const barriers = findBarriers(program);
  return barriers.length === 0 ? program : new Program(withBarriers(program.code, barriers));
}
