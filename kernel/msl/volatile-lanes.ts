// The last steps of a reduction are often written with no barrier, through `volatile threadgroup` memory. That works on
// an Apple GPU, where the lanes of a SIMD group all read and then all write. Here that has to be spelt out.
import { isFunctionDefinition } from "./syntax/declarations.js";
import { Program } from "./syntax/program.js";
import { allStatements, localVariables } from "./syntax/statements.js";
import { hasSpecifier, parseParameter } from "./syntax/variables.js";
import { assignments } from "./syntax/vocabulary.js";
import type { Token } from "./token.js";

const meet = "metal :: simdgroup_barrier ( metal :: mem_flags :: mem_threadgroup ) ;";

function tokensAt(place: Token, words: string): Token[] {
  return words.split(" ").map((text) => ({ ...place, text, kind: /^\w/.test(text) ? "identifier" : "punctuation" }));
}

export function withVolatileStoresInLockstep(program: Program): Program {
  const { code } = program;
  if (!code.tokens.some(({ text }) => text === "volatile")) return program;
  const rewritten = new Map<number, Token[]>();
  for (const definition of program.declarations.filter(isFunctionDefinition)) {
    const body = program.bodyOf(definition);
    const parameters = code
      .split(code.inside(definition.parameters))
      .flatMap((span) => parseParameter(code, span) ?? []);
    const names = [
      ...parameters.map((each) => ({ ...each, declarators: [each.declarator] })),
      ...localVariables(code, body),
    ]
      .filter((variables) => hasSpecifier(code, variables, "volatile") && hasSpecifier(code, variables, "threadgroup"))
      .flatMap(({ declarators }) => declarators.map(({ name }) => code.text(name)));
    for (const { kind, start, end } of allStatements(body)) {
      const operator = code.after(start + 1);
      const isStore = kind === "simple" && code.text(start + 1) === "[" && assignments.has(code.text(operator));
      if (!isStore || !names.includes(code.text(start))) continue;
      const added = (words: string): Token[] => tokensAt(code.tokens[start], words);
      for (let at = start; at < end; at++) rewritten.set(at, []);
      rewritten.set(start, [
        ...added("{ const auto __value ="),
        ...code.tokens.slice(operator + 1, end),
        ...added(meet),
        ...code.tokens.slice(start, operator + 1),
        ...added(`__value ; ${meet} }`),
      ]);
    }
  }
  return rewritten.size === 0 ? program : new Program(code.tokens.flatMap((token, at) => rewritten.get(at) ?? token));
}
