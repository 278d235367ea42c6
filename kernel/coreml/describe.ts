// Features in words, for errors and for a model's card.

import { formatShape } from "../graph/shape.js";
import type { Feature } from "./format/description.js";

export function describeShape({ shape, shapeRange, enumeratedShapes }: Feature): string {
  if (enumeratedShapes) return enumeratedShapes.map(formatShape).join(" or ");
  if (!shapeRange) return shape ? formatShape(shape) : "of any shape";
  const lengths = shapeRange.map(([least, most]) =>
    least === most ? least : `${least}…${most === Infinity ? "" : most}`,
  );
  return `[${lengths.join(", ")}]`;
}

/** Such as "float16 [1, 1…1024]" or "RGB image [224, 224, 3]". */
export function describeType(feature: Feature): string {
  const { type, dtype, colorSpace } = feature;
  if (type === "multiArray" || type === "state") return `${dtype} ${describeShape(feature)}`;
  if (type === "image")
    return `${colorSpace === "grayscale" ? "grayscale" : "colour"} image, ${dtype} ${describeShape(feature)}`;
  if (type === "dictionary") return `dictionary from ${dtype} to number`;
  return type === "sequence" ? `sequence of ${dtype}` : type;
}
