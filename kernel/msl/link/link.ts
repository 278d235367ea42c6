// Makes one program of several sources, each of which has been preprocessed apart. What a shared header gave to several
// is kept once, and what each keeps to itself is kept apart.
import { groupBy } from "../../base/group-by.js";
import { fail } from "../shader-error.js";
import { needsNamespace, opensMetal } from "../standard-library.js";
import { Program } from "../syntax/program.js";
import type { Token } from "../token.js";
import { rejectDuplicates, rejectMismatches } from "./mistakes.js";
import { renamed } from "./renaming.js";
import { type Symbols, symbolsOf, textOf } from "./symbols.js";

/** Whether two sources mean different things by a name. */
function clash(ours: Symbols, theirs: Symbols): boolean {
  const both = [...ours, ...theirs];
  const texts = (symbols: Symbols): string => symbols.map(({ text }) => text).join("\n");
  const functions = both.filter(({ declaration }) => declaration.kind === "function");
  if (functions.length > 0 && functions.length < both.length) return true;
  // One source's overloads must not take the other's calls.
  const isShared =
    [ours, theirs].some((symbols) => !symbols.some(({ isDefinition }) => isDefinition)) &&
    !both.some(({ linkage }) => linkage === "internal");
  // Overloads of the library's functions would lose the others with a new name.
  if (functions.length > 0 && !needsNamespace(ours[0].name)) return !isShared && texts(ours) !== texts(theirs);
  const defined = new Map(theirs.filter(({ isDefinition }) => isDefinition).map((each) => [each.overload, each.text]));
  return ours.some(({ isDefinition, overload, text }) => isDefinition && (defined.get(overload) ?? text) !== text);
}

/** For each source, the names that it must change. Sources that agree on a meaning get the same new name. */
function clashesAmong(sources: readonly Symbols[], usesMetal: readonly boolean[]): Map<string, number>[] {
  const changes = sources.map(() => new Map<string, number>());
  const uses = sources.flatMap((all, source) =>
    Array.from(
      groupBy(all, ({ name }) => name),
      ([name, symbols]) => ({ name, source, symbols }),
    ),
  );
  for (const [name, users] of groupBy(uses, (use) => use.name)) {
    const isFixed = ({ symbols }: (typeof users)[0]): boolean =>
      symbols.some(
        ({ linkage, program: { code }, declaration: { name: at } }) =>
          linkage === "external" || code.text(at) === "operator" || code.text(at - 1) === "::",
      );
    const meanings = [users.filter(isFixed)];
    for (const user of users.filter((each) => !isFixed(each))) {
      const hidesLibrary = needsNamespace(name) && !usesMetal[user.source] && usesMetal.includes(true);
      const same = meanings
        .slice(Number(hidesLibrary))
        .find((others) => !others.some(({ symbols }) => clash(user.symbols, symbols)));
      if (same) same.push(user);
      else meanings.push([user]);
      if (same !== meanings[0]) changes[user.source].set(name, same?.[0].source ?? user.source);
    }
  }
  return changes;
}

function withoutRepeats(programs: readonly Program[]): Token[] {
  const seen = new Set<string>();
  return programs.flatMap(({ code, declarations }) => {
    const outer = declarations.filter(({ isMember }) => !isMember);
    const texts = outer.map((each) => textOf(code, each));
    const isRepeat = new Uint8Array(code.tokens.length);
    outer.forEach(({ start, end }, i) => isRepeat.fill(Number(seen.has(texts[i])), start, end));
    for (const text of texts) seen.add(text);
    return code.tokens.filter((_, at) => !isRepeat[at]);
  });
}

export function link(sources: readonly (readonly Token[])[]): Program {
  const programs = sources.map((tokens) => new Program(tokens));
  if (programs.length === 1) return programs[0];
  // An unfinished declaration would run on into the next source.
  for (const { code, declarations } of programs) {
    const last = code.tokens.at(-1);
    const isStruct = declarations.some(({ kind, end }) => /record|enum/.test(kind) && end === code.tokens.length);
    if (last && last.text !== ";" && (last.text !== "}" || isStruct))
      fail(last, "expected ';' at the end of this source");
  }
  const symbols = programs.map(symbolsOf);
  const usesMetal = programs.map(({ code }) => opensMetal(code.words(code.all)));
  // A new name makes whatever uses it differ in turn.
  for (let hasChanged = true; hasChanged;) {
    hasChanged = false;
    for (const [i, names] of clashesAmong(symbols, usesMetal).entries()) {
      if (names.size === 0) continue;
      symbols[i] = symbolsOf((programs[i] = renamed(programs[i], names)));
      hasChanged ||= !symbols[i].some(({ name }) => names.has(name));
    }
  }
  rejectDuplicates(symbols);
  rejectMismatches(symbols);
  return new Program(withoutRepeats(programs));
}
