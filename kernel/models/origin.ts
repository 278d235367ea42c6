import type { Json } from "../base/json.js";
import { quote } from "../base/validate.js";
import type { LoadedTokenizer } from "../generate/tokenizer.js";
import type { Shape } from "../graph/shape.js";
import { TransposedLinear } from "../nn/layers/basic.js";
import type { Field } from "../tensor/parameters/owners.js";
import type { Blank } from "./build.js";
import { storedFields } from "./matching.js";

export interface Outline {
  readonly shape: Shape;
  /** Whether it is a matrix of [inputs, outputs]. */
  readonly isTransposed: boolean;
}

/** A model's tensors as its config describes them, which `save` holds it to. */
export interface Layout extends Omit<Blank, "model"> {
  readonly outlines: ReadonlyMap<string, Outline>;
}

/** What a model keeps of where it came from. */
export interface Origin extends Layout {
  readonly endTokens: readonly number[] | undefined;
  readonly tokenizer?: () => LoadedTokenizer;
  /** The small files that were read, by their paths in the folder. */
  readonly files?: ReadonlyMap<string, Uint8Array>;
}

export function outlineOf({ tensor: { shape }, layer }: Field): Outline {
  return { shape, isTransposed: layer instanceof TransposedLinear && shape.length === 2 };
}

export function layoutOf(blank: Blank): Layout {
  const { architecture, hasTies } = blank;
  return { architecture, hasTies, outlines: new Map(storedFields(blank).map((each) => [each.name, outlineOf(each)])) };
}

/** From the first of the configs that names any. */
export function endTokensIn(context: string, ...configs: readonly (Json | undefined)[]): number[] | undefined {
  const named = configs.map((config) => config?.eos_token_id ?? undefined).find((each) => each !== undefined);
  if (named === undefined) return undefined;
  const ids = [named].flat();
  // Some configs write -1 for none.
  if (ids.every(Number.isSafeInteger)) return (ids as number[]).filter((id) => id >= 0);
  throw new Error(`${context}: eos_token_id is ${quote(named)}, but must be an id or a list of ids.`);
}
