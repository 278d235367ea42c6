// Non-maximum suppression. It runs on the host, since each choice depends on the last.

import type { Value } from "../../graph/value.js";
import { swapAxes } from "../../ops/shapes/views.js";
import { checkShape, formatShape } from "../../graph/shape.js";
import type { Op } from "../run/graph.js";
import { Known } from "../run/items.js";

type Row = readonly number[];

export interface Suppression {
  readonly overlap: number;
  readonly leastScore: number;
  readonly most: number;
  readonly perClass: boolean;
}

export function rowsOf(data: Row, width: number): Row[] {
  return Array.from({ length: width > 0 ? data.length / width : 0 }, (_, row) =>
    data.slice(row * width, (row + 1) * width),
  );
}

/** Intersection over union, of boxes that are a centre and a size. */
function overlapOf(a: Row, b: Row): number {
  const [across, down] = [0, 1].map((axis) => {
    const edge = (box: Row, side: number): number => box[axis] + (side * box[2 + axis]) / 2;
    return Math.max(Math.min(edge(a, 1), edge(b, 1)) - Math.max(edge(a, -1), edge(b, -1)), 0);
  });
  return (across * down) / (a[2] * a[3] + b[2] * b[3] - across * down);
}

/** The indices of the boxes that stay, best first. Each box has a score for each class. */
export function suppress(boxes: readonly Row[], scores: readonly Row[], settings: Suppression): number[] {
  const best = scores.map((row) => row.reduce((greatest, score) => Math.max(greatest, score), -Infinity));
  const classes = scores.map((row, box) => (settings.perClass ? row.indexOf(best[box]) : 0));
  const candidates = [...best.keys()]
    .filter((box) => best[box] >= settings.leastScore)
    .sort((a, b) => best[b] - best[a]);
  const kept: number[] = [];
  for (const box of candidates) {
    if (kept.length >= settings.most) break;
    const hides = (other: number): boolean =>
      classes[other] === classes[box] && overlapOf(boxes[other], boxes[box]) > settings.overlap;
    if (!kept.some(hides)) kept.push(box);
  }
  return kept;
}

/** Before iOS 17 the op has a score threshold, and its boxes lie along the middle axis, not the last. */
export const nonMaximumSuppression: Op = (a) => {
  const isOlder = a.has("score_threshold");
  const oriented = (x: Value): Value => (isOlder ? x : swapAxes(x, 1, 2));
  const inputs = ["boxes", "scores"].map((name) => Known.read(oriented(a.tensor(name))));
  const [batch, count] = inputs[0].shape;
  if (inputs[0].shape[2] !== 4 || inputs[1].shape[0] !== batch || inputs[1].shape[1] !== count) {
    throw new RangeError(
      `boxes and scores of ${inputs.map(({ shape }) => formatShape(shape)).join(" and ")} do not match`,
    );
  }
  const [, most] = checkShape("max_boxes", [batch, a.number("max_boxes")]);
  const settings = {
    overlap: a.number("iou_threshold"),
    leastScore: a.number("score_threshold", -Infinity),
    most,
    perClass: a.flag("per_class_suppression"),
  };
  const rows = inputs.map(({ data, shape }) => rowsOf(data, count * shape[2]).map((image) => rowsOf(image, shape[2])));
  const kept = rows[0].map((boxes, image) => suppress(boxes, rows[1][image], settings));
  const padded = kept.map((boxes) => Array.from({ length: most }, (_, rank) => boxes[rank] ?? -1));
  const chosen = inputs.map(({ dtype, shape }, which) => {
    const data = padded.flatMap((boxes, image) =>
      boxes.flatMap((box) => rows[which][image][box] ?? Array(shape[2]).fill(0)),
    );
    return oriented(new Known(dtype, [batch, most, shape[2]], data).on(a.device));
  });
  return [
    ...chosen,
    new Known("int32", [batch, most], padded.flat()),
    Known.integers(kept.map((boxes) => boxes.length)),
  ];
};
