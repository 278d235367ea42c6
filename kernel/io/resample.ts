// Resizes a picture of bytes to the very numbers that Pillow gives, since models were trained on those. Its filters
// widen as a picture shrinks. It does the columns and then the rows, in fixed point, and rounds to bytes after each.

/** Its samples are [height, width, channels]. */
export interface Picture {
  readonly samples: Uint8Array | Uint8ClampedArray;
  readonly height: number;
  readonly width: number;
  readonly channels: number;
}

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
const [ONE, HALF] = [1 << FRACTION_BITS, 1 << (FRACTION_BITS - 1)];

/** The run of the source that one pixel is a weighted sum of. */
interface Taps {
  readonly first: number;
  readonly weights: Int32Array;
}

function tapsAlong(source: number, { length, start, end }: Span, filter: Filter): Taps[] {
  const scale = source / length;
  const stretch = Math.max(scale, 1);
  return Array.from({ length: end - start }, (_, at) => {
    const center = (start + at + 0.5) * scale;
    if (filter === "nearest" || scale === 1) return { first: Math.floor(center), weights: Int32Array.of(ONE) };
    const { support, weigh } = KERNELS[filter];
    const first = Math.max(Math.trunc(center - support * stretch + 0.5), 0);
    const stop = Math.min(Math.trunc(center + support * stretch + 0.5), source);
    const exact: number[] = [];
    for (let tap = first; tap < stop; tap++) {
      const x = (tap - center + 0.5) * (1 / stretch);
      exact.push(x > -support && x <= support ? weigh(x) : 0);
    }
    const total = exact.reduce((sum, weight) => sum + weight, 0) || 1;
    return {
      first,
      weights: new Int32Array(exact.map((weight) => (weight / total) * ONE + (weight < 0 ? -0.5 : 0.5))),
    };
  });
}

/** Resizes some rows, and transposes them, so that a second pass does the other axis. It takes one channel or three. */
function resizeRows({ samples, width, channels }: Picture, top: number, rows: number, taps: readonly Taps[]): Picture {
  const resized = new Uint8ClampedArray(taps.length * rows * channels);
  // Three sums at a time are twice as fast. A grey picture's are all the same.
  const step = channels === 3 ? 1 : 0;
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < taps.length; column++) {
      const { first, weights } = taps[column];
      let red = HALF,
        green = HALF,
        blue = HALF;
      for (
        let tap = 0, from = ((top + row) * width + first) * channels;
        tap < weights.length;
        tap++, from += channels
      ) {
        const weight = weights[tap];
        red = (red + Math.imul(weight, samples[from])) | 0;
        green = (green + Math.imul(weight, samples[from + step])) | 0;
        blue = (blue + Math.imul(weight, samples[from + 2 * step])) | 0;
      }
      const to = (column * rows + row) * channels;
      resized[to] = red >> FRACTION_BITS;
      resized[to + step] = green >> FRACTION_BITS;
      resized[to + 2 * step] = blue >> FRACTION_BITS;
    }
  }
  return { samples: resized, height: taps.length, width: rows, channels };
}

export function resample(picture: Picture, filter: Filter, rows: Span, columns: Span): Picture {
  const down = tapsAlong(picture.height, rows, filter);
  const [top, last] = [down[0].first, down.at(-1)!];
  const turned = resizeRows(
    picture,
    top,
    last.first + last.weights.length - top,
    tapsAlong(picture.width, columns, filter),
  );
  return resizeRows(
    turned,
    0,
    turned.height,
    down.map(({ first, weights }) => ({ first: first - top, weights })),
  );
}
