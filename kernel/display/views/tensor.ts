import { formatElements } from "../../tensor/format.js";
import { formatCount } from "../../base/numbers.js";
import { formatShape, sizeOf } from "../../graph/shape.js";
import type { Pooled } from "../../tensor/statistics.js";
import type { Tensor } from "../../tensor/tensor.js";
import { heatmap, heatmapGrid } from "../charts/heatmap.js";
import { card, chip, FAINT, figure, image, MONO, note, tag } from "../core/html.js";
import { measure } from "../charts/measure.js";
import { pixelsOfTensor, thumbnail } from "../charts/pixels.js";
import { profile, PROFILE_GRID } from "../charts/profile.js";
import { summarize } from "./tensor-summary.js";
import { fitsTable, tensorTable } from "./tensor-table.js";
import { formatBytes } from "../core/units.js";

/** Images are drawn on the host, which would be slow for more elements than this. */
const MOST_IMAGE_ELEMENTS = 50e6;

function isImage({ dtype, shape, size }: Tensor): boolean {
  const [height, width, channels] = shape;
  return (
    dtype === "uint8" &&
    shape.length === 3 &&
    Math.min(height, width) >= 8 &&
    channels <= 4 &&
    size <= MOST_IMAGE_ELEMENTS
  );
}

function poolingNote({ block }: Pooled, isLine: boolean): string {
  if (sizeOf(block) === 1) return "";
  return note(
    isLine
      ? `The line is the mean of each ${formatCount(block[2])} elements, and the band is their range.`
      : `Each cell is the mean of ${block.slice(block[0] > 1 ? 0 : 1).join(" × ")} elements.`,
  );
}

export function drawTensor(tensor: Tensor): Record<string, string> {
  if (tensor.disposed || tensor.size <= 1) return { "text/plain": String(tensor) };
  const { shape, dtype, device } = tensor;
  const isLine = shape.at(-1) === tensor.size;
  const measures = measure(tensor, isLine ? PROFILE_GRID : heatmapGrid(shape));
  const { value, pooled, whole } = measures;
  const { text, figures, histogram, faults } = summarize(measures);

  const alt = text.split(" |")[0];
  const body = (): string => {
    if (isImage(tensor)) {
      const { picture, remark } = thumbnail(pixelsOfTensor(tensor), `Image of ${alt}`);
      return image(picture) + (remark && note(remark));
    }
    if (fitsTable(tensor)) return tensorTable(tensor, whole);
    return (
      (isLine ? profile(tensor.size, pooled, whole, alt) : heatmap(shape, pooled, alt)) +
      (dtype === "complex64" ? note("The picture is of the magnitudes.") : "") +
      poolingNote(pooled, isLine)
    );
  };
  const heading = [
    tag("span", `${MONO};font-weight:bold`, `${dtype} ${formatShape(shape)}`),
    chip(device.backend),
    tag("span", FAINT, formatBytes(value.byteLength)),
    ...figures.map(([name, shown]) => figure(name, shown)).toSpliced(1, 0, histogram),
    ...faults,
  ];
  return {
    "text/html": card(heading, body()),
    "text/plain": `${text}\n${formatElements(value)}`,
  };
}
