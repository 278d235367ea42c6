import { MARK } from "../variables.js";

/** Removes from the compiler's text the paths of modules, and the signs that a name from another cell is an import. */
export function tidy(text: string): string {
  return text
    .replace(/\bimport\("[^"]*"(, \{.*?\} \})?\)\./g, "")
    .replace(/\bimport\("[./][^"]*?([^"/]*)"(, \{.*?\} \})?\)/g, "$1")
    .replace(/\(alias\) /g, "")
    .replace(/\n(import|export) [\p{ID_Continue}$]+(?=\n|$)/gu, "")
    .replaceAll(MARK, "");
}
