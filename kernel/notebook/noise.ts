// Removes from a cell's text what differs between two equivalent runs.

import type { Observations } from "./fingerprint/format.js";
import { withoutPlaces } from "./fingerprint/portable-text.js";

/** The device is compared as provenance. */
const DEVICE = /(?<=\] on |shared, |private, )(?:cpu|cuda|metal)\b/g;
const PROCESS_ID = /(?<=^\(node:)\d+(?=\) )/gm;
const TEMPORARY_ROOT = "(?:(?:/private)?/var/folders/[^/]+/[^/]+/T|/tmp)/";

const INSTALL = /^[ \t]*[%!][ \t]*npm[ \t]+(?:i|install|add|ci|update|up|uninstall|remove|rm)\b.*$/gm;
const NPM_LINES = [
  "npm (?:warn|WARN|notice)\\b.*",
  "(?:added|removed|changed|up to date)\\b.* in \\d\\S*",
  "\\d+ packages? (?:is|are) looking for funding",
  "(?:found )?\\d+ (?:\\w+ severity )?vulnerabilit.*",
  "(?:To address|Some issues need review|a different dependency).*",
  " *(?:[Rr]un `npm |npm audit fix).*",
  "> .*",
  "",
].join("|");
const NPM_LINE = new RegExp(`^(?:${NPM_LINES})\\n`, "gm");
const LOG_OVERFLOW = /^\(\d+ more messages did not fit in the shader log/;

const escaped = (text: string): string => text.replace(/[^\w/]/g, "\\$&");

export function withoutNoise(text: string, temporary: Observations["temporary"]): string {
  const steady = withoutPlaces(text).replace(DEVICE, "…").replace(PROCESS_ID, "…");
  return temporary.reduce(
    (rest, prefix) =>
      rest.replace(
        new RegExp(`(?:${TEMPORARY_ROOT})?(?<![\\w.-])${escaped(prefix)}[A-Za-z\\d]{6}(?![\\w-]|\\.\\w)`, "g"),
        () => `${prefix}XXXXXX`,
      ),
    steady,
  );
}

/** Whether two lines differ only in where the notebook's folder is. */
export function isMoved(was: string, now: string, folder: string): boolean {
  const [first, ...rest] = now.split(new RegExp(`${escaped(folder)}(?![\\w.-])`)).map(escaped);
  const [, old] = (rest.length > 0 && new RegExp(`^${first}(/.*)${rest.join("\\1")}$`).exec(was)) || [];
  // If one folder contains the other, it is more likely that a file moved than that the notebook did.
  return folder.length > 1 && old !== undefined && !old.startsWith(`${folder}/`) && !folder.startsWith(`${old}/`);
}

/** What npm says of an installation depends on what was there before. */
export function withoutNpm(text: string, code: string): string {
  const rest = code.replace(INSTALL, "");
  if (rest === code) return text;
  return /^\s*(?!\/\/)\S/m.test(rest) ? text.replace(NPM_LINE, "") : "";
}

/**
 * Sorts the lines of each shader log in both texts, since threads log in any order. A log that overflowed holds
 * whichever messages came first, so it is left out, and `isPartial` says so.
 */
export function withLogsSorted(
  was: string,
  now: string,
  logs: readonly string[],
): { texts: [string, string]; isPartial: boolean } {
  const { compare } = new Intl.Collator("en", { numeric: true });
  const sorted = (lines: string[]): string[] => lines.sort().sort(compare);
  let [before, after, isPartial] = [was, now, false];
  const done: [string, string] = ["", ""];
  for (const log of logs) {
    const start = after.indexOf(log);
    if (start < 0) continue;
    const [lead, fresh, old] = [after.slice(0, start), log.split("\n").slice(0, -1), before.split("\n")];
    const first = lead.split("\n").length - 1;
    if (first >= old.length) break;
    // The log may begin in the middle of a line.
    const column = start - lead.lastIndexOf("\n") - 1;
    done[0] += [...old.splice(0, first), old[0].slice(0, column)].join("\n");
    done[1] += lead;
    old[0] = old[0].slice(column);
    const overflow = LOG_OVERFLOW.test(fresh.at(-1)!) ? old.findIndex((line) => LOG_OVERFLOW.test(line)) : -1;
    const stored = old.splice(0, overflow < 0 ? Math.min(fresh.length, old.length - 1) : overflow + 1);
    isPartial ||= overflow >= 0;
    [stored, fresh].forEach((lines, side) => (done[side] += overflow < 0 ? `${sorted(lines).join("\n")}\n` : ""));
    [before, after] = [old.join("\n"), after.slice(start + log.length)];
  }
  return { texts: [done[0] + before, done[1] + after], isPartial };
}
