import { escape, image, MONO, type Picture, SMALL, tag } from "../core/html.js";

/** Labels spread evenly from one end of an axis to the other. */
export function ticks(labels: readonly string[], direction: "row" | "column"): string {
  const style = `display:flex;flex-direction:${direction};justify-content:space-between;text-align:right;line-height:1.2`;
  return tag(
    "div",
    `${style};${MONO};${SMALL}`,
    labels.map((label) => tag("span", "", escape(label))),
  );
}

/** A picture with labels on its left and below it. */
export function withAxes(picture: Picture, left: string[], below: string[]): string {
  const frame = tag("div", "border:1px solid rgba(128,128,128,0.35)", image(picture));
  const grid = "display:grid;grid-template-columns:auto auto;justify-content:start;column-gap:6px;row-gap:3px";
  return tag("div", grid, [ticks(left, "column"), frame, tag("div", ""), ticks(below, "row")]);
}

export function indexEnds(length: number): string[] {
  return length === 1 ? ["0"] : ["0", String(length - 1)];
}
