import type { CheckedCell } from "../evaluator.js";
import type { Candidate } from "../live-values.js";
import { positionAt } from "../syntax.js";
import { MARK } from "../variables.js";
import { type CellModule, CellModules } from "./cell-modules.js";
import { Changes } from "./changes.js";
import { Project, type ProjectSetup } from "./project.js";
import { tidy } from "./tidy.js";
import { warningsAbout } from "./warnings.js";

/** Checking waits for a gap this long between cells, so that it does not compete with a run of quick ones. */
const QUIET_MILLISECONDS = 150;
const MAX_UNCHECKED_CELLS = 500;
const MAX_SIGNATURES = 40;

/** The language server protocol's CompletionItemKind, in the words that JupyterLab has icons for. */
const KINDS = [
  "",
  "text",
  "method",
  "function",
  "function",
  "property",
  "variable",
  "class",
  "interface",
  "module",
  "property",
  "constant",
  "constant",
  "enum",
  "keyword",
  "text",
  "text",
  "path",
  "variable",
  "path",
  "constant",
  "constant",
  "class",
  "variable",
  "keyword",
  "type",
];

interface CompletionItem {
  label: string;
  kind?: number;
  detail?: string;
  sortText?: string;
  filterText?: string;
  insertText?: string;
  textEdit?: { range?: { start: { character: number } }; newText: string };
}

type Markup = { value: string } | string | undefined;

export interface TypeSetup extends ProjectSetup {
  /** From declaration files to the names in them that cells have without importing. */
  preloaded: Record<string, string[]>;
}

/** Type warnings, completions and documentation, across cells. Every failure of the server means "nothing known". */
export class TypeService {
  readonly #project: Project;
  readonly #changes = new Changes();
  readonly #modules: CellModules;
  readonly #unchecked: { cell: CheckedCell; module: CellModule; warn: (text: string) => void }[] = [];
  #quietTimer?: NodeJS.Timeout;

  constructor(setup: TypeSetup) {
    this.#project = new Project(setup);
    this.#modules = new CellModules(setup.preloaded);
  }

  /** Learns a cell's declarations now, and checks it when there is time. */
  add(cell: CheckedCell, warn: (text: string) => void): void {
    const module = this.#modules.add(cell);
    if (/\b(from|import|require)\W+["'](?!node:|metalbook["'])/.test(cell.code))
      this.#project.filesMayHaveChanged = true;
    if (cell.source && this.#unchecked.push({ cell, module, warn }) > MAX_UNCHECKED_CELLS) this.#unchecked.shift();
    clearTimeout(this.#quietTimer);
    const timer = (this.#quietTimer = setTimeout(async () => {
      while (this.#quietTimer === timer && this.#unchecked.length > 0) await this.#checkNext();
    }, QUIET_MILLISECONDS));
  }

  /** Completions for the text from `start` to the cursor. */
  async complete(code: string, start: number, cursor: number): Promise<Candidate[]> {
    const prefix = code.slice(start, cursor);
    const { column } = positionAt(code, start);
    // A draft imports only the names that it mentions.
    const mentions = prefix
      ? this.#modules.names.filter((name) => name.startsWith(prefix)).slice(0, MAX_SIGNATURES)
      : [];
    const module = this.#modules.draft(`${code}\n// ${mentions.join(" ")}`);
    const found = await this.#project.use(module, "typing", async (server) => {
      const list = await server.ask<{ items: CompletionItem[] }>("completion", placeOf(code, cursor));
      const items = (list?.items ?? [])
        .map((item) => ({ item, text: textOf(item, code.slice(start - column, start)) }))
        .filter(({ text }) => text?.startsWith(prefix) && !text.includes(MARK))
        .sort((a, b) => compare(a.item.sortText ?? "", b.item.sortText ?? "") || compare(a.text!, b.text!));
      return Promise.all(
        items.map(async ({ item, text }, rank): Promise<Candidate> => {
          const { detail } =
            rank < MAX_SIGNATURES
              ? await server.request<CompletionItem>("completionItem/resolve", item).catch(() => item)
              : item;
          return { text: text!, type: KINDS[item.kind ?? 1], signature: detail && tidy(detail) };
        }),
      );
    });
    return found ?? [];
  }

  /** Markdown about the name at the cursor, or else about the call that the cursor is in. */
  describe(code: string, cursor: number): Promise<string | undefined> {
    const module = this.#modules.draft(code);
    return this.#project.use(module, "typing", async (server) => {
      const [{ helpAt }, hover] = await Promise.all([
        import("./help/help.js"),
        server.ask<{ contents: Markup }>("hover", placeOf(code, cursor)),
      ]);
      const position = module.text.length - code.length + cursor;
      return server.withChecker((semantics) => helpAt(semantics, position, tidy(textOfMarkup(hover?.contents))));
    });
  }

  close(): void {
    this.#project.close();
  }

  async #checkNext(): Promise<void> {
    const { cell, module, warn } = this.#unchecked.shift()!;
    const text = await this.#project.use(module, "checking", (server) => warningsAbout(server, cell, this.#changes));
    if (text) warn(text);
  }
}

function placeOf(code: string, index: number): { line: number; character: number } {
  const { line, column } = positionAt(code, index);
  return { line: line + 1, character: column };
}

/** The part of an item that follows `lineStart`, or undefined if it would change what is there. */
function textOf({ label, insertText, textEdit }: CompletionItem, lineStart: string): string | undefined {
  if (!textEdit?.range) return insertText ?? label.replace(/\?$/, "");
  const replaced = lineStart.slice(textEdit.range.start.character);
  if (textEdit.newText.startsWith(replaced)) return textEdit.newText.slice(replaced.length);
  return textEdit.newText.startsWith("?.") ? textEdit.newText.slice(2) : undefined;
}

function textOfMarkup(markup: Markup): string {
  return typeof markup === "object" ? markup.value : (markup ?? "");
}

function compare(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
