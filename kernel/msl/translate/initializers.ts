// Initializers that Clang understands, and standard C++ does not.
import type { Span } from "../syntax/code.js";
import type { Variables } from "../syntax/variables.js";
import { builtInType } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";

/** The lanes that braces leave out of a vector are zero. */
function padLanes(edits: Edits, type: string, open: number): void {
  const { code } = edits;
  const parts = code.split(code.inside(open)).filter((part) => part.start < part.end);
  const lanes = Number(/^[a-z]+([234])$/.exec(type)?.[1]);
  if (parts.length > 0 && parts.length < lanes && builtInType.test(type))
    edits.wrap({ start: open + 1, end: parts.at(-1)!.end }, `_mb::padded<${type}>(`, ")");
}

/** The same where no variable is declared, as in `float4{1}`. */
export function completeTemporaries(edits: Edits, body: Span): void {
  const { code } = edits;
  for (const open of code.where(body, (text, at) => text === "{" && code.text(at - 2) !== "->"))
    padLanes(edits, code.text(open - 1), open);
}

export function completeInitializers(edits: Edits, { type, declarators }: Variables): void {
  const { code } = edits;
  for (const { name, initializer, end, extents, pointers } of declarators) {
    const open = initializer + Number(code.text(initializer) === "=");
    if (code.text(open) !== "{" || code.after(open) !== end) continue;
    const parts = code.split(code.inside(open)).filter((part) => part.start < part.end);
    if (extents.length === 0 && pointers === 0) padLanes(edits, code.text(type.start), open);
    const range = code.text(open + 1) === "[" && parts.length === 1 ? code.split(code.inside(open + 1), "...") : [];
    if (range.length !== 2 || declarators.length > 1) continue;
    // As in `float sums[N] = { [0 ... N - 1] = 0 }`.
    const [first, last] = range.map((bound) => edits.text(bound));
    const value = edits.text({ start: code.after(open + 1) + 1, end: parts[0].end });
    const loop = `for (long _mb_i = ${first}; _mb_i <= ${last}; _mb_i++) ${code.text(name)}[_mb_i] = ${value}`;
    edits.collapse({ start: open, end }, `{}; ${loop}`);
  }
}
