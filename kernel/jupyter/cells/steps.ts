// Splits a cell into code and magics. Every piece of code keeps its line and column, with blanks for what precedes it.
import { findExcessDepth } from "./depth.js";
import { SHADER_CELL } from "./shader-cell.js";
import { blank, parses } from "./syntax.js";

export type CellStep =
  | { kind: "code"; code: string }
  | { kind: "magic"; name: string; argument: string; /** The argument or body, in place. */ code: string; at: number }
  | { kind: "help"; subject: string; detailed: boolean };

const CELL_MAGIC = /^(\s*)(%%\S*)[^\S\n]*(.*)/;
const LINE_MAGIC = /^[^\S\n]*(%%?[a-zA-Z]\S*|!(?!=))[^\S\n]*((?:.*\\\n)*.*)/gm;
const HELP = /^\s*(?:(\?{1,2})\s*((?:[\p{ID_Continue}$.]|::)+)|((?:[\p{ID_Continue}$.]|::)+)(\?{1,2}))\s*$/u;
const EXPRESSION_KEYWORDS = /^(true|false|null|this|new|await|typeof|void|delete|function|async|class|import)$/;

export function splitSteps(cell: string, isDefined: (name: string) => boolean): CellStep[] {
  const help = HELP.exec(cell.replace(SHADER_CELL, ""));
  if (help) {
    const subject = `${SHADER_CELL.test(cell) ? "metal::" : ""}${help[2] ?? help[3]}`;
    return [{ kind: "help", subject, detailed: (help[1] ?? help[4]).length === 2 }];
  }
  const inPlace = (start: number, end: number): string => blank(cell.slice(0, start)) + cell.slice(start, end);
  const whole = CELL_MAGIC.exec(cell);
  if (whole) {
    const code = inPlace(whole[0].length, cell.length);
    return [{ kind: "magic", name: whole[2], argument: whole[3].trim(), code, at: whole[1].length }];
  }

  const steps: CellStep[] = [];
  let start = 0;
  const endCode = (end: number): void => {
    if (cell.slice(start, end).trim()) steps.push({ kind: "code", code: inPlace(start, end) });
  };
  for (const { 0: line, 1: name, 2: argument, index } of cell.matchAll(LINE_MAGIC)) {
    // Inside a template, a comment or an unfinished expression, the line is part of the code.
    if (!parses(cell.slice(start, index))) continue;
    if (name === "!" && isNegation(argument, cell.slice(0, index), cell.slice(index), isDefined)) continue;
    endCode(index);
    start = index + line.length;
    steps.push({
      kind: "magic",
      name,
      argument,
      code: inPlace(start - argument.length, start),
      at: index + line.search(/\S/),
    });
  }
  endCode(cell.length);
  return steps;
}

/** `!done` is TypeScript and `!ls` is a command. What tells them apart is whether the first word means anything. */
function isNegation(operand: string, before: string, rest: string, isDefined: (name: string) => boolean): boolean {
  const word = /^[\p{ID_Start}$_][\p{ID_Continue}$]*/u.exec(operand)?.[0];
  if (!word && /^[./~]/.test(operand) && !/^\/.*\/\w*\.\w+\(/.test(operand)) return false;
  if (word && !EXPRESSION_KEYWORDS.test(word) && !isDefined(word) && !declares(before, word)) return false;
  return parses(`!${operand}`) || parses(rest) || findExcessDepth(operand) !== undefined;
}

function declares(code: string, name: string): boolean {
  const lines = code.split("\n").filter((line) => /\b(const|let|var|function|class|import)\b/.test(line));
  return lines.some((line) =>
    line
      .replace(/(["'`]).*?\1|\/\/.*/g, "")
      .split(/[^\p{ID_Continue}$]+/u)
      .includes(name),
  );
}

/** The cell's TypeScript alone, with blanks for everything else. */
export function typescriptOf(cell: string, isDefined: (name: string) => boolean): string {
  let text = "";
  for (const step of splitSteps(cell, isDefined)) {
    if (step.kind === "magic" && step.name === "%%time") return typescriptOf(step.code, isDefined);
    if (step.kind === "code" || (step.kind === "magic" && /^%%?time(it)?$/.test(step.name))) {
      text += step.code.slice(text.length);
    }
  }
  return text + blank(cell.slice(text.length));
}
