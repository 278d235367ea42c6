import { randomUUID } from "node:crypto";
import { strict } from "../../base/strict.js";
import { checkFlag, checkOptions, quote } from "../../base/validate.js";
import { type Artist, type Bundle, bundleOf, checkBundle } from "./bundle.js";
import { isPlainObject } from "./records.js";

export interface DisplayOptions {
  /** The value is a MIME bundle already, such as `{ "text/html": "<b>hi</b>" }`. False by default. */
  raw?: boolean;
  /** Hints for the front end, by MIME type, such as `{ "image/png": { width: 300 } }`. */
  metadata?: Record<string, unknown>;
}

/** An output that has been shown, and can be changed. */
export interface DisplayHandle<Value = unknown> {
  /** Replaces the output in place, from this cell or any later one. A raw output takes another bundle. */
  update(value: Value, options?: DisplayOptions): void;
}

export interface Display {
  /** Shows a value under the cell, as it would be shown as the cell's result. */
  (value: unknown, options?: DisplayOptions): DisplayHandle;
  /** Shows HTML. */
  html(source: string): DisplayHandle<string>;
  /** Shows Markdown, with `$…$` for mathematics. */
  markdown(source: string): DisplayHandle<string>;
  /** Shows LaTeX. Text with no `$` or `\begin` is taken as one formula. */
  latex(source: string): DisplayHandle<string>;
  /** Shows an SVG image. */
  svg(source: string): DisplayHandle<string>;
  /** Clears the cell's output. With `wait`, not until there is more to show, which keeps an animation steady. */
  clear(options?: {
    /** Keeps the old output until there is more to show. */
    wait?: boolean;
  }): void;
}

/** Where displays go. */
export interface Screen extends Artist {
  publish(type: "display_data" | "update_display_data" | "clear_output", content: Record<string, unknown>): void;
}

const handles = new WeakSet<object>();

/** A handle that is a cell's result is not shown, since `display(x)` has already shown its value. */
export function isDisplayHandle(value: unknown): boolean {
  return handles.has(value as object);
}

export function registerHandle<Value>(handle: DisplayHandle<Value>): DisplayHandle<Value> {
  handles.add(strict("handle", handle));
  return handle;
}

function checked(operation: string, options: DisplayOptions): DisplayOptions {
  checkOptions(operation, options, ["raw", "metadata"]);
  const { raw, metadata = {} } = options;
  checkFlag(operation, "raw", raw);
  if (!isPlainObject(metadata)) {
    const example = '{ "image/png": { width: 300 } }';
    throw new TypeError(`${operation}: metadata must be an object such as ${example}, but is ${quote(metadata)}.`);
  }
  return options;
}

export function createDisplay(screen: Screen): Display {
  function show<Value>(
    first: Value,
    firstOptions: DisplayOptions,
    toBundle: (value: Value, options: DisplayOptions) => Bundle | Promise<Bundle>,
    notesFor: (value: Value) => object = () => ({}),
  ): DisplayHandle<Value> {
    const transient = { display_id: randomUUID() };
    let updates = 0;
    function send(type: "display_data" | "update_display_data", value: Value, options: DisplayOptions): void {
      const bundle = toBundle(value, options);
      const metadata = { ...options.metadata, ...(!options.raw && notesFor(value)) };
      const mine = ++updates;
      if (!(bundle instanceof Promise)) return screen.publish(type, { data: bundle, metadata, transient });
      // An empty output holds its place in the cell meanwhile.
      if (type === "display_data") screen.publish(type, { data: { "text/plain": "" }, metadata: {}, transient });
      void bundle.then(
        (data) => mine === updates && screen.publish("update_display_data", { data, metadata, transient }),
      );
    }
    send("display_data", first, firstOptions);
    return registerHandle<Value>({
      update: (value, options = {}) =>
        send("update_display_data", value, { ...firstOptions, ...checked("update", options) }),
    });
  }

  const showText =
    (name: string, type: string, adapt = (source: string) => source) =>
    (first: string) =>
      show(first, {}, (source, { raw }) => {
        if (raw) return checkBundle(source);
        if (typeof source !== "string") throw new TypeError(`display.${name} takes a string, not ${typeof source}`);
        // The source says nothing useful as plain text once it is long, and would double the notebook's size.
        return {
          [type]: adapt(source),
          "text/plain": source.length <= 2000 ? source : `[${type}, ${source.length} characters]`,
        };
      });

  const display = (value: unknown, options: DisplayOptions = {}): DisplayHandle =>
    show(
      value,
      checked("display", options),
      (shown, { raw }) => (raw ? checkBundle(shown) : bundleOf(shown, screen.draw)),
      // Only values get a fingerprint. Markup needs none, since its output holds all of it.
      screen.metadataFor,
    );
  return Object.assign(display, {
    html: showText("html", "text/html"),
    markdown: showText("markdown", "text/markdown"),
    latex: showText("latex", "text/latex", (source) => (/\$|\\begin|\\[[(]/.test(source) ? source : `$$${source}$$`)),
    svg: showText("svg", "image/svg+xml"),
    clear: (options: { wait?: boolean } = {}) => {
      checkOptions("display.clear", options, ["wait"]);
      checkFlag("display.clear", "wait", options.wait);
      screen.publish("clear_output", { wait: options.wait ?? false });
    },
  });
}
