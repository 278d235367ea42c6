export interface SourceFile {
  readonly name: string;
  readonly text: string;
  /** The number that messages give to the text's first line. */
  readonly firstLine: number;
  /** Where its `#include`s are looked for first. */
  readonly folder: string;
}

export interface Position {
  readonly file: SourceFile;
  readonly offset: number;
}

export type TokenKind = "identifier" | "number" | "string" | "character" | "punctuation" | "stray";

export interface Token extends Position {
  readonly kind: TokenKind;
  readonly text: string;
  readonly spaced: boolean;
  readonly startsLine: boolean;
  /** It is not the user's, but put in by kernel/msl/lockstep. */
  readonly isAdded?: boolean;
  /** A `#pragma` that stood just before this token. */
  readonly pragma?: string;
}
