// Makes a picture of any size into one that a model takes.

import type { Shape } from "../graph/shape.js";
import type { Value } from "../graph/value.js";
import { fitInto, type Fit, type Fitted } from "../io/fit.js";
import { widen } from "../ops/elementwise/apply.js";
import { resizePicture, type Span } from "../ops/resize/antialias.js";
import { interpolate } from "../ops/resize/interpolate.js";
import { padWith } from "../ops/shapes/pad.js";
import { slice } from "../ops/shapes/slice.js";
import { reshape, transpose } from "../ops/shapes/views.js";
import type { Feature } from "./format/description.js";

/** Of the sizes that an input allows, the nearest in its proportions, and then in its area. */
function frameFor({ shape, shapeRange, enumeratedShapes }: Feature, picture: Shape): Shape {
  if (shapeRange) {
    const ranges = shapeRange.slice(0, 2);
    const [grown, shrunk] = [0, 1].map((end) => ranges.map((range, axis) => range[end] / picture[axis]));
    const scale = Math.min(Math.max(...grown, 1), ...shrunk);
    return ranges.map(([least, most], axis) => Math.min(Math.max(Math.round(picture[axis] * scale), least, 1), most));
  }
  const apart = (measure: (size: Shape) => number, size: Shape): number =>
    Math.abs(Math.log(measure(size) / measure(picture)));
  const order = (measure: (size: Shape) => number, a: Shape, b: Shape): number => apart(measure, a) - apart(measure, b);
  const [nearest] = (enumeratedShapes ?? [shape!]).toSorted(
    (a, b) => order(([rows, columns]) => rows / columns, a, b) || order(([rows, columns]) => rows * columns, a, b),
  );
  return nearest.slice(0, 2);
}

/** Where a picture's rows and columns go in a model's input. */
export const fittedTo = (feature: Feature, picture: Shape, fit: Fit): Fitted[] =>
  fitInto(picture, frameFor(feature, picture), fit);

function resizeFloats(picture: Value, spans: readonly Span[]): Value {
  const stretches = spans.map(({ length }, axis) => ({ length, scale: picture.shape[axis] / length }));
  const how = { method: "bilinear", alignCorners: false, antialias: true } as const;
  const resized = transpose(interpolate(transpose(widen(picture), [2, 0, 1]), stretches, how), [1, 2, 0]);
  return slice(
    resized,
    spans.map(({ start, end }): [number, number] => [start, end]),
  );
}

/** Of [height, width] or [height, width, channels]. The filter is bilinear, and the bars are black. */
export function fitPicture(pixels: Value, axes: readonly Fitted[]): Value {
  const picture = reshape(pixels, [pixels.shape[0], pixels.shape[1], -1]);
  const [rows, columns] = axes.map(({ length, offset, frame }) => ({
    length,
    start: Math.max(-offset, 0),
    end: Math.min(frame - offset, length),
  }));
  const shown =
    picture.dtype === "uint8"
      ? resizePicture(picture, "bilinear", rows, columns)
      : resizeFloats(picture, [rows, columns]);
  const bars = axes.map(
    ({ length, offset, frame }) => [Math.max(offset, 0), Math.max(frame - offset - length, 0)] as const,
  );
  return padWith(shown, [...bars, [0, 0]], 0);
}
