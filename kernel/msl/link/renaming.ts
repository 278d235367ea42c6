// Sources are linked as one program, so a name that two of them keep to themselves has to change in one.
import { parameterSpans } from "../reflect/kernels.js";
import { type Declaration, recordName } from "../syntax/declarations.js";
import { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { namesIn, qualified, scopeOf } from "./symbols.js";

const suffixOf = (source: number): string => `_shader${source}`;

/** Names as their sources spell them. */
export const withoutSuffixes = (text: string): string => text.replace(/(_shader\d+)+\b/g, "");

/** `owners` has qualified names, each with the source that it is to be called after. */
export function renamed(program: Program, owners: ReadonlyMap<string, number>): Program {
  const { code, declarations } = program;
  const pathOf = new Map([...owners.keys()].map((path) => [path.split("::").at(-1)!, path]));
  const declared = new Set(
    declarations.flatMap((each) =>
      namesIn(program, each)
        .filter((name) => !each.isMember || name !== each.scope.at(-1))
        .map((name) => qualified(each.scope, name)),
    ),
  );
  // The innermost, since members come after their struct.
  const around: Declaration[] = [];
  around.length = code.tokens.length;
  for (const each of declarations) around.fill(each, each.start, each.end);

  function meaningAt(at: number): string | undefined {
    const [name, declaration] = [code.text(at), around[at]];
    if (!declaration || code.isMemberName(at) || code.opensAttribute(at - 2)) return undefined;
    const scope = scopeOf(code, declaration);
    const lookUp = (path: string): string | undefined =>
      [...scope.map((_, outer) => qualified(scope.slice(0, scope.length - outer), path)), path].find((each) =>
        declared.has(each),
      );
    if (code.text(at - 1) === "::") {
      if (!code.isIdentifier(at - 2) || code.text(at - 2) === "return")
        return code.text(at - 2) === ">" ? undefined : name;
      const qualifier = code.text(at - 2);
      const isOwn = program
        .named(name)
        .some(
          (each) =>
            (each.kind !== "other" && recordName(code, each) === qualifier && namesIn(program, each).includes(name)) ||
            (!each.isMember && each.scope.at(-1) === qualifier),
        );
      return lookUp(`${qualifier}::${name}`) ?? (isOwn ? pathOf.get(name) : undefined);
    }
    // The host knows a kernel's parameters by their names.
    const isParameter =
      declaration.kind === "function" &&
      at > declaration.parameters &&
      parameterSpans(code, declaration).some(
        (span) => code.text(parseParameter(code, span)?.declarator.name ?? -1) === name,
      );
    const isScopedValue =
      declaration.kind === "enum" &&
      at > declaration.body &&
      /^[{,]$/.test(code.text(at - 1)) &&
      !namesIn(program, declaration).includes(name);
    return isParameter || isScopedValue ? undefined : (lookUp(name) ?? pathOf.get(name));
  }

  return new Program(
    code.tokens.map((token, at) => {
      const owner = pathOf.has(token.text) ? owners.get(meaningAt(at) ?? "") : undefined;
      return owner === undefined ? token : { ...token, text: token.text + suffixOf(owner) };
    }),
  );
}
