// The part of the JupyterLab extension that runs in the browser. Each function is sent as its own source text, so it
// may use nothing but its arguments. The types describe the little of JupyterLab and CodeMirror that it needs.

import type { followControls, Lumino, NotebookPanel } from "./controls.js";

export interface Words {
  readonly keywords: readonly string[];
  readonly types: readonly string[];
  readonly functions: readonly string[];
  readonly constants: readonly string[];
  /** Those that are ordinary names, unless `::` follows. */
  readonly scopes: readonly string[];
}

interface StringStream {
  readonly string: string;
  readonly start: number;
  current(): string;
  eatSpace(): boolean;
  match(pattern: RegExp, consume?: boolean): unknown;
  next(): string | undefined;
  skipToEnd(): void;
}

interface State {
  depth: number;
  inComment: boolean;
  /** The depth of brackets at which an attribute's names stand, or 0. */
  attributeDepth: number;
  previous: string;
}

/**
 * A StreamParser. Its tags are chosen for the colours that JupyterLab's themes give them. Plain words have one too, since
 * where the cursor is at no token, JupyterLab's completer offers every word of the cell.
 */
export function metalParser(words: Words): {
  startState(): State;
  token(stream: StringStream, state: State): string | null;
  [option: string]: unknown;
} {
  const [keywords, types, functions, constants, scopes] = [
    words.keywords,
    words.types,
    words.functions,
    words.constants,
    words.scopes,
  ].map((list) => new Set(list));

  // The usual tags for these, `meta` and `atom`, are too dim in the dark theme and in the light one.
  const [META, CONSTANT] = ["string.special", "propertyName"];

  function name(stream: StringStream, state: State): string {
    const word = stream.current();
    if (state.attributeDepth > 0 && state.attributeDepth === state.depth) return META;
    if (state.previous === "." || state.previous === "->") return "propertyName";
    if (keywords.has(word)) return "keyword";
    if (types.has(word) || (scopes.has(word) && stream.match(/^::/, false))) return "variableName.special";
    if (stream.match(/^\s*\(|^<\w[\w, ]*>\(/, false)) {
      if (functions.has(word)) return "variableName.standard";
      if (state.depth === 0) return "variableName.definition";
    }
    const isEnumerator = state.previous === "::" && state.depth > 0 && /^[a-z]/.test(word);
    return constants.has(word) || isEnumerator ? CONSTANT : "variableName";
  }

  function token(stream: StringStream, state: State): string {
    const startsLine = stream.string.slice(0, stream.start).trim() === "";
    if (startsLine && stream.match(/^%%\w+|^#\s*\w+/)) return META;
    if (stream.match(/^"([^"\\]|\\.)*"?|^'([^'\\]|\\.)+'/)) return "string";
    if (/^#\s*(include|import)$/.test(state.previous) && stream.match(/^<[^>]*>?/)) return "string";
    if (stream.match(/^\.?\d([eEpP][+-]|['\w.])*/)) return "number";
    if (stream.match(/^[A-Za-z_]\w*/)) return name(stream, state);
    if (stream.match(/^\[\[/)) {
      state.attributeDepth = ++state.depth;
      return META;
    }
    if (state.attributeDepth > 0 && state.attributeDepth === state.depth && stream.match(/^\]\]?/)) {
      state.attributeDepth = 0;
      state.depth--;
      return META;
    }
    if (stream.match(/^(::|->)/)) return "separator";
    const character = stream.next()!;
    if ("([{".includes(character)) state.depth++;
    if (")]}".includes(character)) state.depth = Math.max(state.depth - 1, 0);
    if (character === ";" || character === "{") state.attributeDepth = 0;
    return "+-*/%&|^~!<>=?".includes(character) ? "operator" : "separator";
  }

  return {
    name: "metal",
    mergeTokens: false,
    startState: () => ({ depth: 0, inComment: false, attributeDepth: 0, previous: "" }),
    token(stream, state) {
      if (stream.eatSpace()) return null;
      if (state.inComment || stream.match(/^\/\*/)) {
        state.inComment = !stream.match(/^.*?\*\//);
        if (state.inComment) stream.skipToEnd();
        return "comment";
      }
      if (stream.match(/^\/\/.*/)) return "comment";
      const style = token(stream, state);
      state.previous = stream.current();
      return style;
    },
    indent: ({ depth, inComment }: State, textAfter: string, { unit }: { unit: number }) =>
      inComment ? null : Math.max(depth - Number(/^[)\]}]/.test(textAfter)), 0) * unit,
    languageData: { commentTokens: { line: "//", block: { open: "/*", close: "*/" } }, indentOnInput: /^\s*\}$/ },
  };
}

interface Transaction {
  readonly docChanged: boolean;
  readonly startState: unknown;
  readonly newDoc: { sliceString(from: number, to: number): string };
}

interface App {
  readonly docRegistry: {
    addWidgetExtension(name: string, extension: { createNew(notebook: NotebookPanel): void }): void;
  };
}

declare const document: { head: { insertAdjacentHTML(where: string, html: string): void } };

interface SharedModules {
  "@codemirror/language": { StreamLanguage: { define(parser: object): object } };
  "@codemirror/state": {
    Compartment: new () => {
      of(extension: object): object;
      get(state: unknown): unknown;
      reconfigure(extension: object): object;
    };
    EditorState: { transactionExtender: { of(extend: (transaction: Transaction) => object | null): object } };
    Prec: { highest(extension: object): object };
  };
  "@jupyterlab/rendermime": { IRenderMimeRegistry: object; htmlRendererFactory: object };
  "@lumino/coreutils": Pick<Lumino, "JSONExt">;
  "@lumino/widgets": Pick<Lumino, "Panel">;
  "@jupyterlab/codemirror": {
    IEditorExtensionRegistry: object;
    EditorExtensionRegistry: { createImmutableExtension(extension: object): object };
  };
}

interface ExtensionRegistry {
  addExtension(extension: {
    name: string;
    factory(options: { model: { sharedModel: { cell_type?: string; getSource(): string } } }): object | null;
  }): void;
}

/** Module federation's table: by name, and then by version. */
type ShareScope = Record<string, Record<string, { get(): Promise<() => unknown> | (() => unknown); loaded?: unknown }>>;

/** Registers a module-federation container, which is all that JupyterLab asks of a prebuilt extension. */
export function registerContainer(
  name: string,
  parser: object,
  shaderCell: RegExp,
  types: { view: string; controls: string; widget: string },
  follow: typeof followControls,
): void {
  let shareScope: ShareScope;

  /** A singleton is the version that is already loaded, or else the newest. */
  async function shared<Name extends keyof SharedModules>(module: Name): Promise<SharedModules[Name]> {
    const versions = Object.entries(shareScope[module]).sort(([a], [b]) => b.localeCompare(a, "en", { numeric: true }));
    const [, chosen] = versions.find(([, { loaded }]) => loaded) ?? versions[0];
    chosen.loaded ||= 1;
    return (await chosen.get())() as SharedModules[Name];
  }

  async function highlighting(): Promise<object> {
    const [
      { StreamLanguage },
      { Compartment, EditorState, Prec },
      { IEditorExtensionRegistry, EditorExtensionRegistry },
    ] = await Promise.all([
      shared("@codemirror/language"),
      shared("@codemirror/state"),
      shared("@jupyterlab/codemirror"),
    ]);
    // CodeMirror takes the first language, so this one hides the notebook's without replacing it.
    const [metal, none] = [Prec.highest(StreamLanguage.define(parser)), []];
    const languageOf = (text: string): object => (shaderCell.test(text) ? metal : none);
    const language = new Compartment();
    const follow = EditorState.transactionExtender.of(({ docChanged, newDoc, startState }) => {
      const wanted = docChanged && languageOf(newDoc.sliceString(0, 1000));
      return wanted && wanted !== language.get(startState) ? { effects: language.reconfigure(wanted) } : null;
    });
    return {
      id: `${name}:highlighting`,
      description: "Highlights %%metal cells as Metal Shading Language.",
      autoStart: true,
      requires: [IEditorExtensionRegistry],
      activate: (_app: unknown, registry: ExtensionRegistry) =>
        registry.addExtension({
          name: `${name}:language`,
          factory: ({ model: { sharedModel } }) =>
            sharedModel.cell_type === "code"
              ? EditorExtensionRegistry.createImmutableExtension([
                  language.of(languageOf(sharedModel.getSource())),
                  follow,
                ])
              : null,
        }),
    };
  }

  /** Views are drawn as HTML is, sanitised unless they are trusted, and in preference to their pictures. */
  async function views(): Promise<object> {
    const { IRenderMimeRegistry, htmlRendererFactory } = await shared("@jupyterlab/rendermime");
    return {
      id: `${name}:views`,
      description: "Draws Metalbook's views in the theme's colours.",
      autoStart: true,
      requires: [IRenderMimeRegistry],
      activate: (_app: unknown, registry: { addFactory(factory: object, rank: number): void }) => {
        registry.addFactory({ ...htmlRendererFactory, mimeTypes: [types.view] }, 40);
      },
    };
  }

  async function controls(): Promise<object> {
    const [{ JSONExt }, { Panel }] = await Promise.all([shared("@lumino/coreutils"), shared("@lumino/widgets")]);
    return {
      id: `${name}:controls`,
      description: "Keeps the controls of display.interact working after a reload, and out of the saved notebook.",
      autoStart: true,
      activate({ docRegistry }: App) {
        // Live controls show the settings themselves, so the output that names them is hidden.
        const rule = ".jp-OutputArea-child:has(.metalbook-live) + .jp-OutputArea-child { display: none }";
        document.head.insertAdjacentHTML("beforeend", `<style>${rule}</style>`);
        docRegistry.addWidgetExtension("Notebook", {
          createNew: (notebook) => follow(notebook, { JSONExt, Panel }, types),
        });
      },
    };
  }

  const containers = ((globalThis as { _JUPYTERLAB?: Record<string, object> })._JUPYTERLAB ??= {});
  containers[name] = {
    init: (scope: ShareScope) => void (shareScope = scope),
    async get(): Promise<() => object> {
      const module = { __esModule: true, default: await Promise.all([highlighting(), views(), controls()]) };
      return () => module;
    },
  };
}
