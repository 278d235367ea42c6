import type { CheckedCell } from "../evaluator.js";
import type { Candidate } from "../live-values.js";
import { positionAt } from "../syntax.js";
import { MARK } from "../variables.js";
import { type CellModule, CellModules } from "./cell-modules.js";
import { LanguageServer } from "./language-server.js";
import { describeTypeErrors, type Diagnostic } from "./warnings.js";
import { Workspace } from "./workspace.js";

/** Checking waits for a gap this long between cells, so that it does not compete with a run of quick ones. */
const QUIET_MILLISECONDS = 150;
/**
 * How long an idle server is kept. It uses more memory than the kernel and restarts quickly, so only typing keeps it
 * for long.
 */
const IDLE_MILLISECONDS = { checking: 200, typing: 60_000 };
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

export interface TypeSetup {
  folder: string;
  /** From package names to declaration files. */
  aliases: Record<string, string>;
  /** From declaration files to the names in them that cells have without importing. */
  preloaded: Record<string, string[]>;
  log(line: string): void;
}

/** Type warnings, completions and documentation, across cells. Every failure of the server means "nothing known". */
export class TypeService {
  readonly #setup: TypeSetup;
  readonly #modules: CellModules;
  readonly #unchecked: { cell: CheckedCell; module: CellModule; warn: (text: string) => void }[] = [];
  #running?: { workspace: Workspace; server: LanguageServer };
  #turn: Promise<unknown> = Promise.resolve();
  #quietTimer?: NodeJS.Timeout;
  #idleTimer?: NodeJS.Timeout;
  #keepUntil = 0;
  #filesMayHaveChanged = false;
  #closed = false;

  constructor(setup: TypeSetup) {
    this.#setup = setup;
    this.#modules = new CellModules(setup.preloaded);
  }

  /** Learns a cell's declarations now, and checks it when there is time. */
  add(cell: CheckedCell, warn: (text: string) => void): void {
    const module = this.#modules.add(cell);
    if (/\b(from|import|require)\W+["'](?!node:|metalbook["'])/.test(cell.code)) this.#filesMayHaveChanged = true;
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
    const found = await this.#use(module, "typing", async (server) => {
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
    return this.#use(this.#modules.draft(code), "typing", async (server) => {
      const hover = await server.ask<{ contents: Markup }>("hover", placeOf(code, cursor));
      const text = tidy(textOfMarkup(hover?.contents));
      if (text) return /^```\w*\n(\w+ [\w$]+: )?any\n```\s*$/.test(text) ? undefined : text;
      const help = await server.ask<{ signatures: { label: string; documentation: Markup }[] }>(
        "signatureHelp",
        placeOf(code, cursor),
      );
      const forms = help?.signatures.map(
        ({ label, documentation }) => `\`\`\`typescript\n${label}\n\`\`\`\n${textOfMarkup(documentation)}`,
      );
      return forms?.join("\n") || undefined;
    });
  }

  close(): void {
    this.#closed = true;
    this.#stop();
  }

  #stop(): void {
    this.#running?.server.stop();
    this.#running?.workspace.remove();
    this.#running = undefined;
  }

  async #checkNext(): Promise<void> {
    const { cell, module, warn } = this.#unchecked.shift()!;
    const report = await this.#use(module, "checking", (server) => server.ask<{ items: Diagnostic[] }>("diagnostic"));
    const text = describeTypeErrors(report?.items ?? [], cell);
    if (text) warn(text);
  }

  /** Makes `module` the open document for the time of `work`. Uses take turns. */
  #use<Result>(
    module: CellModule,
    purpose: keyof typeof IDLE_MILLISECONDS,
    work: (server: LanguageServer) => Promise<Result>,
  ): Promise<Result | undefined> {
    const run = async (): Promise<Result | undefined> => {
      if (this.#closed) return undefined;
      clearTimeout(this.#idleTimer);
      // The server does not watch files, so it is restarted to see changes.
      if (this.#filesMayHaveChanged || !this.#running?.server.running) this.#stop();
      this.#filesMayHaveChanged = false;
      const { workspace, server } = (this.#running ??= this.#start());
      const needed = new Set(module.imports);
      for (const { name, text, imports } of needed) {
        if (workspace.has(name)) continue;
        workspace.write(name, text);
        for (const other of imports) needed.add(other);
      }
      await server.setText(module.text);
      return work(server);
    };
    const rest = (): void => {
      this.#keepUntil = Math.max(this.#keepUntil, Date.now() + IDLE_MILLISECONDS[purpose]);
      this.#idleTimer = setTimeout(() => this.#stop(), this.#keepUntil - Date.now());
    };
    return (this.#turn = this.#turn
      .then(run)
      .catch((error: Error) => void (this.#closed || this.#setup.log(`No types: ${error.message}`)))
      .finally(rest));
  }

  #start(): { workspace: Workspace; server: LanguageServer } {
    const workspace = new Workspace(this.#setup.folder, this.#setup.aliases);
    return { workspace, server: new LanguageServer(workspace.document) };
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

/** Removes the marks that show a name from another cell to be an import. */
function tidy(text: string): string {
  return text
    .replace(/\(alias\) /g, "")
    .replace(/\nimport [^\n]*/g, "")
    .replaceAll(MARK, "");
}

function compare(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
