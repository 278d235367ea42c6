// Completion and help for a shader that is being typed.
import { ShaderError } from "../shader-error.js";
import { Draft } from "./draft.js";
import type { Entry } from "./entry.js";
import { ExpressionTypes } from "./expression-types.js";
import { attributes, directives, headers, keywords, libraryNames, macros, scopes } from "./language.js";
import { libraryMembers } from "./members.js";
import { OwnNames } from "./own-names.js";

const everywhere: readonly Entry[] = [...keywords, ...libraryNames, ...macros];

function wordStart(text: string, cursor: number): number {
  while (cursor > 0 && /\w/.test(text[cursor - 1])) cursor--;
  return cursor;
}

function isInCommentOrString(text: string, offset: number): boolean {
  const last = [...text.slice(0, offset).matchAll(/\/\/.*|\/\*[^]*?(\*\/|$)|"(?:[^"\\\n]|\\.)*("?)/g)].at(-1);
  return last !== undefined && last.index + last[0].length === offset && !last[1] && !last[2];
}

/** A draft that is past mending, or past the translator's limits, has no names of its own. */
function withDraft<Result>(text: string, use: (draft: Draft) => Result, fallback: Result): Result {
  try {
    return use(new Draft(text));
  } catch (error) {
    if (error instanceof ShaderError) return fallback;
    throw error;
  }
}

/** What a word that starts at an offset may be, the nearest first. */
function entriesAt(draft: Draft, start: number, typed: string): readonly Entry[] {
  const { code } = draft.program;
  const line = draft.text.slice(0, start).split("\n").at(-1)!;
  if (/^\s*#\s*$/.test(line)) return directives;
  if (/^\s*#\s*include\b/.test(line)) return headers;
  const own = new OwnNames(draft);
  if (/^\s*#/.test(line)) return [...own.visibleAfter(-1), ...everywhere];
  const before = draft.tokenBefore(start);
  if (code.text(before) === "::") {
    const scope = code.text(code.text(before - 1) === ">" ? code.partner(before - 1) - 1 : before - 1);
    const inside = own.within(/^\w/.test(scope) ? scope : "");
    return inside.length > 0 ? inside : (scopes.get(scope) ?? []);
  }
  const [inner, outer] = draft.bracketsAfter(before);
  if (code.text(inner) === "[" && code.text(outer) === "[" && inner === outer + 1) return attributes;
  const visible = own.visibleAfter(before);
  if (code.isMemberName(before + 1)) return new ExpressionTypes(code, own, visible).membersOf(before - 1, typed);
  return [...visible, ...everywhere];
}

export function completeShader(text: string, cursor: number): { start: number; entries: Entry[] } {
  const start = wordStart(text, cursor);
  const typed = text.slice(start, cursor);
  const isInNumber = /^\d/.test(text.slice(text[start - 1] === "." ? wordStart(text, start - 1) : start, cursor));
  if (isInNumber || isInCommentOrString(text, cursor)) return { start, entries: [] };
  const seen = new Set<string>();
  const all = withDraft(text, (draft) => entriesAt(draft, start, typed), everywhere);
  return { start, entries: all.filter(({ name }) => name.startsWith(typed) && !seen.has(name) && seen.add(name)) };
}

/** A function comes with its overloads. */
function named(entries: readonly Entry[], name: string): Entry[] {
  const found = entries.filter((entry) => entry.name === name);
  const isCallable = ({ kind }: Entry): boolean => kind === "function" || kind === "method";
  return found.length > 0 && isCallable(found[0]) ? found.filter(isCallable) : found.slice(0, 1);
}

/** The name at the cursor, or else the function among whose arguments it stands. */
export function describeShader(text: string, cursor: number): Entry[] {
  const start = wordStart(text, cursor);
  const word = /^\w*/.exec(text.slice(start))![0];
  const describe = (draft: Draft): Entry[] => {
    const { code } = draft.program;
    // A name is not yet in scope where it is declared, unless we look from just after it.
    const own =
      word && !isInCommentOrString(text, start)
        ? [
            named(entriesAt(draft, start, word), word),
            named(new OwnNames(draft).visibleAfter(draft.tokenBefore(start + 1)), word),
          ]
        : [];
    const before = draft.tokenBefore(cursor);
    const opens = [...draft.bracketsAfter(before), ...(code.text(before) === ")" ? [code.partner(before)] : [])];
    const calls = opens
      .filter((open) => code.text(open) === "(")
      .map((open) => (code.text(open - 1) === ">" ? code.partner(open - 1) - 1 : open - 1));
    const callees = calls
      .filter((at) => code.isIdentifier(at))
      .map((at) => named(entriesAt(draft, code.tokens[at].offset, code.text(at)), code.text(at)));
    return [...own, ...callees].find(([entry]) => entry && (entry.kind !== "keyword" || entry.summary)) ?? [];
  };
  return withDraft(text, describe, named(everywhere, word));
}

const anyTexture = ["sample", "read_write"].flatMap((access) => libraryMembers("texture2d", ["T", access], ""));

/** For a name out of any context, such as `mix` or `mem_flags::mem_none`. `sources` are searched first, in order. */
export function describeShaderName(path: string, sources: readonly string[]): { entries: Entry[]; isOwn: boolean } {
  const [name, scope = ""] = path
    .replace(/^(metal::)+(?=\w)/, "")
    .split("::")
    .reverse();
  for (const source of sources.filter((each) => each.includes(name))) {
    const entries = withDraft(
      source,
      (draft) => named(scope ? new OwnNames(draft).within(scope) : new OwnNames(draft).visibleAfter(-1), name),
      [],
    );
    if (entries.length > 0) return { entries, isOwn: true };
  }
  const tables = scope ? [scopes.get(scope) ?? []] : [everywhere, attributes, ...scopes.values(), anyTexture];
  const entries = tables
    .map((table) => named(table, name))
    .find(([entry]) => entry && (entry.kind !== "keyword" || entry.summary));
  return { entries: entries?.slice(0, 1) ?? [], isOwn: false };
}
