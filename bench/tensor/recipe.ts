import type { DType, Tensor } from "metalbook";
import type { Draw, Input } from "./draw.js";

export type Result = Tensor | readonly Tensor[];

/** One call, in both libraries. The Python is an expression, of inputs named a, b, c and so on. */
export interface Work {
  readonly inputs: readonly Input[];
  ours(...inputs: Tensor[]): Result;
  readonly theirs: string;
  /** The same in NumPy, for float32 on cpu. The faster peer counts. */
  readonly numpy?: string;
  /** Replaces the first input before any timing. */
  readonly prepare?: { ours(first: Tensor): Tensor; readonly theirs: string };
  /** Statements for the peer to run once. */
  readonly setup?: string;
}

export interface Recipe {
  (draw: Draw): Work;
  /** True by default. */
  readonly hasGradient?: boolean;
  /** Floats by default. */
  readonly dtypes?: readonly DType[];
  /** The two results may differ: they are random, or depend on ties or signs. */
  readonly differs?: boolean;
}

export type Traits = Pick<Recipe, "hasGradient" | "dtypes" | "differs">;

/** By the name of a primitive, or else of an operation that is made of others. */
export type Recipes = Readonly<Record<string, Recipe>>;

export const recipe = (traits: Traits, make: (draw: Draw) => Work): Recipe =>
  Object.assign((draw: Draw) => make(draw), traits);

export const FLAT: Traits = { hasGradient: false };
export const SINGLE: Traits = { dtypes: ["float32"] };

export const python = (value: unknown): string =>
  JSON.stringify(value).replace("true", "True").replace("false", "False");
