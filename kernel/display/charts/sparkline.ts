import { BLUE, css } from "../core/colors.js";
import { tag } from "../core/html.js";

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

/**
 * A histogram as tall as a line of text. Any bin that is not empty is drawn tall enough to see. It is no image, so that
 * a table with one stays a table.
 */
export function smallHistogram(counts: readonly number[], title: string): string {
  const tallest = Math.max(...counts);
  const bars = counts.map((count) =>
    tag("b", `flex:1;border-top:${Math.ceil((count / tallest) * HEIGHT) || 0}px solid`),
  );
  const size = `width:${WIDTH}px;height:${HEIGHT}px;column-gap:${counts.length > WIDTH / 3 ? 0 : 1}px`;
  const row = tag("span", `display:flex;align-items:flex-end;${size};color:${css(BLUE)}`, bars);
  return tag("span", "display:inline-block;vertical-align:-3px", row, { title });
}
