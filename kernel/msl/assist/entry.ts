/** A name that an editor can offer or explain. */
export interface Entry {
  readonly name: string;
  /** In the words of Jupyter's completer, which chooses an icon by them. */
  readonly kind: "function" | "method" | "keyword" | "class" | "variable" | "property" | "constant" | "module";
  /** One line for each overload. */
  readonly signature: string;
  readonly summary: string;
}

/** Names parted by spaces, a signature in which `$` is the name, and a summary. */
export type Row = readonly [names: string, signature: string, summary: string];

export function entriesOf(kind: Entry["kind"], rows: readonly Row[]): Entry[] {
  return rows.flatMap(([names, signature, summary]) =>
    names.split(" ").map((name) => ({ name, kind, signature: signature.replaceAll("$", name), summary })),
  );
}
