// Draws boxes, masks and keypoints into a picture. Captions are HTML over it.

import { formatCount } from "../../base/numbers.js";
import type { Bundle } from "../core/bundle.js";
import { css, type Color } from "../core/colors.js";
import { card, escape, image, note, swatch, tag } from "../core/html.js";
import type { Raster } from "../core/raster.js";
import type { Marks, MaskLayer, Named, Point } from "./annotations.js";
import { listed, lettersIn } from "./labels.js";

const WHITE: Color = [255, 255, 255, 1];
const MASK_OPACITY = 0.5;
const [STROKE, RADIUS] = [2, 3.5];
const [CAPTION_HEIGHT, LETTER_WIDTH] = [16, 7];
const MOST_CAPTIONS = 200;

/** A mask has a solid edge, which shows where its tint is close to the picture's own colour. */
function paintMask(raster: Raster, { rows, columns, colorAt, shareAt }: MaskLayer): void {
  const cellsAlong = (pixels: number, cells: number): Int32Array =>
    Int32Array.from({ length: pixels }, (_, at) => ((at + 0.5) * cells) / pixels);
  const [down, across] = [cellsAlong(raster.height, rows), cellsAlong(raster.width, columns)];
  for (let y = 0; y < raster.height; y++) {
    for (let x = 0; x < raster.width; x++) {
      const cell = down[y] * columns + across[x];
      const share = shareAt(cell);
      if (!(share > 0)) continue;
      const color = colorAt(cell);
      const differs = (right: number, below: number): boolean => {
        const other = (down[y + below] ?? down[y]) * columns + (across[x + right] ?? across[x]);
        return !(shareAt(other) > 0) || colorAt(other) !== color;
      };
      const isEdge = share === 1 && (differs(-1, 0) || differs(1, 0) || differs(0, -1) || differs(0, 1));
      raster.blend(x, y, color, isEdge ? 1 : share * MASK_OPACITY);
    }
  }
}

/** A line with round, smooth ends. From a point to itself, it is a disc. */
function stroke(raster: Raster, [x0, y0]: Point, [x1, y1]: Point, radius: number, color: Color): void {
  const [dx, dy, reach] = [x1 - x0, y1 - y0, radius + 1];
  const along = (share: number): number => Math.min(Math.max(share || 0, 0), 1);
  for (let y = Math.floor(Math.min(y0, y1) - reach); y <= Math.max(y0, y1) + reach; y++) {
    const ends = dy === 0 ? [x0, x1] : [y - reach, y + 1 + reach].map((row) => x0 + dx * along((row - y0) / dy));
    for (let x = Math.floor(Math.min(...ends) - reach); x <= Math.max(...ends) + reach; x++) {
      const [u, v] = [x + 0.5 - x0, y + 0.5 - y0];
      const share = along((u * dx + v * dy) / (dx * dx + dy * dy));
      raster.blend(x, y, color, Math.min(radius + 0.5 - Math.hypot(u - share * dx, v - share * dy), 1));
    }
  }
}

interface Place {
  readonly left: number;
  readonly right: number;
  readonly top: number;
}

/** Within the picture, and a few lines lower if that clears the captions before it. */
function placeFor({ width, height }: Raster, caption: string, [x, y]: Point, taken: readonly Place[]): Place {
  const length = LETTER_WIDTH * lettersIn(caption) + 8;
  const left = Math.max(Math.min(x, width - length), 0);
  const right = left + length;
  const tops = [0, 1, 2, 3].map((line) => Math.max(Math.min(y + line * CAPTION_HEIGHT, height - CAPTION_HEIGHT), 0));
  const isClear = (top: number): boolean =>
    taken.every((other) => other.right <= left || other.left >= right || Math.abs(other.top - top) >= CAPTION_HEIGHT);
  return { left, right, top: tops.find(isClear) ?? tops[0] };
}

function captionAt({ width }: Raster, { color, caption }: Named, { left, top }: Place): string {
  const ink = 0.299 * color[0] + 0.587 * color[1] + 0.114 * color[2] > 130 ? "#000000" : "#ffffff";
  const style =
    `position:absolute;left:${Math.round(left)}px;top:${Math.round(top)}px;max-width:${Math.round(Math.max(width - left - 8, 0))}px;` +
    `padding:0 4px;background:${css(color)};color:${ink};font-size:12px;line-height:${CAPTION_HEIGHT}px;white-space:nowrap;overflow:hidden`;
  return tag("div", style, escape(caption));
}

export function drawOverlay(raster: Raster, marks: Marks, title: string, remark: string): Bundle {
  const { boxes, points, lines, masks, legend, lost } = marks;
  const { width, height } = raster;
  const inPixels = ([x, y]: Point): Point => [x * width, y * height];
  const within = ([x, y]: Point, before: number): number[] =>
    [x * width, y * height].map((at, axis) =>
      Math.min(Math.max(Math.round(at) - before, 0), (axis ? height : width) - STROKE),
    );
  const captions: [Named, Point][] = [];
  for (const mask of masks) paintMask(raster, mask);
  for (const box of boxes) {
    const [[left, top], [right, bottom]] = [within(box.from, 0), within(box.to, STROKE)];
    for (const y of [top, bottom]) raster.fill(left, y, Math.max(right - left, 0) + STROKE, STROKE, box.color);
    for (const x of [left, right]) raster.fill(x, top, STROKE, Math.max(bottom - top, 0) + STROKE, box.color);
    captions.push([box, [left, top < CAPTION_HEIGHT ? top : top - CAPTION_HEIGHT]]);
  }
  for (const { from, to, color } of lines) stroke(raster, inPixels(from), inPixels(to), STROKE / 2, color);
  for (const point of points) {
    const at = inPixels(point.at);
    stroke(raster, at, at, RADIUS + 1, WHITE);
    stroke(raster, at, at, RADIUS, point.color);
    captions.push([point, [at[0] + RADIUS + 2, at[1] - CAPTION_HEIGHT - 2]]);
  }

  const written = captions.filter(([{ caption }]) => caption);
  const counts = { box: boxes.length, point: points.length, mask: masks.length };
  const parts = Object.entries(counts).flatMap(([noun, count]) =>
    count === 0 ? [] : `${formatCount(count)} ${count === 1 ? noun : noun === "box" ? "boxes" : `${noun}s`}`,
  );
  const alt = `${title} with ${parts.join(", ") || "nothing marked"}`;
  const notes = [
    remark,
    lost > 0 && `Not drawn: ${formatCount(lost)} outside the picture, or not finite.`,
    written.length > MOST_CAPTIONS && `Only the first ${MOST_CAPTIONS} labels are written.`,
  ]
    .filter(Boolean)
    .join(" ");
  const picture = raster.toPicture(alt, true);
  const names = listed([...written.map(([named]) => named), ...legend].map(({ caption }) => `"${caption}"`));
  const bundle = { "image/png": picture.bytes, "text/plain": [alt, names, notes].filter(Boolean).join("\n") };
  if (!names && !notes) return bundle;
  const places: Place[] = [];
  for (const [{ caption }, at] of written.slice(0, MOST_CAPTIONS)) places.push(placeFor(raster, caption, at, places));
  // The first box is usually the best, so its caption goes on top.
  const over = places.map((place, at) => captionAt(raster, written[at][0], place));
  const framed = tag("div", `position:relative;width:${width}px`, [image(picture), ...over.reverse()]);
  const swatches = legend.map(({ color, caption }) => swatch(css(color), caption));
  return { ...bundle, "text/html": card(swatches, framed + (notes && note(notes))) };
}
