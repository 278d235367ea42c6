// Checks the boxes, masks and keypoints that go over a picture, and gives each a colour and a caption.

import { formatCount } from "../../base/numbers.js";
import { checkChoice, checkFlag, isList, quote } from "../../base/validate.js";
import { formatShape, type Shape } from "../../graph/shape.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { categoryColor, type Color } from "../core/colors.js";
import { printable } from "./chart.js";
import { checkLabels, type Labels } from "./labels.js";
import { formatPlotted, numbersOf, rangeOf } from "./series.js";

export interface Annotations {
  /** [boxes, 4]: left, top, right and bottom, in the picture's pixels. */
  readonly boxes?: TensorLike;
  /** "xyxy", the default, is two corners, "xywh" a corner and a size, and "cxcywh" a centre and a size. */
  readonly boxFormat?: "xyxy" | "xywh" | "cxcywh";
  /** [points, 2] of x and y, or [objects, points, 2]. A third number is a confidence, and hides its point under 0.5. */
  readonly points?: TensorLike;
  /** Pairs of points to join, by index. */
  readonly skeleton?: TensorLike;
  /** Whether boxes and points are fractions of the picture. False by default. */
  readonly normalized?: boolean;
  /** [rows, columns] of classes, where 0 is clear, or of shares from 0 to 1; or [objects, rows, columns] of shares. */
  readonly mask?: TensorLike;
  /** For each box; with no boxes, for each point or object; with only a mask of classes, for each class from 0. */
  readonly labels?: Labels | readonly (string | number | bigint)[];
  /** A number to write after each box's label. */
  readonly scores?: TensorLike;
}

export const ANNOTATIONS = [
  "boxes",
  "boxFormat",
  "points",
  "skeleton",
  "normalized",
  "mask",
  "labels",
  "scores",
] as const;

export interface Named {
  readonly color: Color;
  readonly caption: string;
}

/** As fractions of the picture. */
export type Point = readonly [x: number, y: number];

export interface MaskLayer {
  readonly rows: number;
  readonly columns: number;
  /** A cell's colour, and how much of it is covered. */
  colorAt(cell: number): Color;
  shareAt(cell: number): number;
}

export interface Marks {
  readonly boxes: readonly (Named & { readonly from: Point; readonly to: Point })[];
  readonly points: readonly (Named & { readonly at: Point })[];
  readonly lines: readonly { readonly color: Color; readonly from: Point; readonly to: Point }[];
  readonly masks: readonly MaskLayer[];
  readonly legend: readonly Named[];
  /** How many boxes and points are outside the picture, or not finite. */
  readonly lost: number;
}

interface Table {
  readonly data: ArrayLike<number>;
  readonly shape: Shape;
}

interface Size {
  readonly width: number;
  readonly height: number;
}

const OPERATION = "display.image";
const [MOST_BOXES, MOST_POINTS, MOST_LINES, MOST_CLASSES] = [10_000, 100_000, 10_000, 1000];
const LEAST_CONFIDENCE = 0.5;

function tableOf(name: string, given: unknown): Table {
  if (!(given instanceof Tensor) && !isList(given))
    throw new TypeError(`${OPERATION}: ${name} must be a tensor or an array, but is ${quote(given)}.`);
  const { elements, shape } = Tensor.numbersOf(`${OPERATION}, ${name}`, given as TensorLike);
  return { data: numbersOf(OPERATION, elements), shape };
}

/** Drops a batch of one. */
const unbatched = (shape: Shape, rank: number): Shape =>
  shape.length > rank && shape[0] === 1 ? unbatched(shape.slice(1), rank) : shape;

function rowsOf(name: string, { data, shape }: Table, widths: number[], rank: number, most: number): number[][] {
  if (data.length === 0) return [];
  const width = shape.at(-1)!;
  if (!widths.includes(width) || unbatched(shape, rank).length > rank) {
    throw new RangeError(
      `${OPERATION}: ${name} must have rows of ${widths.join(" or ")} numbers, in at most ${rank} axes, but the shape is ${formatShape(shape)}.`,
    );
  }
  const length = data.length / width;
  if (length > most) {
    throw new RangeError(
      `${OPERATION}: ${name} has ${formatCount(length)} rows, past the limit of ${formatCount(most)}. Select the best first.`,
    );
  }
  return Array.from({ length }, (_, row) => Array.from({ length: width }, (_, at) => data[row * width + at]));
}

/** Fractions that were taken for pixels would all be drawn as one speck in a corner. */
function checkUnits(name: string, numbers: readonly number[], { width, height }: Size): void {
  if (Math.min(width, height) < 8 || numbers.some((x) => x > 1.5) || !numbers.some((x) => x % 1)) return;
  const centres = name === "boxes" ? `, and boxFormat: "cxcywh" for a Core ML detector's coordinates` : "";
  throw new RangeError(
    `${OPERATION}: the ${name} look like fractions of the picture, not pixels. Pass normalized: true${centres}.`,
  );
}

