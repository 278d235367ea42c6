import { type SourceLocation, locate } from "../../msl/shader-error.js";
import type { Token } from "../../msl/token.js";

const places = new WeakMap<Token, SourceLocation>();

/** `locate`, for a token that is asked about at each of many steps. */
export function placeOf(token: Token): SourceLocation {
  if (!places.has(token)) places.set(token, locate(token));
  return places.get(token)!;
}
