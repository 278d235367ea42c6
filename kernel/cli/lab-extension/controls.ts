// The extension's part in `display.interact`. As in browser.ts, the function is sent as its own source text.
//
// JupyterLab saves a widget's output, which says "model not found" once its kernel has gone. And a reloaded page forgets
// which outputs the kernel may update. So this keeps widgets out of the notebook, and applies the updates itself.

import type { Json } from "../../base/json.js";
import type { PanelNotes } from "../../base/views.js";

interface Signal<Value = unknown> {
  connect(slot: (sender: unknown, value: Value) => void): void;
}

interface Output {
  readonly data: Json;
  readonly metadata: { metalbook?: PanelNotes };
}

interface Outputs {
  readonly length: number;
  get(index: number): Output;
  set(index: number, output: Json): void;
  add(output: Json): void;
}

interface Widget {
  readonly disposed: Signal;
  dispose(): void;
  toggleClass(name: string, force: boolean): void;
}

interface Kernel {
  readonly connectionStatus: string;
  readonly handleComms: boolean;
  createComm(target: string): { onClose(message: { content: { data: Json } }): void; open(data: Json): void };
}

export interface NotebookPanel {
  readonly model: { cells: Iterable<{ outputs?: Outputs }> };
  readonly content: {
    rendermime: {
      addFactory(factory: object, rank: number): void;
      getFactory(type: string): object | undefined;
      createModel(options: Json): object;
      createRenderer(type: string): Widget & { renderModel(model: object): Promise<void> };
    };
  };
  readonly sessionContext: {
    session?: { kernel?: Kernel };
    iopubMessage: Signal<{ header: { msg_type: string }; content: Output }>;
    statusChanged: Signal<string>;
    connectionStatusChanged: Signal;
    kernelChanged: Signal;
  };
}

export interface Lumino {
  Panel: new () => Widget & { widgets: readonly Widget[]; addWidget(widget: Widget): void };
  JSONExt: { deepEqual(a: unknown, b: unknown): boolean };
}

export function followControls(
  notebook: NotebookPanel,
  { Panel, JSONExt }: Lumino,
  types: { controls: string; widget: string },
): void {
  const { sessionContext, content } = notebook;
  /** The panels that the kernel has. */
  const live = new Set<string>();
  const renderers = new Set<Controls>();

  function ask(id: string): void {
    const kernel = sessionContext.session?.kernel;
    if (kernel?.connectionStatus !== "connected" || !kernel.handleComms) return;
    const comm = kernel.createComm(types.controls);
    comm.onClose = ({ content }) => void (content.data?.isLive && awaken(id));
    comm.open({ id });
  }

  function awaken(id: string): void {
    live.add(id);
    for (const renderer of renderers) renderer.show();
  }

  function doubtAll(): void {
    live.clear();
    for (const renderer of renderers) renderer.check();
  }

  class Controls extends Panel {
    #output?: { id: string; data: Json };
    #shown = "";

    async renderModel({ data }: Output): Promise<void> {
      this.#output = { id: String((data[types.controls] as Json).id), data };
      renderers.add(this);
      // The widget's type is still there only in an output that the kernel has just sent.
      if (types.widget in data) this.show();
      else this.check();
    }

    check(): void {
      this.show();
      if (!live.has(this.#output!.id)) ask(this.#output!.id);
    }

    show(): void {
      const { id, data } = this.#output!;
      const isLive = live.has(id) && content.rendermime.getFactory(types.widget) !== undefined;
      const type = isLive ? types.widget : "text/html";
      if (this.#shown === type + id) return;
      this.#shown = type + id;
      this.widgets[0]?.dispose();
      this.toggleClass("metalbook-live", isLive);
      const renderer = content.rendermime.createRenderer(type);
      this.addWidget(renderer);
      const shown = isLive ? { version_major: 2, version_minor: 0, model_id: id } : data[type];
      void renderer.renderModel(content.rendermime.createModel({ data: { [type]: shown }, trusted: false }));
    }
  }

  /** Makes the notebook's copy of an output the same as the kernel's, if JupyterLab has not. */
  function keep({ data, metadata }: Output): void {
    const { panel, place } = metadata.metalbook!;
    const { [types.widget]: _, ...saved } = data;
    const output = { output_type: "display_data", data: types.controls in data ? saved : data, metadata };
    for (const { outputs } of notebook.model.cells) {
      if (!outputs) continue;
      const notes = Array.from({ length: outputs.length }, (_, at) => outputs.get(at).metadata.metalbook);
      const at = notes.findIndex((note) => note?.panel === panel && note?.place === place);
      if (at >= 0 && !JSONExt.deepEqual(outputs.get(at).data, output.data)) outputs.set(at, output);
      if (at < 0 && notes.some((note) => note?.panel === panel)) outputs.add(output);
    }
  }

  function createRenderer(): Controls {
    const renderer = new Controls();
    renderer.disposed.connect(() => renderers.delete(renderer));
    return renderer;
  }

  // It is safe in an untrusted notebook: the HTML is sanitised, and only the kernel can make controls live.
  content.rendermime.addFactory({ safe: true, mimeTypes: [types.controls], createRenderer }, -100);
  sessionContext.iopubMessage.connect((_, { header, content }) => {
    if (!header.msg_type.endsWith("display_data") || !content.metadata?.metalbook?.panel) return;
    if (types.controls in content.data) awaken(String((content.data[types.controls] as Json).id));
    keep(content);
  });
  sessionContext.statusChanged.connect((_, status) => /restarting|dead|terminating/.test(status) && doubtAll());
  sessionContext.connectionStatusChanged.connect(doubtAll);
  sessionContext.kernelChanged.connect(doubtAll);
}
