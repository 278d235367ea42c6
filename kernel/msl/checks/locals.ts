// Has the checker watch the variables that start with no value, and the arrays that pointers may lead to.
import { hasAddressTaken } from "../syntax/expressions.js";
import type { Code } from "../syntax/code.js";
import { type Statement, allStatements, declaredBy } from "../syntax/statements.js";
import { type Declarator, hasSpecifier } from "../syntax/variables.js";
import { isThreadgroupVariable } from "../translate/address-spaces.js";
import type { Context } from "./context.js";
import { isMeantToBeShared } from "./tiles.js";

/** Whether its address goes where the type no longer says how long it is. */
function decays(code: Code, { extents }: Declarator, mentions: readonly number[]): boolean {
  const lacksSubscript = (at: number): boolean => {
    let end = at + 1;
    return extents.some(() => code.text(end) !== "[" || (end = code.after(end)) < 0);
  };
  return extents.length > 0 && mentions.some((at) => lacksSubscript(at) || hasAddressTaken(code, at));
}

/** The statements to follow a declaration. `end` is that of its scope. */
function watchers(context: Context, statement: Statement, end: number): string {
  const { program, definition, base, edits } = context;
  const { code } = program;
  const variables = declaredBy(code, statement);
  const isElsewhere = (word: string): boolean => hasSpecifier(code, variables!, word);
  if (!variables || ["typedef", "static", "constexpr", "extern"].some(isElsewhere)) return "";
  if (isThreadgroupVariable(code, variables)) return "";
  const last = variables.declarators.at(-1)!.end;
  const texts = variables.declarators.map((declarator) => {
    const { name: at, initializer, reference } = declarator;
    const name = code.text(at);
    // As in `float s, c = sincos(x, s)`, which is over before the watch begins.
    const isUsedAtOnce = base
      .text({ start: at + 1, end: last })
      .split(/\W+/)
      .includes(name);
    if (reference || isUsedAtOnce || code.text(at + 1) === ")") return "";
    const isZeroed = /^=?\{(0[.0fh]*)?\}$/.test(code.words({ start: initializer, end: declarator.end }).join(""));
    const hasNoValue =
      initializer === declarator.end ||
      (isZeroed && !code.words(definition).includes("threadgroup") && isMeantToBeShared(program, at, true));
    const mentions = code.where({ start: last, end }, (text, each) => text === name && !code.isMemberName(each));
    // The name becomes that of a reference, through which Clang reports even accesses to the stack. But its type is another.
    const isRenamed = !mentions.some((each) => code.text(each - 2) === "decltype" && code.text(each + 1) === ")");
    const moves = isRenamed && decays(code, declarator, mentions);
    if (!hasNoValue && !moves) return "";
    const own = isRenamed ? `_mb_own_${name}` : name;
    if (isRenamed) edits.replace(at, own);
    const watcher = `_mb::Watched<decltype(${own}), ${at}, ${moves}, ${hasNoValue}> _mb_watched_${at}(${own});`;
    return isRenamed ? `${watcher} auto& ${name} = *_mb_watched_${at}.place;` : watcher;
  });
  return texts.join("");
}

export function watchLocals(context: Context, body: Statement): void {
  const { program, edits } = context;
  const { code } = program;
  for (const statement of allStatements(body)) {
    const { kind, header, children, start, end } = statement;
    // No label may be reached past a constructor.
    const lastLabel = children.findLastIndex((child) => child.kind === "label");
    for (const child of kind === "block" ? children.slice(lastLabel + 1) : []) {
      const text = child.kind === "simple" ? watchers(context, child, end) : "";
      if (text) edits.wrap(child, "", text);
    }
    const semicolon = kind === "for" ? code.find(header!, ";") : -1;
    if (semicolon < 0 || semicolon === header!.end || code.tokens[start].pragma !== undefined) continue;
    const text = code.text(start) === "for" && watchers(context, statement, end);
    if (!text) continue;
    // The loop's own variables are declared before it.
    edits.replace(start, "{");
    edits.replace(start + 1, "");
    edits.replace(semicolon, `; ${text} for (;`);
    edits.wrap(statement, "", "}");
  }
}
