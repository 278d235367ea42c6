import type { Names } from "../conversions/names.js";
import type { Declaration } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import type { Edits } from "../translate/edits.js";

/** A function that is being given its checks. */
export interface Context {
  readonly program: Program;
  readonly definition: Declaration;
  /** What its body declares. */
  readonly names: Names;
  /** The translation without any checks, from which text is copied. */
  readonly base: Edits;
  readonly edits: Edits;
}

/** Whether an earlier pass has rewritten the code round this token, so that it is no longer there to be wrapped. */
export const isGone = ({ base }: Context, at: number): boolean => base.text({ start: at, end: at + 1 }) === "";
