// Remembers calls of `parameters()`. In { ...a.parameters(), ...b.parameters() }, b's names can overwrite a's, and
// nothing in the result shows it.

import type { Tensor } from "../tensor.js";
import { atNextTurn } from "../../base/next-turn.js";
import type { Trainable } from "./owners.js";
import { TensorMap } from "./tensor-map.js";

interface Listing {
  readonly layer: Trainable;
  readonly names: readonly string[];
}

const MAX_RECENT = 16;

const records = new WeakSet<object>();
const listings = new TensorMap<{ readonly layer: Trainable; readonly before: readonly Listing[] }>();
/** The calls since a layer was last made, run or trained. */
let recent: readonly Listing[] = [];

export function forgetRecentListings(): void {
  if (recent.length > 0) recent = [];
}

export function noteListing(layer: Trainable, record: Record<string, Tensor>): void {
  atNextTurn(forgetRecentListings);
  const listing = { layer, before: recent.filter((each) => each.layer !== layer).slice(-MAX_RECENT) };
  for (const tensor of Object.values(record)) listings.set(tensor, listing);
  records.add(record);
  recent = [...listing.before, { layer, names: Object.keys(record) }];
}

/** The layer whose `parameters()` gave this tensor last. */
export function listerOf(tensor: Tensor): Trainable | undefined {
  return listings.get(tensor)?.layer;
}

/** The tensors that `holder[name]` seems to have overwritten, in a record merged from several layers'. */
export function overwrittenBy(tensor: Tensor, holder: object, name: string): Tensor[] {
  if (records.has(holder)) return [];
  return (listings.get(tensor)?.before ?? [])
    .filter(({ names }) => names.includes(name) && names.every((each) => Object.hasOwn(holder, each)))
    .flatMap(({ layer }) => layer.parameters()[name] ?? []);
}

export function overwrittenError(operation: string, name: string): Error {
  return new Error(
    `${operation}: two layers each have a parameter "${name}", and { ...a.parameters(), ...b.parameters() } keeps ` +
      "only the last. Pass { a, b } or [a, b] instead.",
  );
}
