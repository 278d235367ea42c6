// Resizes a picture of bytes to the very numbers that Pillow gives, since models were trained on those. Its filters
// widen as a picture shrinks. It does the columns and then the rows, in fixed point, and rounds to bytes after each.

import { stored, upload } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";

/** An axis of the resized picture, and the part of it to compute. */
export interface Span {
  readonly length: number;
  readonly start: number;
  readonly end: number;
}

/** In the order of Pillow's numbers for them. */
export const FILTERS = ["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"] as const;
export type Filter = (typeof FILTERS)[number];

const sinc = (x: number): number => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));
const cubic = (x: number): number => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4));

const KERNELS: Record<Exclude<Filter, "nearest">, { support: number; weigh(x: number): number }> = {
  box: { support: 0.5, weigh: () => 1 },
  bilinear: { support: 1, weigh: (x) => 1 - Math.abs(x) },
  hamming: { support: 1, weigh: (x) => sinc(x) * (0.54 + 0.46 * Math.cos(Math.PI * x)) },
  bicubic: { support: 2, weigh: (x) => cubic(Math.abs(x)) },
  lanczos: { support: 3, weigh: (x) => sinc(x) * sinc(x / 3) },
};

const FRACTION_BITS = 22;

/** Each pixel is a weighted sum of `count` of the source's. `table` has the place of the first, and then the weights. */
interface Taps {
  readonly count: number;
  readonly table: Int32Array;
}

interface Windows {
  readonly count: number;
  readonly at: (pixel: number) => { readonly first: number; readonly weights: readonly number[] };
}

/** Each new pixel's weights for `count` of the source's, which add up to 1. It spans `scale` of those. */
export function windowsOf(source: number, scale: number, filter: keyof typeof KERNELS): Windows {
  const [{ support, weigh }, stretch] = [KERNELS[filter], Math.max(scale, 1)];
  const count = Math.min(Math.ceil(2 * support * stretch) + 1, source);
  const at: Windows["at"] = (pixel) => {
    const center = (pixel + 0.5) * scale;
    const first = Math.min(Math.max(Math.trunc(center - support * stretch + 0.5), 0), source - count);
    const exact: number[] = [];
    let total = 0;
    for (let tap = 0; tap < count; tap++) {
      const x = (first + tap - center + 0.5) * (1 / stretch);
      total += exact[tap] = x > -support && x <= support ? weigh(x) : 0;
    }
    return { first, weights: exact.map((weight) => weight / total) };
  };
  return { count, at };
}

function tapsAlong(source: number, { length, start, end }: Span, filter: Filter): Taps {
  const scale = source / length;
  if (filter === "nearest" || scale === 1) {
    const entry = (at: number): number => (at % 2 ? 1 << FRACTION_BITS : Math.floor((start + at / 2 + 0.5) * scale));
    return { count: 1, table: Int32Array.from({ length: 2 * (end - start) }, (_, at) => entry(at)) };
  }
  const windows = windowsOf(source, scale, filter);
  const { count } = windows;
  const table = new Int32Array((end - start) * (1 + count));
  for (let pixel = start, at = 0; pixel < end; pixel++) {
    const { first, weights } = windows.at(pixel);
    table[at++] = first;
    for (const weight of weights) table[at++] = weight * (1 << FRACTION_BITS) + (weight < 0 ? -0.5 : 0.5);
  }
  return { count, table };
}

/** From [rows, source, channels] and a table of taps to [pixels, rows, channels], so that a second pass does the other axis. */
const resizeRows = definePrimitive({
  name: "resize",
  shape: ([{ shape }, table]) => [{ dtype: "uint8", shape: [table.shape[0], shape[0], shape[2]] }],
  gradient: "none",
  implementations: [
    ([picture, table], _, [{ dtype, shape }]) => {
      const [shader, [pixels, rows, channels], count] = [
        new Shader(picture.device, "resize_rows"),
        shape,
        table.shape[1] - 1,
      ];
      shader.input("picture", stored(picture));
      shader.input("table", stored(table));
      const resized = shader.result("resized", dtype, shape);
      shader.positions({ pixels, rows, count, source: picture.shape[1] });
      const each = (line: (channel: number) => string): string =>
        Array.from({ length: channels }, (_, at) => line(at)).join("\n");
      const body = `
        ${shader.index} row = uint(id) / uint(p.pixels), pixel = uint(id) % uint(p.pixels), entry = pixel * (p.count + 1);
        ${shader.index} from = (row * p.source + table[entry]) * ${channels}, to = (pixel * p.rows + row) * ${channels};
        ${each((c) => `int sum${c} = ${1 << (FRACTION_BITS - 1)};`)}
        for (${shader.index} tap = 0; tap < p.count; tap++) {
          ${each((c) => `sum${c} += table[entry + 1 + tap] * int(picture[from + tap * ${channels} + ${c}]);`)}
        }
        ${each((c) => `resized[to + ${c}] = uchar(clamp(sum${c} >> ${FRACTION_BITS}, 0, 255));`)}`;
      shader.runThreads(body, rows * pixels, count * channels);
      return [resized];
    },
  ],
});

/** Of uint8 [height, width, channels]. */
export function resizePicture(picture: Value, filter: Filter, rows: Span, columns: Span): Value {
  return [columns, rows].reduce((source, span) => {
    const { count, table } = tapsAlong(source.shape[1], span, filter);
    return resizeRows(
      [source, upload(source.device, "int32", [span.end - span.start, 1 + count], table)],
      undefined,
    )[0];
  }, picture);
}
