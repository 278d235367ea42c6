// Initializers that Clang understands, and standard C++ does not.
import type { Variables } from "../syntax/variables.js";
import { builtInType } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";

export function completeInitializers(edits: Edits, { type, declarators }: Variables): void {
  const { code } = edits;
  for (const { name, initializer, end, extents, pointers } of declarators) {
    const open = initializer + Number(code.text(initializer) === "=");
    if (code.text(open) !== "{" || code.after(open) !== end) continue;
    const parts = code.split(code.inside(open)).filter((part) => part.start < part.end);
    const lanes = Number(/^[a-z]+([234])$/.exec(code.text(type.start))?.[1]);
    if (
      extents.length === 0 &&
      pointers === 0 &&
      parts.length > 0 &&
      parts.length < lanes &&
      builtInType.test(code.text(type.start))
    ) {
      // The lanes that are left out are zero.
      const last = parts.at(-1)!;
      edits.wrap({ start: open + 1, end: last.end }, `_mb::padded<${code.text(type.start)}>(`, ")");
    }
    const range = code.text(open + 1) === "[" && parts.length === 1 ? code.split(code.inside(open + 1), "...") : [];
    if (range.length !== 2 || declarators.length > 1) continue;
    // As in `float sums[N] = { [0 ... N - 1] = 0 }`.
    const [first, last] = range.map((bound) => edits.text(bound));
    const value = edits.text({ start: code.after(open + 1) + 1, end: parts[0].end });
    const loop = `for (long _mb_i = ${first}; _mb_i <= ${last}; _mb_i++) ${code.text(name)}[_mb_i] = ${value}`;
    edits.collapse({ start: open, end }, `{}; ${loop}`);
  }
}
