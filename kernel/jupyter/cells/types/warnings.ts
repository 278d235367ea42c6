import type { CheckedCell } from "../evaluator.js";
import { drawExcerpt } from "../traceback.js";

export interface Diagnostic {
  code: number;
  severity?: number;
  message: string;
  range: { start: { line: number; character: number } };
}

const SHOWN_WARNINGS = 5;
const SHOWN_MESSAGE_LINES = 4;
const ERROR_SEVERITY = 1;

/** Complaints that are wrong in a notebook, or that running the cell makes anyway. */
const IGNORED = new Set(
  [
    // A name may be declared again, and may then be used ahead of its new declaration.
    [2300, 2323, 2393, 2395, 2440, 2448, 2449, 2450, 2451, 2454, 2484, 2528, 2567, 2865],
    // A missing module and an assigned constant throw.
    [2307, 2588, 2882],
    // Null checks in earlier cells cannot be seen.
    [2531, 2532, 2533, 2721, 2722, 2723, 18047, 18048, 18049],
    // An expression may be there just to be shown, and any import attributes, or none, will do.
    [2695, 2872, 2873, 1543, 1544],
  ].flat(),
);
const UNKNOWN_NAME = new Set([2304, 2503, 2552, 2580, 2581, 2582, 2583, 2584, 2591, 2592, 2593, 2867, 2868, 18004]);
const ONLY_NULLISH = /\| (undefined|null)'[^]*\n\s*Type '(undefined|null)' is not assignable[^\n]*$/;
/** Between cells, a function may have changed a variable, and a class may have been declared again as it was. */
const STALE = [
  /types '("[^"]*"|true|false|-?[\d.]+)' and '("[^"]*"|true|false|-?[\d.]+)' have no overlap/,
  /ype '([^']+)' is not assignable to (parameter of )?type '\1'/,
];

const withoutPaths = (message: string): string => message.replace(/import\("[^"]*"\)\./g, "");

function isWorthShowing({ code, severity, message }: Diagnostic, cell: CheckedCell): boolean {
  const isImplicitAny = (code >= 7000 && code < 7100) || code === 2683;
  if (severity !== ERROR_SEVERITY || isImplicitAny || IGNORED.has(code) || ONLY_NULLISH.test(message)) return false;
  if (STALE.some((pattern) => pattern.test(withoutPaths(message)))) return false;
  if (!UNKNOWN_NAME.has(code)) return true;
  // A later cell may declare the value, and if none does, using it throws. An unknown type would never be noticed.
  const name = /'(.*?)'/.exec(message)?.[1] ?? "";
  return !cell.used.includes(name) && !(name in globalThis);
}

/** The text to show under a cell, which is empty if nothing is wrong. Line 0 of the module is not the cell's. */
export function describeTypeErrors(diagnostics: Diagnostic[], cell: CheckedCell): string {
  const lineCount = cell.code.split("\n").length;
  const found = diagnostics.filter((diagnostic) => {
    const { line } = diagnostic.range.start;
    return line >= 1 && line <= lineCount && isWorthShowing(diagnostic, cell);
  });
  const lines = found.slice(0, SHOWN_WARNINGS).flatMap(({ code, message, range: { start } }) => {
    const [first, ...rest] = withoutPaths(message).split("\n").slice(0, SHOWN_MESSAGE_LINES);
    const excerpt = drawExcerpt({ source: cell.source!, line: start.line - 1, column: start.character });
    return [`Type warning: ${first} (TS${code})`, ...rest, ...excerpt];
  });
  if (found.length > SHOWN_WARNINGS) lines.push(`… and ${found.length - SHOWN_WARNINGS} more`);
  return lines.map((line) => `${line}\n`).join("");
}
