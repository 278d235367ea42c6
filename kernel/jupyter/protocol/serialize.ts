import type { Json } from "../../base/json.js";

const LARGE = 1 << 20;
/** Small enough to stay in the processor's cache between being escaped and being encoded. */
const SLICE = 1 << 15;
/**
 * The longest escape, as in `\u0000`. Allocating for it is cheap, since pages that are never written take no memory.
 */
const MOST_BYTES_PER_CHARACTER = 6;

/**
 * A message's content as JSON. With a large picture or page in its MIME bundle, that is bytes, written in one pass, which
 * another thread can take without a copy.
 */
export function serialize(content: Json): string | Buffer<ArrayBuffer> {
  const { data, ...rest } = content as { data?: Json };
  const isLarge = ([type, value]: [string, unknown]): boolean =>
    typeof value === "string" && value.length > LARGE && type.includes("/");
  const large = Object.entries(data ?? {}).find(isLarge);
  if (!large) return JSON.stringify(content);

  const [type, text] = large as [string, string];
  const { [type]: _, ...others } = data!;
  const ending = '"}}';
  const opening = JSON.stringify({ ...rest, data: { ...others, [type]: "" } }).slice(0, -ending.length);
  const bytes = Buffer.allocUnsafeSlow(MOST_BYTES_PER_CHARACTER * (opening.length + text.length + ending.length));
  let length = bytes.write(opening);
  // A surrogate pair that is split between slices is written as two escapes, which JSON reads as the same character.
  for (let start = 0; start < text.length; start += SLICE) {
    length += bytes.write(JSON.stringify(text.slice(start, start + SLICE)).slice(1, -1), length);
  }
  return bytes.subarray(0, length + bytes.write(ending, length));
}
