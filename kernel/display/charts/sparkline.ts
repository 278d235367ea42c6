import { BLUE, css } from "../core/colors.js";
import { image, svgPicture } from "../core/html.js";

const BLOCKS = "▁▂▃▄▅▆▇█";
const [WIDTH, HEIGHT] = [96, 20];

/** Shares from 0 to 1, as a row of blocks. NaN is a gap. */
export function blocks(shares: readonly number[]): string {
  return shares.map((share) => BLOCKS[Math.round(share * (BLOCKS.length - 1))] ?? " ").join("");
}

export function textHistogram(counts: readonly number[], most: number): string {
  const each = Math.ceil(counts.length / most);
  const merged = Array.from({ length: Math.ceil(counts.length / each) }, (_, index) =>
    counts.slice(index * each, (index + 1) * each).reduce((sum, count) => sum + count),
  );
  const tallest = Math.max(...merged);
  return blocks(merged.map((count) => (count > 0 ? count / tallest : NaN)));
}

/** A histogram as tall as a line of text. Any bin that is not empty is drawn tall enough to see. */
export function smallHistogram(counts: readonly number[], alt: string): string {
  const tallest = Math.max(...counts);
  const step = WIDTH / counts.length;
  const bars = counts.map((count, bin) =>
    count > 0 ? `M${((bin + 0.5) * step).toFixed(1)} ${HEIGHT}v-${Math.ceil((count / tallest) * HEIGHT)}` : "",
  );
  const path = `<path d="${bars.join("")}" stroke="${css(BLUE)}" stroke-width="${(step * 0.8).toFixed(1)}"/>`;
  return image(svgPicture(WIDTH, HEIGHT, path, alt), "display:inline-block;vertical-align:-3px");
}
