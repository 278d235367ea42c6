// Keeps code from resuming once its cell has been interrupted. Each wait is followed by a check, which adds no promise
// of its own, so that microtasks run in the order that they would in Node. The checks fall back to nothing, so that a
// function's text still runs when it is sent to a worker or a browser.
import { Edits, MappedText } from "./edits.js";
import { type Analysis, analyze } from "./analysis.js";
import { parse } from "./syntax.js";
import { MARK } from "./variables.js";

/** Gives a function that boxes its argument, or returns nothing if the job has been stopped since. See `Jobs`. */
const GATE = `(globalThis.${MARK}gate?.() ?? ((x) => [x]))`;
const OR_HALT = " ?? await { then() {} }";
const CHECK = `${MARK}open()${OR_HALT};`;
// An `await` may start a line, so its wrapper must not start with a bracket.
const AWAIT = [`globalThis.Reflect.get(${GATE}(`, `)${OR_HALT}, 0)`] as const;
const CALLBACK = `(globalThis.${MARK}callback ?? ((x) => x))`;
const SCOPE = `const ${MARK}open = ${GATE};`;

/** Call this before making other edits, so that those nest inside the guards. */
export function guardStatements(edits: Edits, found: Analysis): void {
  for (const { span, blocks } of found.resumingStatements) {
    edits.wrap(span, `{${SCOPE}`, `;${CHECK}}`, { unmapped: true });
    for (const block of blocks) edits.wrap(block, `{${CHECK}`, "}", { unmapped: true });
  }
}

/** Call this after making other edits, so that the guards nest inside those. */
export function guardExpressions(edits: Edits, found: Analysis): void {
  for (const span of found.continuations) edits.wrap(span, `${CALLBACK}(`, ")");
  for (const span of found.awaits) edits.wrap(span, ...AWAIT);
}

/** Takes the guards out of a function's text, however the compiler has spaced them. */
export function withoutGuards(code: string): string {
  const loosely = (text: string): RegExp =>
    new RegExp(
      Array.from(text.replaceAll(" ", ""), (character) => character.replace(/[$-/?[-^{-}]/, "\\$&")).join("\\s*"),
      "g",
    );
  return [SCOPE, CHECK, ...AWAIT, CALLBACK].reduce((text, guard) => text.replace(loosely(guard), ""), code);
}

/** V8 quotes the wrapper when what was awaited turns out not to be a function, or iterable. */
export function explainGuards(message: string): string {
  return message.replaceAll("globalThis.Reflect.get(...)", "(await …)");
}

/** A local file's text with its waits guarded, since a training loop is as likely to be there as in a cell. */
export function guardFile(text: string): MappedText {
  const edits = new Edits(text);
  for (const found of parse(text).map(analyze)) {
    guardStatements(edits, found);
    guardExpressions(edits, found);
  }
  const output = new MappedText();
  edits.render(output, { start: 0, end: text.length });
  return output;
}
