// The parts of `display` that are loaded on first use.

import type { Texture } from "../device/texture.js";
import { checkInteger, isKeyed, quote } from "../base/validate.js";
import type { Distribution } from "../sampling/distribution.js";
import type { Tensor, TensorLike } from "../tensor/tensor.js";
import { type Artist, type Bundle, bundleOf, checkBundle, drawsItself } from "./core/bundle.js";
import { type Display, type DisplayOptions, registerHandle } from "./core/display.js";
import type { AttentionChartOptions, AttentionTokens } from "./charts/attention.js";
import type { AudioData, PlayerOptions } from "./charts/audio.js";
import type { HeatmapOptions } from "./charts/labelled-heatmap.js";
import type { HistogramOptions } from "./charts/histogram.js";
import { createInteract, type Interact, type Stage } from "./widgets/interact.js";
import type { ImageOptions } from "./charts/pixels.js";
import type { PlotData, PlotOptions } from "./charts/plot.js";
import { createProgress, type Progress } from "./widgets/progress.js";
import { isPlainObject } from "./core/records.js";
import { portable } from "./core/portable.js";
import { drawRow } from "./core/row.js";
import type { Numbers } from "./charts/series.js";
import type { TableData } from "./charts/table-input.js";
import type { TableOptions } from "./views/given-table.js";

type ImageSource = Tensor | Texture | Uint8Array;
type Row = readonly unknown[] | Record<string, unknown>;
type TokenIds = Tensor | ArrayLike<number>;

export interface ChartHandle<Data, Options> {
  /** Replaces the picture in place. Options that are left out are those of the first call. */
  update(data: Data, options?: Options): void;
}

export interface Extras {
  /** Shows a bar while a loop runs: `for (const x of display.progress(items))`. */
  progress: Progress;
  /** Draws again whenever a control changes: `display.interact({ n: [1, 10] }, ({ n }) => tensor.eye(n))`. */
  interact: Interact;
  /** Plots a series, or several by name: `display.plot({ train, test }, { logY: true })`. */
  plot(data: PlotData, options?: PlotOptions): ChartHandle<PlotData, PlotOptions>;
  /** Shows how numbers are spread. A tensor's are counted on its device. */
  histogram(data: Numbers, options?: HistogramOptions): ChartHandle<Numbers, HistogramOptions>;
  /** Shows a matrix with names for its rows and columns: `display.heatmap(t, { rowLabels, columnLabels })`. */
  heatmap(data: TensorLike, options?: HeatmapOptions): ChartHandle<TensorLike, HeatmapOptions>;
  /** Shows the weights of attention, [heads, queries, keys], with a picture for each head. */
  attention(
    pattern: TensorLike,
    tokens?: AttentionTokens,
    options?: AttentionChartOptions,
  ): {
    /** Replaces the output in place. */
    update(pattern: TensorLike, tokens?: AttentionTokens, options?: AttentionChartOptions): void;
  };
  /**
   * Shows a texture, a file's bytes, or a tensor of [height, width, channels]: integers to 255, or floats to 1. It draws
   * `{ boxes, mask, points, labels }` over the picture.
   */
  image(source: ImageSource, options?: ImageOptions): ChartHandle<ImageSource, ImageOptions>;
  /** Shows a player and a waveform: `display.audio(samples, { sampleRate: 16000 })`. */
  audio(samples: AudioData, options?: PlayerOptions): ChartHandle<AudioData, PlayerOptions>;
  /** Shows an array of objects, an object of columns or another package's table: `display.table(runs, { rows: 100 })`. */
  table(data: TableData, options?: TableOptions): ChartHandle<TableData, TableOptions>;
  /** Shows values side by side. The keys of an object are their titles. */
  row(values: Row): {
    /** Replaces the output in place. */
    update(values: Row): void;
  };
  /** Lays the tokens that were drawn over the distribution that they should follow. */
  draws(
    distribution: Distribution,
    tokenIds: TokenIds,
  ): {
    /** Replaces the output in place. With no `tokenIds`, it keeps the first ones. */
    update(distribution: Distribution, tokenIds?: TokenIds): void;
  };
}

/** The caller loads each of these on first use, since they bring the tensor library with them. */
export interface Drawings {
  plot(data: PlotData, options: PlotOptions): Bundle;
  histogram(data: Numbers, options: HistogramOptions): Bundle;
  heatmap(data: TensorLike, options: HeatmapOptions): Bundle;
  attention(pattern: TensorLike, tokens: AttentionTokens | undefined, options: AttentionChartOptions): Bundle;
  image(source: ImageSource, options: ImageOptions): Bundle;
  audio(samples: AudioData, options: PlayerOptions): { waveform: Bundle; player: Bundle };
  table(data: TableData, options: TableOptions): Bundle;
  draws(expected: Distribution, tokenIds: TokenIds): Bundle;
}

