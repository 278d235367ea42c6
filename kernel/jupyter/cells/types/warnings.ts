import type { CheckedCell } from "../evaluator.js";
import { drawExcerpt } from "../traceback.js";
import type { Changes } from "./changes.js";
import { isFalseAlarm } from "./false-alarms.js";
import type { LanguageServer } from "./language-server.js";
import { tidy } from "./tidy.js";

interface Diagnostic {
  code: number;
  severity?: number;
  message: string;
  range: Record<"start" | "end", { line: number; character: number }>;
}

const SHOWN_WARNINGS = 5;
const SHOWN_MESSAGE_LINES = 4;
const ERROR_SEVERITY = 1;

/** Only a cell that has complaints pays for loading the compiler's API. */
async function thoseThatStand(
  server: LanguageServer,
  diagnostics: Diagnostic[],
  changes: Changes,
): Promise<Diagnostic[]> {
  if (diagnostics.length === 0) return [];
  const { couldBeRight } = await import("./second-look.js");
  return server.withChecker(async (semantics) => {
    const standing: Diagnostic[] = [];
    // In order, since an assignment that is excused excuses the variable's later uses.
    for (const diagnostic of diagnostics) {
      const [start, end] = [diagnostic.range.start, diagnostic.range.end].map(({ line, character }) =>
        semantics.file.getPositionOfLineAndCharacter(line, character),
      );
      if (!(await couldBeRight(semantics, { code: diagnostic.code, start, end }, changes))) standing.push(diagnostic);
    }
    return standing;
  });
}

/** The text to show under the cell whose module is open, which is empty if nothing is wrong. */
export async function warningsAbout(server: LanguageServer, cell: CheckedCell, changes: Changes): Promise<string> {
  changes.note(cell);
  const report = await server.ask<{ items: Diagnostic[] }>("diagnostic");
  const lineCount = cell.code.split("\n").length;
  const suspected = (report?.items ?? []).filter(({ code, severity, message, range: { start } }) => {
    // Line 0 of the module is not the cell's.
    const isInCell = start.line >= 1 && start.line <= lineCount;
    return isInCell && severity === ERROR_SEVERITY && !isFalseAlarm(code, tidy(message), cell);
  });
  const found = await thoseThatStand(server, suspected, changes);
  const lines = found.slice(0, SHOWN_WARNINGS).flatMap(({ code, message, range: { start } }) => {
    const [first, ...rest] = tidy(message).split("\n").slice(0, SHOWN_MESSAGE_LINES);
    const excerpt = drawExcerpt({ source: cell.source!, line: start.line - 1, column: start.character });
    return [`Type warning: ${first} (TS${code})`, ...rest, ...excerpt];
  });
  if (found.length > SHOWN_WARNINGS) lines.push(`… and ${found.length - SHOWN_WARNINGS} more`);
  return lines.map((line) => `${line}\n`).join("");
}
