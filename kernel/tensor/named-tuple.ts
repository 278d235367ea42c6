/** Results by name, which also unpack in order, as NumPy's do: `const [q, r] = qr(a)`. */
export type NamedTuple<Parts> = Parts & Iterable<Parts[keyof Parts]>;

function inOrder(this: object): Iterator<unknown> {
  return Object.values(this).values();
}

/** The iterator is not enumerable, so the result is still plain data. */
export function namedTuple<Parts extends object>(parts: Parts): NamedTuple<Parts> {
  return Object.defineProperty(parts, Symbol.iterator, { value: inOrder }) as NamedTuple<Parts>;
}
