// Wording for error messages.
import { inspect } from "node:util";

/** What a value is, in a few words. */
export function describe(value: unknown): string {
  if (Array.isArray(value)) return `an array of ${value.length}`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return inspect(value, { maxStringLength: 40 });
  const name: string = value.constructor?.name ?? "Object";
  return name === "Object" ? "a plain object" : `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

export function byteCount(count: number): string {
  const unit = Math.min(Math.floor(Math.log2(count) / 10), 4);
  return unit < 2 ? `${count} bytes` : `${(count / 1024 ** unit).toFixed(1)} ${"KMGT"[unit - 1]}iB`;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}

const mostNamesListed = 32;

/** A sentence to end an error with, if one of the names is spelt much like `wrong`. */
export function suggestion(wrong: unknown, names: readonly string[]): string {
  if (typeof wrong !== "string" || names.length === 0) return "";
  const [{ name, distance }] = names
    .map((name) => ({ name, distance: editDistance(wrong.slice(0, 200).toLowerCase(), name.toLowerCase()) }))
    .sort((a, b) => a.distance - b.distance);
  return distance <= Math.min(2, name.length / 2) ? ` Did you mean "${name}"?` : "";
}

/** The names to choose from, then a likely spelling if there is one. */
export function choices(wrong: string, names: readonly string[], nouns: string = "names"): string {
  if (names.length === 0) return "There are none.";
  const rest = names.length > mostNamesListed ? ` and ${names.length - mostNamesListed} more` : "";
  return `The ${nouns} are ${names.slice(0, mostNamesListed).join(", ")}${rest}.${suggestion(wrong, names)}`;
}
