import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const PAGES = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));

export const readPage = (name) => readFileSync(join(ROOT, "docs", name), "utf8");

/** The fenced blocks of a page, each as `{ language, code }`. */
export const blocksOf = (text) =>
  Array.from(text.matchAll(/^```(\w*)\n([^]*?)^```/gm), ([, language, code]) => ({ language, code }));

/** A page's examples, as the cells of one notebook. */
export const cellsOf = (page) =>
  blocksOf(readPage(page))
    .filter(({ language, code }) => language === "ts" || code.startsWith("%%"))
    .map(({ code }) => code);
