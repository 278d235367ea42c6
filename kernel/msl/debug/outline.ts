// What a recording's numbers stand for. Sites and probes count from 1.
import type { Token } from "../token.js";

/** Something whose value is recorded. */
export interface Probe {
  readonly id: number;
  /** A `store` is the left side of an assignment; a `result` is what a function returns or a switch chooses by. */
  readonly kind: "variable" | "store" | "result" | "threadgroup";
  /** As the source spells it. */
  readonly name: string;
  /** A variable's place among those of its function that are in scope. */
  readonly slot: number;
  /** The variable that a store starts from. */
  readonly root?: string;
  /** A parameter's name in the source. */
  readonly token?: Token;
}

/** A function, method or lambda. */
export interface Routine {
  readonly name: string;
  readonly first: Token;
  readonly last: Token;
}

/**
 * A statement, a part of a loop's header, or the start of a function. Within a function, threads at the site with the
 * lowest number run first, so a loop's condition comes after its body.
 */
export interface Site {
  readonly id: number;
  readonly kind: "entry" | "statement" | "barrier" | "condition";
  readonly token: Token;
  readonly last: Token;
  readonly routine: Routine;
  /** The variables that are in scope after it, by slot. */
  readonly scope: readonly Probe[];
  /** How many of those, from the end, it declares. */
  readonly declares: number;
  /** The variables that it declares or assigns, and what it stores or returns. */
  readonly sets: readonly Probe[];
  /** It only declares, and gives no values. */
  readonly isBare?: boolean;
  /** Every name in it. */
  readonly mentions: ReadonlySet<string>;
}

export interface Outline {
  readonly sites: readonly Site[];
  readonly probes: readonly Probe[];
}
