import { formatElements, headline } from "../tensor/format.js";
import { formatCount, formatNumber } from "../tensor/numbers.js";
import { formatShape, sizeOf } from "../tensor/shape.js";
import { merge, pool, type Pooled, type Statistics } from "../tensor/statistics.js";
import { Tensor } from "../tensor/tensor.js";
import { css, INFINITY_COLOR, NAN_COLOR } from "./colors.js";
import { heatmap, heatmapGrid } from "./heatmap.js";
import { card, chip, FAINT, figure, MONO, SMALL, tag } from "./html.js";
import { profile, PROFILE_GRID } from "./profile.js";
import { fitsTable, tensorTable } from "./tensor-table.js";
import { formatBytes } from "./units.js";

function figuresOf({ finite, min, max, mean, deviation }: Statistics): [string, string][] {
  if (finite === 0) return [];
  return Object.entries({ min, max, mean, std: deviation }).map(([name, value]) => [name, formatNumber(value, 4)]);
}

function faultsOf({ nan, infinite }: Statistics): [text: string, fill: string][] {
  const faults: [string, string][] = [];
  if (nan > 0) faults.push([`${formatCount(nan)} NaN`, css(NAN_COLOR, 0.45)]);
  if (infinite > 0) faults.push([`${formatCount(infinite)} infinite`, css(INFINITY_COLOR, 0.45)]);
  return faults;
}

function poolingNote({ block }: Pooled, isLine: boolean): string {
  if (sizeOf(block) === 1) return "";
  const text = isLine
    ? `The line is the mean of each ${formatCount(block[2])} elements, and the band is their range.`
    : `Each cell is the mean of ${block.slice(block[0] > 1 ? 0 : 1).join(" × ")} elements.`;
  return tag("div", `${SMALL};margin-top:2px`, text);
}

export function drawTensor(tensor: Tensor): Record<string, string> {
  if (tensor.disposed || tensor.size <= 1) return { "text/plain": String(tensor) };
  const value = Tensor.valueFor("display", tensor);
  const { shape, dtype, device } = tensor;
  const isLine = shape.at(-1) === tensor.size;
  const pooled = pool(value, isLine ? PROFILE_GRID : heatmapGrid(shape));
  const whole = merge(pooled.cells);
  const [figures, faults] = [figuresOf(whole), faultsOf(whole)];
  const summary = [headline(tensor), ...figures.map((pair) => pair.join(" ")), ...faults.map(([text]) => text)].join(
    ", ",
  );

  const chart = (): string => (isLine ? profile(tensor.size, pooled, whole, summary) : heatmap(shape, pooled, summary));
  const heading = [
    tag("span", `${MONO};font-weight:bold`, `${dtype} ${formatShape(shape)}`),
    chip(device.backend),
    tag("span", FAINT, formatBytes(value.byteLength)),
    ...figures.map(([name, text]) => figure(name, text)),
    ...faults.map(([text, fill]) => chip(text, fill)),
  ];
  return {
    "text/html": card(heading, fitsTable(tensor) ? tensorTable(tensor, whole) : chart() + poolingNote(pooled, isLine)),
    "text/plain": `${summary}\n${formatElements(value)}`,
  };
}
