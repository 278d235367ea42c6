import type { Shape } from "../../graph/shape.js";
import { escape, MONO, SMALL, tag } from "../core/html.js";

/** The index of a matrix within a tensor of higher rank, such as "[1, 0]". */
function indexOf(shape: Shape, matrix: number): string {
  const coordinates: number[] = [];
  for (let axis = shape.length - 3, rest = matrix; axis >= 0; rest = Math.floor(rest / shape[axis--])) {
    coordinates.unshift(rest % shape[axis]);
  }
  return `[${coordinates.join(", ")}]`;
}

/** Lays out pictures that each stand for `each` of a tensor's `total` matrices. */
export function facets(shape: Shape, pictures: string[], each: number, total: number): string {
  return titled(
    pictures.map((picture, index) => {
      if (shape.length < 3) return ["", picture];
      const [first, last] = [index * each, Math.min((index + 1) * each, total) - 1];
      return [first === last ? indexOf(shape, first) : `${indexOf(shape, first)} to ${indexOf(shape, last)}`, picture];
    }),
  );
}

/** Lays out pictures side by side, each under its title if it has one. */
export function titled(pictures: readonly (readonly [title: string, picture: string])[]): string {
  const parts = pictures.map(([title, picture]) =>
    title ? tag("div", "", [tag("div", `${MONO};${SMALL}`, escape(title)), picture]) : picture,
  );
  return tag("div", "display:flex;flex-wrap:wrap;column-gap:20px;row-gap:8px", parts);
}
