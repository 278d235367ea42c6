// Controls are ipywidgets, spoken to over comms. What they draw is an ordinary output that is updated in place, so it is
// saved with the notebook, and shows where there are no widgets.

import { randomUUID } from "node:crypto";
import { quote } from "../../base/validate.js";
import { CONTROLS, type PanelNotes, WIDGET_VIEW } from "../../base/views.js";
import type { Bundle, MetadataFor } from "../core/bundle.js";
import { type Control, type ValueOf, widgetFor } from "./controls.js";
import { type Display, isDisplayHandle, type Screen } from "../core/display.js";
import { briefly } from "../views/records.js";
import { card, figure, FONT, note, tag } from "../core/html.js";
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
  registerTarget(target: string, onOpen: (comm: { close(data: Json): void }, message: { data: Json }) => void): void;
  /** Publishes to the cell that is running now, whenever it is called. */
  thisCell(): Publish;
  /** Sends all that `work` prints or displays, now or later, to `publish`. */
  redirect<Result>(publish: Publish, work: () => Result): Result;
  traceback(thrown: unknown): string;
}

const SAVED = "Run this cell in JupyterLab with ipywidgets to change these settings.";
const RESTORED = {
  "text/html": note("The page has reconnected, so the controls now draw here, above their old output."),
};

const FIRST_DRAWN = 1;

/**
 * The outputs under the controls: the settings, and then what the function drew. Each run draws over the last one's, in
 * order, so nothing flickers.
 */
class Panel {
  /** Whether Metalbook's JupyterLab extension has found the outputs again, after a reload. */
  isFollowed = false;
  /** Any other reloaded page has forgotten which outputs can be updated, so from then on they go to a widget too. */
  mirror?: WidgetModel;
  readonly #slots: { id: string; data: Bundle; metadata: Json }[] = [];
  #runs = 0;

  constructor(
    private readonly id: string,
    private readonly toCell: Publish,
  ) {}

  /** The page may have been saved before the last change, so all is sent again. */
  follow(): void {
    this.isFollowed = true;
    this.#slots.forEach(({ data, metadata }, place) => this.#show(place, data, metadata));
  }

  /** Starts a run. Its output is dropped once a later run starts. */
  begin(settings: Bundle, fingerprint: Json): { publish: Publish; end(): void } {
    this.#show(0, settings, fingerprint);
    const run = ++this.#runs;
    const places = new Map<unknown, number>();
    let [used, printed] = [FIRST_DRAWN, ""];
    const publish: Publish = (type, { data, metadata, transient, text }) => {
      if (run !== this.#runs) return;
      if (type === "clear_output") return void (([used, printed] = [FIRST_DRAWN, ""]), places.clear());
      const key = type === "stream" ? type : (transient as Json).display_id;
      // An output from outside the function keeps its own place.
      if (type === "update_display_data" && !places.has(key)) return this.toCell(type, { data, metadata, transient });
      if (!places.has(key)) places.set(key, used++);
      this.#show(
        places.get(key)!,
        type === "stream" ? { "text/plain": (printed += text) } : (data as Bundle),
        metadata as Json | undefined,
      );
    };
    const end = (): void => {
      if (run !== this.#runs) return;
      for (let place = used; place < this.#slots.length; place++) this.#show(place, { "text/plain": "" });
    };
    return { publish, end };
  }

  #show(place: number, data: Bundle, metadata: Json = {}): void {
    const type = this.#slots[place] ? "update_display_data" : "display_data";
    const id = this.#slots[place]?.id ?? randomUUID();
    this.#slots[place] = { id, data, metadata };
    const metalbook = { ...(metadata.metalbook as Json), ...({ panel: this.id, place } satisfies PanelNotes) };
    this.toCell(type, { data, metadata: { ...metadata, metalbook }, transient: { display_id: id } });
    const outputs = [...this.#slots.slice(FIRST_DRAWN), { data: RESTORED, metadata: {} }];
    this.mirror?.set({
      outputs: outputs.map(({ data, metadata }) => ({ output_type: "display_data", data: asHtml(data), metadata })),
    });
  }
}

function drawSettings(settings: readonly (readonly [name: string, value: string])[]): Bundle {
  return {
    "text/html": card(
      settings.map((pair) => figure(...pair)),
      "",
    ),
    "text/plain": settings.map((pair) => pair.join(" = ")).join(", "),
  };
}

export function createInteract(stage: Stage, display: Display, metadataFor: MetadataFor): Interact {
  const panels = new Map<unknown, Panel>();
  stage.registerTarget(CONTROLS, (comm, { data }) => {
    panels.get(data.id)?.follow();
    comm.close({ isLive: panels.has(data.id) });
  });
  return (controls, draw) => {
    if (!isPlainObject(controls) || typeof draw !== "function") {
      throw new TypeError(
        `display.interact: expected controls such as { size: [1, 10] } and a function, but got ${quote(controls)} and ${quote(draw)}.`,
      );
    }
    const widgets = Object.entries(controls).map(([name, control]) => ({ name, ...widgetFor(name, control) }));
    let drawnFor: unknown[] = [];
    const run = (isFirst: boolean): void => {
      const values = widgets.map(({ read }) => read());
      // A front end also sends updates as it first draws a control, and another run would use up random numbers.
      if (!isFirst && values.every((value, at) => value === drawnFor[at])) return;
      drawnFor = values;
      const settings = widgets.map(({ name }, at) => [name, briefly(values[at])] as const);
      const { publish, end } = panel.begin(
        drawSettings(settings),
        metadataFor({ controls: Object.fromEntries(settings) }),
      );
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
    const panel = new Panel(box.id, stage.thisCell());
    panels.set(box.id, panel);
    for (const model of models) {
      model.onChange = () => {
        if (box.wasRestored && !panel.isFollowed && !panel.mirror) {
          panel.mirror = new WidgetModel(stage.open, "Output", { outputs: [] });
          box.set({ children: [...children, panel.mirror.reference] });
        }
        run(false);
      };
    }
    // The settings have an output of their own, since an update of this one would drop a slider in mid-drag.
    const bundle = {
      [WIDGET_VIEW]: { version_major: 2, version_minor: 0, model_id: box.id },
      [CONTROLS]: { id: box.id },
      "text/html": tag("div", FONT, note(SAVED)),
      "text/plain": SAVED,
    };
    display(bundle, { raw: true, metadata: { metalbook: { incidental: true, panel: box.id } } });
    run(true);
  };
}