function cornersOf([x, y, a, b]: readonly number[], format: Annotations["boxFormat"], index: number): number[] {
  const corners =
    format === "xyxy"
      ? [x, y, a, b]
      : format === "xywh"
        ? [x, y, x + a, y + b]
        : [x - a / 2, y - b / 2, x + a / 2, y + b / 2];
  if (!(corners[2] < corners[0] || corners[3] < corners[1])) return corners;
  const advice = format === "xyxy" ? ' If its last two numbers are a size, pass boxFormat: "xywh" or "cxcywh".' : "";
  throw new RangeError(`${OPERATION}: box ${index}, ${quote([x, y, a, b])}, ends before it starts.${advice}`);
}

interface Mask extends Table {
  /** The classes that it has, other than 0, unless it holds shares. */
  readonly classes?: readonly number[];
}

function maskOf(given: unknown): Mask {
  const { data, shape: own } = tableOf("mask", given);
  if (own[0] === 0) return { data, shape: [0, 1, 1] };
  const shape = own.length === 3 && own[2] === 1 ? own.slice(0, 2) : unbatched(own, 2);
  if (shape.length < 2 || shape.length > 3 || data.length === 0) {
    throw new RangeError(
      `${OPERATION}: a mask is [rows, columns] or [objects, rows, columns], but the shape is ${formatShape(own)}.`,
    );
  }
  const [least, most] = rangeOf(data);
  const stack = [1, ...shape].slice(-3);
  if (least >= 0 && most <= 1) return { data, shape: stack };
  const classes = new Set<number>();
  for (let at = 0; at < data.length && classes.size <= MOST_CLASSES; at++) if (data[at]) classes.add(data[at]);
  const areWhole = least >= 0 && [...classes].every(Number.isInteger);
  if (areWhole && shape.length === 2 && classes.size <= MOST_CLASSES)
    return { data, shape: stack, classes: [...classes].sort((a, b) => a - b) };
  // Masks from image files are 0 or 255.
  if (areWhole && classes.size === 1) return { data, shape: stack };
  throw new RangeError(
    `${OPERATION}: a mask holds shares from 0 to 1, or up to ${formatCount(MOST_CLASSES)} classes from 0, but this one runs from ` +
      `${formatPlotted(least, 4)} to ${formatPlotted(most, 4)}. For logits, pass mask.gt(0), or mask.argmax(0) if there is one for each class.`,
  );
}

/** Things of one name share a colour. With no names, each has its own. */
function named(count: number, labels: unknown, counted: string): Named[] {
  const names = labels === undefined ? undefined : checkLabels(OPERATION, "labels", labels, count, counted);
  const order = new Map([...new Set(names)].map((name, at) => [name, at]));
  return Array.from({ length: count }, (_, at) => ({
    color: categoryColor(names ? order.get(names[at])! : at),
    caption: printable(names?.[at] ?? ""),
  }));
}

/** `owners` are the boxes or the objects, whose colours the masks take if there are as many. */
function layersOf(mask: Mask, labels: unknown, owners: readonly Named[]): Pick<Marks, "masks" | "legend"> {
  const { data, shape } = mask;
  const [count, rows, columns] = shape;
  const length = labels instanceof Tensor ? labels.size : isList(labels) ? labels.length : 0;
  // Two labels make classes of a mask that happens to hold only 0 and 1.
  const classes = mask.classes ?? (count === 1 && length > 1 ? [1] : undefined);
  if (classes) {
    const wanted = Math.max(length, classes.at(-1)! + 1);
    const names = labels === undefined ? [] : checkLabels(OPERATION, "labels", labels, wanted, "classes, counting 0");
    const legend = classes.map((each) => ({ color: categoryColor(each - 1), caption: printable(names[each] ?? each) }));
    const colors = new Map(classes.map((each, at) => [each, legend[at].color]));
    const colorAt = (cell: number): Color => colors.get(data[cell]) ?? legend[0].color;
    return { masks: [{ rows, columns, colorAt, shareAt: (cell) => Math.min(data[cell], 1) }], legend };
  }
  const own = named(count, labels, "masks");
  const masks = (owners.length === count ? owners : own).map(({ color }, at): MaskLayer => ({
    rows,
    columns,
    colorAt: () => color,
    shareAt: (cell) => Math.min(data[at * rows * columns + cell], 1),
  }));
  return {
    masks,
    legend: [...new Map(own.map((each) => [each.caption, each])).values()].filter(({ caption }) => caption),
  };
}

const NEEDS: Partial<Record<keyof Annotations, (keyof Annotations)[]>> = {
  boxFormat: ["boxes"],
  scores: ["boxes"],
  skeleton: ["points"],
  normalized: ["boxes", "points"],
  labels: ["boxes", "points", "mask"],
};

