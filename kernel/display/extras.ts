// The parts of `display` that are loaded on first use.

import type { Texture } from "../device/texture.js";
import type { Distribution } from "../sampling/distribution.js";
import { quote } from "../tensor/arguments.js";
import type { Tensor } from "../tensor/tensor.js";
import { type Artist, type Bundle, bundleOf, checkBundle } from "./bundle.js";
import { type Display, type DisplayHandle, type DisplayOptions, registerHandle } from "./display.js";
import { metadataFor } from "./fingerprint.js";
import type { HistogramOptions } from "./histogram.js";
import { createInteract, type Interact, type Stage } from "./interact.js";
import type { ImageOptions } from "./pixels.js";
import type { PlotData, PlotOptions } from "./plot.js";
import { createProgress, type Progress } from "./progress.js";
import { isPlainObject } from "./records.js";
import { drawRow } from "./row.js";
import type { Numbers } from "./series.js";

export interface Extras {
  /** Shows a bar while a loop runs: `for (const x of display.progress(items))`. */
  progress: Progress;
  /** Draws again whenever a control changes: `display.interact({ n: [1, 10] }, ({ n }) => tensor.eye(n))`. */
  interact: Interact;
  /** Plots a series, or several by name: `display.plot({ train, test }, { logY: true })`. */
  plot(data: PlotData, options?: PlotOptions): DisplayHandle<PlotData>;
  /** Shows how numbers are spread. A tensor's are counted on its device. */
  histogram(data: Numbers, options?: HistogramOptions): DisplayHandle<Numbers>;
  /** Shows a texture, a file's bytes, or a tensor of [height, width, channels]: integers to 255, or floats to 1. */
  image(source: Tensor | Texture | Uint8Array, options?: ImageOptions): DisplayHandle<Tensor | Texture | Uint8Array>;
  /** Shows values side by side. The keys of an object are their titles. */
  row(
    values: readonly unknown[] | Record<string, unknown>,
  ): DisplayHandle<readonly unknown[] | Record<string, unknown>>;
  /** Lays the tokens that were drawn over the distribution that they should follow. */
  draws(distribution: Distribution, tokenIds: Tensor | ArrayLike<number>): DisplayHandle<Distribution>;
}

interface Drawings {
  "./plot.js": typeof import("./plot.js");
  "./histogram.js": typeof import("./histogram.js");
  "./pixels.js": typeof import("./pixels.js");
  "./compare-distributions.js": typeof import("./compare-distributions.js");
}

/** Loads a module of this folder. Those that draw bring the tensor library with them. */
export type Load = <Path extends keyof Drawings>(path: Path) => Drawings[Path];

export function createExtras(display: Display, stage: Stage, { draw, essence }: Artist, load: Load): Extras {
  /** `subject` gives the data behind the picture, which is what runs are compared by. */
  function show<Value>(
    first: Value,
    toBundle: (value: Value) => Bundle,
    subject: (value: Value) => unknown,
    hints?: Record<string, unknown>,
  ): DisplayHandle<Value> {
    const optionsFor = (value: Value): DisplayOptions => ({
      raw: true,
      metadata: { ...hints, ...metadataFor(subject(value), essence) },
    });
    const handle = display(toBundle(first), optionsFor(first));
    return registerHandle({ update: (value: Value) => handle.update(toBundle(value), optionsFor(value)) });
  }

  function row(values: readonly unknown[] | Record<string, unknown>): Bundle {
    if (!Array.isArray(values) && !isPlainObject(values)) {
      throw new TypeError(`display.row: expected an array or an object of values, but got ${quote(values)}.`);
    }
    const parts = Object.entries(values).map(([key, value]) => {
      const bundle = bundleOf(value, draw);
      if (bundle instanceof Promise)
        throw new TypeError(`display.row: ${key} draws itself asynchronously, so it needs display() to itself.`);
      return [Array.isArray(values) ? "" : key, bundle] as const;
    });
    return checkBundle(drawRow(parts));
  }

  return {
    progress: createProgress(display),
    interact: createInteract(stage, display),
    plot: (first, options = {}) =>
      show(
        first,
        (data) => load("./plot.js").drawPlot(data, options),
        (data) => ({ [options.yLabel ?? "y"]: data, options }),
      ),
    histogram: (first, options = {}) =>
      show(
        first,
        (data) => load("./histogram.js").drawHistogram(data, options),
        (data) => ({ [options.xLabel ?? "x"]: data, options }),
      ),
    image: (first, options = {}) => {
      const size = { width: options?.width };
      const metadata = size.width
        ? { "image/png": size, "image/jpeg": size, "image/gif": size, "image/webp": size }
        : {};
      return show(
        first,
        (source) => load("./pixels.js").drawImage(source, options),
        (source) => source,
        metadata,
      );
    },
    row: (first) => show(first, row, (values) => values),
    draws: (first, tokenIds) =>
      show(
        first,
        (expected) => load("./compare-distributions.js").drawDraws(expected, tokenIds),
        (expected) => ({ expected, tokenIds }),
      ),
  };
}
