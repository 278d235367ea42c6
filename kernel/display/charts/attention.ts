// display.attention: a picture for each head, of how much each token reads from each other.

import { checkInteger, checkOptions, isKeyed, isList, quote } from "../../base/validate.js";
import { formatShape } from "../../graph/shape.js";
import { formatPercent } from "../../sampling/format.js";
import { merge } from "../../tensor/statistics.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { SHARES } from "../core/colors.js";
import { bold, card, FAINT, note, tag } from "../core/html.js";
import { checkChart } from "./chart.js";
import { titled } from "./facets.js";
import { withLegend } from "./heatmap.js";
import { LabelledMatrices, MOST_MATRICES } from "./labelled-matrix.js";
import { checkLabels, listed, visible, type Labels } from "./labels.js";
import { formatPlotted } from "./series.js";
import { checkReal } from "../../graph/dtype.js";

/** The keys' tokens, of which the queries are the last; or for cross attention, both. */
export type AttentionTokens =
  | Labels
  | {
      /** The tokens that look. */
      readonly queries: Labels;
      /** The tokens that are looked at. */
      readonly keys: Labels;
    };

export interface AttentionChartOptions {
  /** Which to draw; all by default. */
  readonly heads?: readonly number[];
  /** Written above the pictures. */
  readonly title?: string;
}

const NAME = "display.attention";
/** How far the rounding of halves may take a weight past 1. */
const SLACK = 0.01;
const MOST_HEADS_IN_TEXT = 16;

function asHeads(pattern: TensorLike): Tensor {
  const tensor = Tensor.build(() => Tensor.anyValueFor(NAME, pattern));
  checkReal(NAME, tensor.dtype);
  const { shape } = tensor;
  const isBatch = shape.slice(0, -3).some((length) => length > 1);
  if (shape.length >= 2 && tensor.size > 0 && !isBatch) return tensor.reshape(-1, ...shape.slice(-2));
  throw new RangeError(
    `${NAME}: expected [heads, queries, keys], but the shape is ${formatShape(shape)}.` +
      (isBatch ? " Choose one of the batch, as in pattern.slice(0)." : ""),
  );
}

function tokensFor(tokens: unknown, queries: number, keys: number): { rows?: unknown[]; columns?: unknown[] } {
  if (tokens === undefined) return {};
  if (isKeyed(tokens) && !(tokens instanceof Tensor)) {
    checkOptions(NAME, tokens, ["queries", "keys"], "list of tokens");
    const rows = checkLabels(NAME, "tokens.queries", tokens.queries, queries, "queries");
    return { rows, columns: checkLabels(NAME, "tokens.keys", tokens.keys, keys, "keys") };
  }
  if (queries > keys || (isList(tokens) && tokens.length === queries && queries !== keys)) {
    throw new RangeError(
      `${NAME}: there are ${queries} queries and ${keys} keys, so give the tokens as { queries, keys }.`,
    );
  }
  const columns = checkLabels(NAME, "tokens", tokens, keys, "keys");
  return { rows: columns.slice(-queries), columns };
}

function headsAmong(count: number, chosen: unknown): number[] {
  if (chosen !== undefined && !(Array.isArray(chosen) && chosen.length > 0))
    throw new TypeError(`${NAME}: heads must be a list such as [0, 3], but is ${quote(chosen)}.`);
  const heads = chosen?.map((head) => checkInteger(NAME, "a head", head, 0, count - 1)) ?? [...Array(count).keys()];
  if (heads.length <= MOST_MATRICES) return heads;
  throw new RangeError(`${NAME}: it draws at most ${MOST_MATRICES} heads. Choose some with { heads: [0, 1] }.`);
}

/** For each head, the key that the last query reads most. */
function describeHeads(pattern: Tensor, heads: readonly number[], columns: readonly unknown[] | undefined): string[] {
  const last = pattern.slice(null, -1).astype("float32").toArray() as number[][];
  return heads.slice(0, MOST_HEADS_IN_TEXT).map((head, at) => {
    const key = last[at].reduce((best, weight, index, row) => (weight > row[best] ? index : best), 0);
    const token = columns ? `, ${visible(columns[key])}` : "";
    return `head ${head}: the last query gives ${formatPercent(last[at][key])} to key ${key}${token}`;
  });
}

export function drawAttention(
  given: TensorLike,
  tokens: AttentionTokens | undefined,
  options: AttentionChartOptions,
): Record<string, string> {
  checkChart(NAME, options, ["heads", "title"]);
  const all = asHeads(given);
  const [count, queries, keys] = all.shape;
  const { rows, columns } = tokensFor(tokens, queries, keys);
  const heads = headsAmong(count, options.heads);
  const pattern = options.heads ? all.gather(heads, 0) : all;
  const matrices = new LabelledMatrices(pattern, { rows, columns });
  const { min, max } = merge(matrices.pooled.cells);
  const isClipped = min < 0 || max > 1 + SLACK;
  const range = `The values run from ${formatPlotted(min, 3)} to ${formatPlotted(max, 3)}, and are clipped to [0, 1]. For scores, use display.heatmap.`;
  const remark = [matrices.remark("greatest"), isClipped && range].filter(Boolean).join(" ");
  const pictures = heads.map((head, at) => {
    // A mean would hide the thin lines that most heads draw.
    const cells = matrices.cellsOf(at).map((cell) => ({ ...cell, mean: cell.max }));
    return [count > 1 ? `head ${head}` : "", matrices.draw(cells, SHARES, `Attention of head ${head}`)] as const;
  });
  const title = String(options.title ?? "Attention");
  const heading = [bold(title), tag("span", FAINT, "the token of each row reads from those of the columns")];
  return {
    "text/html": card(heading, withLegend(titled(pictures), SHARES) + (remark && note(remark))),
    "text/plain": [
      `${title}: ${formatShape(pattern.shape)}${columns ? ` over ${listed(columns)}` : ""}`,
      ...describeHeads(pattern, heads, columns),
    ].join("\n"),
  };
}
