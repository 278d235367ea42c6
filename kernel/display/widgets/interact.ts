// Controls are ipywidgets, spoken to over comms. What they draw is an ordinary output that is updated in place, so it is
// saved with the notebook, and shows where there are no widgets.

import { randomUUID } from "node:crypto";
import { quote } from "../../base/validate.js";
import type { Bundle, MetadataFor } from "../core/bundle.js";
import { type Control, type ValueOf, widgetFor } from "./controls.js";
import { type Display, isDisplayHandle, type Screen } from "../core/display.js";
import { briefly } from "../views/records.js";
import { card, figure, note } from "../core/html.js";
import { asHtml } from "../core/portable.js";
import { isPlainObject } from "../core/records.js";
import { type Json, type OpenComm, WidgetModel } from "./widget-model.js";

export type Interact = <Controls extends Record<string, Control>>(
  controls: Controls,
  draw: (values: { [Name in keyof Controls]: ValueOf<Controls[Name]> }) => unknown,
) => void;

export type Publish = (type: Parameters<Screen["publish"]>[0] | "stream", content: Json) => void;

/** What controls need of the kernel. */
export interface Stage {
  open: OpenComm;
  /** Publishes to the cell that is running now, whenever it is called. */
  thisCell(): Publish;
  /** Sends all that `work` prints or displays, now or later, to `publish`. */
  redirect<Result>(publish: Publish, work: () => Result): Result;
  traceback(thrown: unknown): string;
}

const RESTORED = {
  "text/html": note("The page has reconnected, so the controls now draw here, above their old output."),
};

/** The outputs under the controls. Each run draws over the last one's, in order, so nothing flickers. */
class Panel {
  /** A reloaded page has forgotten which outputs can be updated, so from then on they go to a widget too. */
  mirror?: WidgetModel;
  readonly #slots: { id: string; data: Bundle; metadata: unknown }[] = [];
  #runs = 0;

  constructor(private readonly toCell: Publish) {}

  /** Starts a run. Its output is dropped once a later run starts. */
  begin(): { publish: Publish; end(): void } {
    const run = ++this.#runs;
    const places = new Map<unknown, number>();
    let [used, printed] = [0, ""];
    const publish: Publish = (type, { data, metadata, transient, text }) => {
      if (run !== this.#runs) return;
      if (type === "clear_output") return void (([used, printed] = [0, ""]), places.clear());
      const key = type === "stream" ? type : (transient as Json).display_id;
      // An output from outside the function keeps its own place.
      if (type === "update_display_data" && !places.has(key)) return this.toCell(type, { data, metadata, transient });
      if (!places.has(key)) places.set(key, used++);
      this.#show(
        places.get(key)!,
        type === "stream" ? { "text/plain": (printed += text) } : (data as Bundle),
        metadata,
      );
    };
    const end = (): void => {
      if (run !== this.#runs) return;
      for (let place = used; place < this.#slots.length; place++) this.#show(place, { "text/plain": "" });
    };
    return { publish, end };
  }

  #show(place: number, data: Bundle, metadata: unknown = {}): void {
    const type = this.#slots[place] ? "update_display_data" : "display_data";
    const id = this.#slots[place]?.id ?? randomUUID();
    this.#slots[place] = { id, data, metadata };
    this.toCell(type, { data, metadata, transient: { display_id: id } });
    const outputs = [...this.#slots, { data: RESTORED, metadata: {} }];
    this.mirror?.set({
      outputs: outputs.map(({ data, metadata }) => ({ output_type: "display_data", data: asHtml(data), metadata })),
    });
  }
}

export function createInteract(stage: Stage, display: Display, metadataFor: MetadataFor): Interact {
  return (controls, draw) => {
    if (!isPlainObject(controls) || typeof draw !== "function") {
      throw new TypeError(
        `display.interact: expected controls such as { size: [1, 10] } and a function, but got ${quote(controls)} and ${quote(draw)}.`,
      );
    }
    const widgets = Object.entries(controls).map(([name, control]) => ({ name, ...widgetFor(name, control) }));
    const panel = new Panel(stage.thisCell());
    let drawnFor: unknown[] = [];
    const run = (isFirst: boolean): void => {
      const values = widgets.map(({ read }) => read());
      // A front end also sends updates as it first draws a control, and another run would use up random numbers.
      if (!isFirst && values.every((value, at) => value === drawnFor[at])) return;
      drawnFor = values;
      const { publish, end } = panel.begin();
      const finish = (value: unknown): void => {
        if (value !== undefined && !isDisplayHandle(value)) display(value);
        end();
      };
      const fail = (thrown: unknown): void => {
        display({ "text/plain": stage.traceback(thrown) }, { raw: true });
        end();
      };
      stage.redirect(publish, () => {
        try {
          const result = draw(Object.fromEntries(widgets.map(({ name }, at) => [name, values[at]])) as never);
          if (result instanceof Promise) result.then(finish).catch(fail);
          else finish(result);
        } catch (thrown) {
          if (isFirst) throw thrown;
          fail(thrown);
        }
      });
    };

    const longest = Math.max(...widgets.map(({ name }) => name.length), 0);
    const style = new WidgetModel(stage.open, "DescriptionStyle", { description_width: `${longest + 1}ch` }).reference;
    const layout = new WidgetModel(stage.open, "Layout", { width: "460px", max_width: "100%" }).reference;
    const models = widgets.map(
      ({ name, model, state }) =>
        new WidgetModel(stage.open, model, Object.assign(state, { description: name, style, layout })),
    );
    const children = models.map(({ reference }) => reference);
    const box = new WidgetModel(stage.open, "VBox", { children });
    for (const model of models) {
      model.onChange = () => {
        if (box.wasRestored && !panel.mirror) {
          panel.mirror = new WidgetModel(stage.open, "Output", { outputs: [] });
          box.set({ children: [...children, panel.mirror.reference] });
        }
        run(false);
      };
    }
    const settings = widgets.map(({ name, read }) => [name, briefly(read())] as const);
    const view = { version_major: 2, version_minor: 0, model_id: box.id };
    const bundle = {
      "application/vnd.jupyter.widget-view+json": view,
      "text/html": card(
        settings.map((pair) => figure(...pair)),
        note("Run this cell in JupyterLab with ipywidgets to change these."),
      ),
      "text/plain": settings.map((pair) => pair.join(" = ")).join(", "),
    };
    display(bundle, { raw: true, metadata: metadataFor({ controls: Object.fromEntries(settings) }) });
    run(true);
  };
}
