import { SourceMap } from "node:module";
import { Archive } from "./archive.js";
import { type Mapping, originOf } from "./edits.js";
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
  map: string | undefined;
  /** The text that the map leads back to. */
  rewritten: Mapping;
}

interface OpenScript extends Script {
  parsedMap?: SourceMap;
}

const MAX_RECENT = 128;

/** Knows, for each script that was compiled from TypeScript, where its code came from. */
export class Scripts {
  /** Called before each look-up, to add scripts that were compiled elsewhere. */
  refresh: () => void = () => {};
  readonly #files = new Map<string, Script>();
  /** Every cell's script is kept, since its functions may still throw. */
  readonly #cells = new Archive<Script>();
  /** A cache, since a loop that throws looks up the same few scripts many times. */
  readonly #recent = new Map<string, OpenScript>();

  add(url: string, script: Script): void {
    this.#files.set(url, script);
    this.#recent.delete(url);
  }

  /** Returns the URL that the cell's script must be given. */
  addCell(script: Script): string {
    this.#cells.push(script);
    return `cell:${this.#cells.length}`;
  }

  sourceOf(url: string): Source | undefined {
    return this.#find(url)?.source;
  }

  /** Undefined for code that was generated. */
  locate(url: string, generated: Position): Place | undefined {
    const script = this.#find(url);
    if (!script) return undefined;
    const { source, map, rewritten } = script;
    const position = map
      ? originalPosition((script.parsedMap ??= new SourceMap(JSON.parse(map))), generated)
      : generated;
    if (!position) return undefined;
    const index = originOf(rewritten, indexAt(rewritten.text, position));
    return index === undefined ? undefined : { source, ...positionAt(source.text, index) };
  }

  #find(url: string): OpenScript | undefined {
    this.refresh();
    if (!this.#recent.has(url)) {
      const [, number] = /^cell:([1-9]\d*)$/.exec(url) ?? [];
      const script = number ? this.#cells.at(Number(number) - 1) : this.#files.get(url);
      if (!script) return undefined;
      if (this.#recent.size >= MAX_RECENT) this.#recent.clear();
      this.#recent.set(url, { ...script });
    }
    return this.#recent.get(url);
  }
}

function originalPosition(map: SourceMap, { line, column }: Position): Position | undefined {
  const entry = map.findEntry(line, column);
  if (!("originalLine" in entry) || entry.generatedLine !== line) return undefined;
  return { line: entry.originalLine, column: entry.originalColumn };
}
