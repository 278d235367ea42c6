import { isObjectLiteral } from "./rewrite.js";
import { splitSteps } from "./steps.js";
import { parse, ParseError } from "./syntax.js";

export type Completeness = { status: "complete" | "invalid" } | { status: "incomplete"; indent: string };

/** Whether a console should run the code or ask for another line. */
export function checkCompleteness(code: string, isDefined: (name: string) => boolean): Completeness {
  const lastLine = code.slice(code.lastIndexOf("\n") + 1);
  const indent = /^\s*/.exec(lastLine)![0] + (/[{[(]\s*$/.test(lastLine) ? "  " : "");
  // Only a blank line can end a cell magic.
  if (/^\s*%%/.test(code)) return lastLine.trim() ? { status: "incomplete", indent } : { status: "complete" };
  try {
    for (const step of splitSteps(code, isDefined)) {
      if (step.kind === "code" && !isObjectLiteral(step.code)) parse(step.code);
    }
    return { status: "complete" };
  } catch (error) {
    return error instanceof ParseError && error.unfinished ? { status: "incomplete", indent } : { status: "invalid" };
  }
}
