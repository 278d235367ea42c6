// Declarations that differ only by address space collide once address spaces are erased. Copies of one body become a
// single declaration. Different bodies get different names, and each call is given the name that its arguments select.
import { groupBy } from "../../base/group-by.js";
import { fail } from "../shader-error.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { operandStart } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import type { Edits } from "./edits.js";
import { isSpace, spaceIn, spaceOfExpression, trailer } from "./spaces-of-expressions.js";

interface Overload {
  readonly declaration: Declaration;
  /** The words that tell it from others, less parameter names. */
  readonly signature: readonly string[];
  readonly body: string;
}

const withoutSpaces = (words: readonly string[]): string =>
  words.filter((word) => !isSpace(word) && word !== "const").join(" ");

function describe(code: Code, declaration: Declaration): Overload {
  const { start, end, head, kind, name, parameters, body } = declaration;
  const bodyStart = body >= 0 ? body : code.find({ start: kind === "function" ? parameters : head, end }, "=");
  if (kind !== "function") {
    return {
      declaration,
      signature: code.words({ start, end: bodyStart }),
      body: withoutSpaces(code.words({ start: bodyStart, end })),
    };
  }
  const tail = Math.min(code.find({ start: parameters, end }, ":"), bodyStart);
  const spans = code.split(code.inside(parameters));
  const names = spans.map((span) => parseParameter(code, span)?.declarator.name ?? -1);
  const kept = [
    ...code.where({ start, end: head }, () => true),
    ...code.where({ start: name, end: tail }, (_, at) => !names.includes(at)),
  ];
  const positions = new Map(names.filter((at) => at >= 0).map((at, i) => [code.text(at), `$${i}`]));
  const statements = code.words({ start: tail, end }).map((word) => positions.get(word) ?? word);
  return { declaration, signature: kept.map((at) => code.text(at)), body: withoutSpaces(statements) };
}

/** The signature as C++ will see it. */
function erased(code: Code, { declaration }: Overload): string {
  const isConst = (span: Span): boolean => code.words(span).some((word) => word === "const" || word === "constant");
  if (declaration.kind !== "function")
    return String(isConst({ start: declaration.head, end: Math.max(declaration.body, declaration.head) }));
  const isIndirect = (span: Span): boolean => code.words(span).some((word) => /^(\*|&|&&|\[)$/.test(word));
  return [
    ...code.split(code.inside(declaration.parameters)).map((span) => isIndirect(span) && isConst(span)),
    !isConstructor(code, declaration) && isConst(trailer(code, declaration)),
  ].join();
}

const isConstructor = (code: Code, { name, scope }: Declaration): boolean => code.text(name) === scope.at(-1);

/** Gives the declarations to leave out. */
export function separateOverloads(program: Program, edits: Edits): Declaration[] {
  const { code } = program;
  const records = program.declarations.filter(({ kind }) => kind === "record");
  const owner = (member: Declaration): number =>
    member.isMember
      ? (records.findLast(({ start, end }) => start < member.start && end > member.start)?.start ?? -1)
      : -1;
  const candidates = program.declarations
    .filter(
      (declaration) =>
        !program.isInstantiation(declaration) && (declaration.kind === "function" || declaration.template >= 0),
    )
    .map((declaration) => describe(code, declaration))
    .map((overload) => ({
      ...overload,
      key: `${overload.declaration.scope} ${owner(overload.declaration)} ${withoutSpaces(overload.signature)}`,
    }));

  for (const { declaration } of candidates) {
    if (declaration.kind !== "function" || !declaration.isMember || !isConstructor(code, declaration)) continue;
    for (const at of code.where(trailer(code, declaration), isSpace)) edits.replace(at, "");
  }

  const redundant: Declaration[] = [];
  const renamed = new Set<string>();
  for (const group of groupBy(candidates, ({ key }) => key).values()) {
    const bySpace = [...groupBy(group, ({ signature }) => signature.filter(isSpace).join() || "thread").values()];
    if (bySpace.length === 1) continue;
    const bodies = bySpace.map((overloads) => [...new Set(overloads.map(({ body }) => body))].sort().join("\n"));
    const { kind, name, head } = group[0].declaration;
    if (new Set(bodies).size === 1) {
      // A prototype and its definition must both stay.
      const twins = [...groupBy(group, (overload) => `${erased(code, overload)} ${overload.body}`).values()];
      redundant.push(...twins.flatMap((copies) => copies.slice(1).map(({ declaration }) => declaration)));
    } else if (kind === "function" && code.text(name) !== "operator" && !isConstructor(code, group[0].declaration)) {
      renamed.add(code.text(name));
    } else {
      const at = bySpace[1][0].declaration;
      fail(
        code.tokens[at.name >= 0 ? at.name : head],
        "operators, constructors and types that differ only by address space must have the same body: others are not supported",
      );
    }
  }
  for (const name of renamed) renameBySpace(program, edits, name);
  return redundant.filter((declaration) => !renamed.has(code.text(declaration.name)));
}

function renameBySpace(program: Program, edits: Edits, name: string): void {
  const { code } = program;
  const overloads = program.named(name).filter(({ kind }) => kind === "function");
  // The object of a method comes first, then the parameters.
  const spaces = overloads.map((overload) => [
    spaceIn(code, trailer(code, overload)) ?? "thread",
    ...code.split(code.inside(overload.parameters)).map((span) => spaceIn(code, span)),
  ]);
  const deciding = spaces[0].flatMap((space, i) =>
    spaces.some((other) => other[i] && space && other[i] !== space) ? [i] : [],
  );
  const nameFor = (at: number, found: (position: number) => string | undefined): string => {
    const chosen = deciding.map(found);
    if (chosen.includes(undefined)) {
      fail(
        code.tokens[at],
        `'${name}' is overloaded by address space, and that is not supported where the space cannot be read from a declaration`,
      );
    }
    return `${name}_mb_in_${chosen.join("_")}`;
  };
  overloads.forEach((overload, i) =>
    edits.replace(
      overload.name,
      nameFor(overload.name, (position) => spaces[i][position]),
    ),
  );

  for (const caller of program.declarations.filter(isFunctionDefinition)) {
    for (const at of code.where(code.inside(caller.body), (text) => text === name)) {
      const open = code.opensTemplate(at + 1) ? code.after(at + 1) : at + 1;
      if (code.text(open) !== "(") continue;
      const object = { start: operandStart(code, at), end: at };
      const operands = [object, ...code.split(code.inside(open))];
      const found = (position: number): string | undefined =>
        position === 0 && object.start === at
          ? (spaceIn(code, trailer(code, caller)) ?? "thread")
          : operands[position] && spaceOfExpression(program, caller, operands[position]);
      edits.replace(at, nameFor(at, found));
    }
  }
}
