import { SourceMap } from "node:module";
import type { MappedText } from "./edits.js";
import { indexAt, type Position, positionAt } from "./syntax.js";

/** Text that a user wrote: a cell, or a TypeScript file. */
export interface Source {
  /** "In [3]", or a path. */
  name: string;
  text: string;
}

export interface Place extends Position {
  source: Source;
}

interface Script {
  source: Source;
  /** Undefined if `rewritten` ran as it is. */
  map: string | SourceMap | undefined;
  /** The text that the map leads back to. */
  rewritten: MappedText;
}

/** Knows, for each script that was compiled from TypeScript, where its code came from. */
export class Scripts {
  /** Called before each look-up, to add scripts that were compiled elsewhere. */
  refresh: () => void = () => {};
  readonly #scripts = new Map<string, Script>();

  add(url: string, script: Script): void {
    this.#scripts.set(url, script);
  }

  sourceOf(url: string): Source | undefined {
    this.refresh();
    return this.#scripts.get(url)?.source;
  }

  /** Undefined for code that was generated. */
  locate(url: string, generated: Position): Place | undefined {
    const source = this.sourceOf(url);
    if (!source) return undefined;
    const script = this.#scripts.get(url)!;
    if (typeof script.map === "string") script.map = new SourceMap(JSON.parse(script.map));
    const position = script.map ? originalPosition(script.map, generated) : generated;
    if (!position) return undefined;
    const index = script.rewritten.originOf(indexAt(script.rewritten.text, position));
    return index === undefined ? undefined : { source, ...positionAt(source.text, index) };
  }
}

function originalPosition(map: SourceMap, { line, column }: Position): Position | undefined {
  const entry = map.findEntry(line, column);
  if (!("originalLine" in entry) || entry.generatedLine !== line) return undefined;
  return { line: entry.originalLine, column: entry.originalColumn };
}
