// Error bands and error bars, as series that ECharts lets us draw ourselves.

import type { CustomSeriesRenderItemAPI as Api, CustomSeriesRenderItemParams as Parameters } from "echarts";
import type { Edges } from "./plot-columns.js";
import { evenly, rangeOf } from "./series.js";

type Span = readonly [place: number, lower: number, upper: number];
type Pixels = readonly [x: number, bottom: number, top: number];

export interface Spread {
  readonly edges: Edges;
  readonly isLog: boolean | undefined;
  /** NaN where the value is not drawn. */
  place(at: number): number;
}

const MOST_RUNS = 1000;
const CAP_PIXELS = 3;

const isDrawn = ([place, lower, upper]: Span, isLog?: boolean): boolean =>
  Number.isFinite(place + lower + upper) && (!isLog || upper > 0);

/** Its data is two corners, which the axes make room for. All of it is drawn with the first. */
function custom(
  spans: readonly Span[],
  isLog: boolean | undefined,
  draw: (toPixels: (span: Span) => Pixels, api: Api) => object,
): object {
  // A lower edge that passes through 0 would stretch a log axis without end.
  const isBottomless = isLog && spans.some(([, lower]) => lower <= 0);
  const across = rangeOf(spans.map(([place]) => place));
  const up = rangeOf(spans.flatMap(([, lower, upper]) => (isBottomless ? [upper] : [lower, upper])));
  return {
    type: "custom",
    clip: true,
    data: spans.length > 0 ? [0, 1].map((end) => [across[end], up[end]]) : [],
    renderItem({ dataIndex, coordSys }: Parameters, api: Api): object | undefined {
      const { y, height } = coordSys as unknown as { y: number; height: number };
      const toPixels = ([place, lower, upper]: Span): Pixels => {
        const [x, top] = api.coord([place, upper]);
        // A log axis has no place for an edge at or under 0, so it runs off the bottom.
        return [x, isLog && lower <= 0 ? y + height + CAP_PIXELS : api.coord([place, lower])[1], top];
      };
      return dataIndex === 0 ? draw(toPixels, api) : undefined;
    },
  };
}

const path = (pathData: string, style: object): object => ({ type: "path", shape: { pathData }, style });

/** A long band keeps the widest of each run, and a missing value leaves a gap. */
export function errorBand({ edges: { lower, upper }, isLog, place }: Spread): object {
  const starts = evenly(MOST_RUNS, lower.length);
  const pieces: Span[][] = [[]];
  for (const [run, start] of starts.entries()) {
    let widest: Span | undefined;
    for (let at = start; at < (starts[run + 1] ?? lower.length); at++) {
      const span: Span = [place(at), lower[at], upper[at]];
      if (!isDrawn(span, isLog)) continue;
      const isLast = at === lower.length - 1;
      widest = widest
        ? [isLast ? span[0] : widest[0], Math.min(widest[1], span[1]), Math.max(widest[2], span[2])]
        : span;
    }
    if (widest) pieces.at(-1)!.push(widest);
    else pieces.push([]);
  }
  const drawn = custom(pieces.flat(), isLog, (toPixels, api) => {
    const outlines = pieces
      .filter((piece) => piece.length > 0)
      .map((piece) => {
        const pixels = piece.map(toPixels);
        const [top, bottom] = [pixels.map(([x, , y]) => `${x} ${y}`), pixels.map(([x, y]) => `${x} ${y}`)];
        return `M${[...top, ...bottom.reverse()].join("L")}Z`;
      });
    const color = api.visual("color");
    // The outline shows a piece that is one value wide.
    return path(outlines.join(""), {
      fill: color,
      fillOpacity: 0.22,
      stroke: color,
      strokeOpacity: 0.22,
      lineWidth: 1,
    });
  });
  return { ...drawn, z: 1 };
}

/** `bar` says which of the bars at each place these belong to, and gives them a colour that shows against it. */
export function errorBars(
  { edges: { lower, upper }, isLog, place }: Spread,
  chosen: readonly number[],
  bar?: { index: number; count: number; color: string },
): object {
  const spans = chosen.map((at): Span => [place(at), lower[at], upper[at]]).filter((span) => isDrawn(span, isLog));
  const drawn = custom(spans, isLog, (toPixels, api) => {
    const shift = bar ? api.barLayout(bar)![bar.index].offsetCenter : 0;
    const strokes = spans.map(toPixels).map(([middle, bottom, top]) => {
      const cap = (y: number): string => `M${middle + shift - CAP_PIXELS} ${y}h${2 * CAP_PIXELS}`;
      return `M${middle + shift} ${bottom}V${top}${cap(bottom)}${cap(top)}`;
    });
    return path(strokes.join(""), {
      fill: "none",
      stroke: bar?.color ?? api.visual("color"),
      lineWidth: bar ? 1.6 : 1.2,
    });
  });
  return { ...drawn, z: 3 };
}