function pairsOf(skeleton: unknown, count: number, objects: number): number[][] {
  const pairs = rowsOf("skeleton", tableOf("skeleton", skeleton), [2], 2, Math.floor(MOST_LINES / objects));
  const odd = pairs.flat().find((index) => !Number.isInteger(index) || index < 0 || index >= count);
  if (odd === undefined) return pairs;
  throw new RangeError(`${OPERATION}: the skeleton joins point ${odd}, but the points are numbered 0 to ${count - 1}.`);
}

export function readAnnotations(given: Annotations, size: Size): Marks {
  for (const name of ANNOTATIONS) {
    if (given[name] !== undefined && NEEDS[name]?.every((other) => given[other] === undefined))
      throw new TypeError(`${OPERATION}: ${name} needs ${NEEDS[name].join(" or ")}.`);
  }
  const format = checkChoice(OPERATION, "boxFormat", given.boxFormat ?? "xyxy", ["xyxy", "xywh", "cxcywh"]);
  const [across, down] = checkFlag(OPERATION, "normalized", given.normalized) ? [1, 1] : [size.width, size.height];
  const pointAt = (x: number, y: number): Point => [x / across, y / down];
  const labelled = (["boxes", "points", "mask"] as const).find((name) => given[name] !== undefined);
  const labelsFor = (name: typeof labelled): unknown => (name === labelled ? given.labels : undefined);

  const boxRows = rowsOf("boxes", tableOf("boxes", given.boxes ?? []), [4], 2, MOST_BOXES);
  const pointTable = tableOf("points", given.points ?? []);
  const pointRows = rowsOf("points", pointTable, [2, 3], 3, MOST_POINTS);
  if (given.normalized === undefined) {
    checkUnits("boxes", boxRows.flat(), size);
    checkUnits(
      "points",
      pointRows.flatMap(([x, y]) => [x, y]),
      size,
    );
  }

  const scores = given.scores === undefined ? undefined : tableOf("scores", given.scores).data;
  if (scores && scores.length !== boxRows.length)
    throw new RangeError(`${OPERATION}: scores has ${scores.length} entries, but there are ${boxRows.length} boxes.`);
  const boxes = named(boxRows.length, labelsFor("boxes"), "boxes").map(({ color, caption }, at) => {
    const [left, top, right, bottom] = cornersOf(boxRows[at], format, at);
    const scored = scores ? `${caption} ${scores[at].toFixed(2)}`.trim() : caption;
    return { color, caption: scored, from: pointAt(left, top), to: pointAt(right, bottom) };
  });

  const hasObjects = pointTable.shape.length >= 3;
  const perObject = Math.max(hasObjects ? pointTable.shape.at(-2)! : pointRows.length, 1);
  const own = named(pointRows.length / perObject, hasObjects ? labelsFor("points") : undefined, "objects");
  const objects = own.map((each, at) => (boxes.length === own.length ? { ...each, color: boxes[at].color } : each));
  const singles =
    !hasObjects && labelsFor("points") !== undefined ? named(pointRows.length, given.labels, "points") : undefined;
  const uncaptioned = new Set(objects);
  const points = pointRows.map(([x, y, confidence = 1], index) => {
    if (confidence < LEAST_CONFIDENCE) return undefined;
    const [at, object] = [pointAt(x, y), objects[Math.floor(index / perObject)]];
    // An object's name goes beside the first of its points that shows.
    const caption = isInside(at, at) && uncaptioned.delete(object) ? object.caption : "";
    return { ...(singles?.[index] ?? { color: object.color, caption }), at };
  });
  const pairs = pointRows.length > 0 ? pairsOf(given.skeleton ?? [], perObject, objects.length) : [];
  const lines = objects.flatMap(({ color }, object) =>
    pairs.flatMap((pair) => {
      const [from, to] = pair.map((index) => points[object * perObject + index]?.at);
      return from && to && isInside(from, from) && isInside(to, to) ? { color, from, to } : [];
    }),
  );

  const confident = points.filter((point) => point !== undefined);
  const shown = {
    boxes: boxes.filter(({ from, to }) => isInside(from, to)),
    points: confident.filter(({ at }) => isInside(at, at)),
  };
  const owners = boxes.length > 0 ? boxes : objects;
  return {
    ...shown,
    lines,
    ...(given.mask === undefined ? { masks: [], legend: [] } : layersOf(maskOf(given.mask), labelsFor("mask"), owners)),
    lost: boxes.length + confident.length - shown.boxes.length - shown.points.length,
  };
}

const isInside = (from: Point, to: Point): boolean =>
  from.every((x) => Number.isFinite(x) && x <= 1) && to.every((x) => Number.isFinite(x) && x >= 0);