interface Drawing {
  readonly bundle: Bundle;
  /** The data behind the picture, which is what runs are compared by. */
  readonly subject: unknown;
  readonly hints?: Record<string, unknown>;
  /** Whether it holds HTML of the user's, which only a browser can be trusted to draw. */
  readonly isForeign?: boolean;
  /** A second output, under the first. */
  readonly below?: Bundle;
}

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MOST_IN_A_ROW = 1000;

function handleWith<Update extends (...args: never[]) => void>(update: Update): { update: Update } {
  return registerHandle({ update }) as { update: Update };
}

export function createExtras(
  display: Display,
  stage: Stage,
  { draw, metadataFor }: Artist,
  drawings: Drawings,
): Extras {
  /** Shows the first picture, and gives a function that replaces it. */
  function show(first: Drawing): (next: Drawing) => void {
    const optionsFor = ({ subject, hints }: Drawing): DisplayOptions => ({
      raw: true,
      metadata: { ...hints, ...metadataFor(subject) },
    });
    const bundleFor = ({ bundle, isForeign }: Drawing): Bundle => (isForeign ? bundle : portable(bundle));
    const handle = display(bundleFor(first), optionsFor(first));
    const second = first.below && display(first.below, { raw: true, metadata: { metalbook: { incidental: true } } });
    return (next) => {
      handle.update(bundleFor(next), optionsFor(next));
      second?.update(next.below);
    };
  }

  /** A function that draws data with options, as does the `update` of its handle. */
  const chart =
    <Data, Options extends object>(drawing: (data: Data, options: Options) => Drawing) =>
    (data: Data, options: Options = {} as Options): ChartHandle<Data, Options> => {
      const [replace, first] = [show(drawing(data, options)), options];
      const update = (data: Data, options: Options = first): void =>
        replace(drawing(data, isKeyed(options) ? { ...first, ...options } : options));
      return handleWith(update);
    };

  function row(values: Row): Drawing {
    if (!Array.isArray(values) && !isPlainObject(values)) {
      throw new TypeError(`display.row: expected an array or an object of values, but got ${quote(values)}.`);
    }
    const count = Array.isArray(values) ? values.length : Object.keys(values).length;
    checkInteger("display.row", "the number of values", count, 0, MOST_IN_A_ROW);
    const parts = Object.entries(values).map(([key, value]) => {
      const bundle = bundleOf(value, draw);
      if (bundle instanceof Promise)
        throw new TypeError(`display.row: ${key} draws itself asynchronously, so it needs display() to itself.`);
      return [Array.isArray(values) ? "" : key, bundle] as const;
    });
    const isForeign = Object.values(values).some((value, at) => drawsItself(value) && "text/html" in parts[at][1]);
    return { bundle: checkBundle(drawRow(parts)), subject: values, isForeign };
  }

  const draws = (expected: Distribution, tokenIds: TokenIds): Drawing => ({
    bundle: drawings.draws(expected, tokenIds),
    subject: { expected, tokenIds },
  });

  const attention = chart(([pattern, tokens]: [TensorLike, AttentionTokens?], options: AttentionChartOptions) => ({
    bundle: drawings.attention(pattern, tokens, options),
    subject: { pattern, tokens, options },
  }));

  return {
    progress: createProgress(display, metadataFor),
    interact: createInteract(stage, display, metadataFor),
    plot: chart((data: PlotData, options: PlotOptions) => ({
      bundle: drawings.plot(data, options),
      subject: { [options.yLabel ?? "y"]: data, options },
    })),
    histogram: chart((data: Numbers, options: HistogramOptions) => ({
      bundle: drawings.histogram(data, options),
      subject: { [options.xLabel ?? "x"]: data, options },
    })),
    heatmap: chart((data: TensorLike, options: HeatmapOptions) => ({
      bundle: drawings.heatmap(data, options),
      subject: { data, options },
    })),
    attention: (pattern, tokens, options) => {
      const [{ update }, first] = [attention([pattern, tokens], options), tokens];
      return handleWith((pattern: TensorLike, tokens = first, options?: AttentionChartOptions) =>
        update([pattern, tokens], options),
      );
    },
    image: chart((source: ImageSource, options: ImageOptions) => {
      const bundle = drawings.image(source, options);
      const { width, ...annotations } = options;
      return {
        bundle,
        subject: Object.keys(annotations).length > 0 ? { source, ...annotations } : source,
        hints: width ? Object.fromEntries(IMAGE_TYPES.map((type) => [type, { width }])) : {},
      };
    }),
    audio: chart((samples: AudioData, options: PlayerOptions) => {
      const { waveform, player } = drawings.audio(samples, options);
      return { bundle: waveform, below: player, subject: { samples, options } };
    }),
    table: chart((data: TableData, options: TableOptions) => ({
      bundle: drawings.table(data, options),
      subject: { data, options },
    })),
    row: (values) => {
      const replace = show(row(values));
      return handleWith((values: Row) => replace(row(values)));
    },
    draws: (distribution, tokenIds) => {
      const [replace, first] = [show(draws(distribution, tokenIds)), tokenIds];
      return handleWith((distribution: Distribution, tokenIds: TokenIds = first) =>
        replace(draws(distribution, tokenIds)),
      );
    },
  };
}
