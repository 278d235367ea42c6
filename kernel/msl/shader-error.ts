import type { Position, SourceFile } from "./token.js";

/** A place in a shader's source. Lines and columns count from 1. */
export interface SourceLocation {
  /** The name of the cell or file. */
  readonly file: string;
  /** From 1. */
  readonly line: number;
  /** From 1. */
  readonly column: number;
  /** The text of that line. */
  readonly source: string;
}

export interface Diagnostic {
  /** What is wrong. */
  readonly message: string;
  /** Where, if that is known. */
  readonly location?: SourceLocation;
}

const lineStarts = new WeakMap<SourceFile, number[]>();

export function locate({ file, offset }: Position): SourceLocation {
  if (!lineStarts.has(file))
    lineStarts.set(file, [0, ...Array.from(file.text.matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length)]);
  const starts = lineStarts.get(file)!;
  const row = starts.findLastIndex((start) => start <= offset);
  const line = /[^\r\n]*/y;
  line.lastIndex = starts[row];
  return {
    file: file.name,
    line: file.firstLine + row,
    column: Array.from(file.text.slice(starts[row], offset)).length + 1,
    source: line.exec(file.text)![0],
  };
}

const widestExcerpt = 160;

/** The line with a caret under the column. */
export function excerpt({ line, column, source }: SourceLocation): string {
  const skipped = column > widestExcerpt ? column - widestExcerpt / 2 : 0;
  const shown = Array.from(source).slice(skipped, skipped + widestExcerpt);
  const indent = shown.slice(0, column - 1 - skipped).map((character) => (character === "\t" ? "\t" : " "));
  const gutter = String(line).padStart(5);
  return `${gutter} | ${shown.join("")}\n${" ".repeat(gutter.length)} | ${indent.join("")}^`;
}

export function formatDiagnostic({ message, location }: Diagnostic): string {
  if (!location) return message;
  return `${location.file}:${location.line}:${location.column}: ${message}\n${excerpt(location)}`;
}

/** A shader that does not compile, or that faulted as it ran. */
export class ShaderError extends Error {
  /** "ShaderError". */
  override name = "ShaderError";

  constructor(
    /** Each thing that is wrong, with its place. */
    readonly diagnostics: readonly Diagnostic[],
  ) {
    super(diagnostics.map(formatDiagnostic).join("\n"));
  }
}

export function fail(position: Position, message: string): never {
  throw new ShaderError([{ message: `error: ${message}`, location: locate(position) }]);
}
