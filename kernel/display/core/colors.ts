// Blue against orange, and viridis, stay distinct under the common kinds of colour blindness.

export type Color = readonly [red: number, green: number, blue: number, alpha: number];

export const BLUE: Color = [47, 128, 237, 1];
export const ORANGE: Color = [240, 125, 25, 1];
export const NAN_COLOR: Color = [235, 30, 150, 1];
export const INFINITY_COLOR: Color = [128, 128, 128, 1];

/**
 * The rest are from Okabe and Ito's palette, without its yellow and black, which a light or a dark theme would hide.
 */
export const GREEN: Color = [0, 158, 115, 1];
export const PURPLE: Color = [204, 121, 167, 1];
export const VERMILION: Color = [213, 94, 0, 1];
export const SERIES_COLORS: readonly Color[] = [BLUE, ORANGE, GREEN, PURPLE, [86, 180, 233, 1], INFINITY_COLOR];

/** A colour for each of any number of classes. Past the series' own, hues are a golden angle apart. */
export function categoryColor(index: number): Color {
  if (index < SERIES_COLORS.length - 1) return SERIES_COLORS[index];
  const wave = (third: number): number => Math.round(140 + 110 * Math.cos(index * 2.39996 - (third * 2 * Math.PI) / 3));
  return [wave(0), wave(1), wave(2), 1];
}

/** Zero is clear, and so takes the page's own colour. */
const DIVERGING: Color[] = [
  [25, 100, 225, 1],
  [55, 145, 240, 0.6],
  [150, 150, 150, 0.06],
  [250, 150, 40, 0.62],
  [235, 95, 10, 1],
];

/** Evenly spaced samples of viridis, by Stéfan van der Walt and Nathaniel Smith (CC0). */
const SEQUENTIAL: Color[] = [
  [68, 1, 84, 1],
  [59, 82, 139, 1],
  [33, 145, 140, 1],
  [94, 201, 98, 1],
  [253, 231, 37, 1],
];

/** The number of colour levels: few enough that a picture of noise compresses, and odd so that zero has its own. */
const LEVELS = 65;

export function css([red, green, blue, alpha]: Color, opacity: number = 1): string {
  return `rgba(${red},${green},${blue},${Number((alpha * opacity).toFixed(2))})`;
}

function palette(stops: Color[]): Color[] {
  return Array.from({ length: LEVELS }, (_, level) => {
    const position = (level / (LEVELS - 1)) * (stops.length - 1);
    const [from, to] = [stops[Math.floor(position)], stops[Math.ceil(position)]];
    const share = position % 1;
    const alpha = from[3] * (1 - share) + to[3] * share;
    // Weighed by alpha, or a nearly clear stop would muddy its neighbour.
    const mix = (i: number): number => Math.round((from[i] * from[3] * (1 - share) + to[i] * to[3] * share) / alpha);
    return [mix(0), mix(1), mix(2), alpha];
  });
}

export interface Scale {
  readonly low: number;
  readonly high: number;
  /** The value halfway along the colours, if it is not halfway between the ends. */
  readonly middle?: number;
  /** Whether some values lie past each end. */
  readonly clipped: readonly [low: boolean, high: boolean];
  readonly stops: readonly Color[];
  colorOf(value: number): Color;
}

/** Diverging about zero when there are both signs. A few far outliers saturate, and do not wash out the rest. `min` and `max` override the ends. */
export function scaleFor(finiteValues: readonly number[], min?: number, max?: number): Scale {
  const sorted = Float64Array.from(finiteValues.length > 0 ? finiteValues : [0]).sort();
  const [least, greatest] = [sorted[0], sorted.at(-1)!];
  const skipped = Math.floor(sorted.length / 200);
  const [inner, outer] = [sorted[skipped], sorted.at(-1 - skipped)!];
  let [low, high] = outer > inner && greatest - least > 2 * (outer - inner) ? [inner, outer] : [least, greatest];
  const signed = (min ?? least) < 0 && (max ?? greatest) > 0;
  if (signed) [low, high] = [-Math.max(-low, high), Math.max(-low, high)];
  [low, high] = [min ?? Math.min(low, max ?? low), max ?? Math.max(high, min ?? high)];
  const stops = signed ? DIVERGING : SEQUENTIAL;
  const shareOf = (value: number): number => {
    if (signed) return 0.5 + value / (value < 0 ? -low : high) / 2;
    return high > low ? (value - low) / (high - low) : 0.5;
  };
  return {
    low,
    high,
    middle: signed ? 0 : undefined,
    clipped: [least < low, greatest > high],
    stops,
    colorOf: coloring(stops, shareOf),
  };
}

function coloring(stops: Color[], shareOf: (value: number) => number): Scale["colorOf"] {
  const colors = palette(stops);
  return (value) => colors[Math.round(Math.min(Math.max(shareOf(value), 0), 1) * (LEVELS - 1))];
}

const CLEAR_TO_BLUE: Color[] = [[47, 128, 237, 0.02], BLUE];

/** For parts of a whole. It follows the square root, so that a small part still shows beside a large one. */
export const SHARES: Scale = {
  low: 0,
  middle: 0.25,
  high: 1,
  clipped: [false, false],
  stops: CLEAR_TO_BLUE,
  colorOf: coloring(CLEAR_TO_BLUE, (value) => Math.sqrt(Math.max(value, 0))),
};
