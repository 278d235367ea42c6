// Wraps the places where code waits, so that it does not resume once its cell has been interrupted. See `Jobs.guard`.
import { Edits, MappedText } from "./edits.js";
import { type Survey, survey } from "./survey.js";
import { parse } from "./syntax.js";
import { MARK } from "./variables.js";

/** Falls back to nothing, so that a function's text still runs when it is sent to a worker or a browser. */
const guard = (name: string): string => `(globalThis.${MARK}${name} ?? (x => x))(`;

export function guardWaits(edits: Edits, found: Survey): void {
  for (const span of found.awaited) edits.wrap(span, guard("await"), ")");
  for (const span of found.awaitIterated) edits.wrap(span, guard("iterate"), ")");
  for (const span of found.continuations) edits.wrap(span, guard("continue"), ")");
}

/** A local file's text with its waits guarded, since a training loop is as likely to be there as in a cell. */
export function guardFile(text: string): MappedText {
  const edits = new Edits(text);
  for (const statement of parse(text)) guardWaits(edits, survey(statement));
  const output = new MappedText();
  edits.render(output, { start: 0, end: text.length });
  return output;
}
