// The outputs of an object detector, in the form that Apple's Vision takes: a centre and a size for each box, and a
// confidence for each of its classes.

import type { Fitted } from "../io/fit.js";
import type { Description } from "./format/description.js";
import { rowsOf } from "./ops/suppression.js";
import type { ExactLabel, Features } from "./predictor.js";
import { numbersOf } from "./run/args.js";
import { Known, type Numeric } from "./run/items.js";

export interface Detector {
  /** The names of two outputs. */
  readonly coordinates: string;
  readonly confidence: string;
  readonly labels: readonly ExactLabel[];
}

/** What `display.image` takes. */
export interface Detections {
  /** Left, top, right and bottom, in the picture's pixels. */
  boxes: number[][];
  /** Each box's likeliest class: its name, or its index if the model has no names. */
  labels: ExactLabel[];
  /** The confidence in each box's label. */
  scores: number[];
}

/** Vision asks for fractions of the input, but some models give pixels. No box reaches this many inputs across. */
const MOST_FRACTION = 4;

const isPadding = (box: readonly number[]): boolean => box.every((x) => x === 0);

/** By its suppression stage, or else by the names that Vision expects. */
export function detectorOf({ inputs, outputs }: Description, stated: Detector | undefined): Detector | undefined {
  const detector = stated ?? { coordinates: "coordinates", confidence: "confidence", labels: [] };
  const [coordinates, confidence] = [detector.coordinates, detector.confidence].map((name) =>
    outputs.find((output) => output.name === name && output.type === "multiArray"),
  );
  const hasBoxes = coordinates && confidence && (coordinates.shape?.at(-1) || 4) === 4;
  return hasBoxes && inputs.some(({ type }) => type === "image") ? detector : undefined;
}

/** Centres and sizes in the picture's pixels. */
function boxesIn(coordinates: Numeric, axes: readonly Fitted[]): { boxes: number[][]; areFractions: boolean } {
  const numbers = numbersOf(coordinates);
  const areFractions = !numbers.some((x) => x > MOST_FRACTION);
  const boxes = rowsOf(numbers, 4).map((box) =>
    box.map((x, at) => {
      const { source, length, offset, frame } = axes[1 - (at % 2)];
      const inInput = areFractions ? x * frame : x;
      return isPadding(box) ? 0 : ((inInput - (at < 2 ? offset : 0)) * source) / length;
    }),
  );
  return { boxes, areFractions };
}

/** The same results, with coordinates that refer to the picture: as fractions of it, if they were of the input. */
export function inPicture(detector: Detector, results: Features, axes: readonly Fitted[]): Features {
  const coordinates = results.get(detector.coordinates) as Numeric;
  if (coordinates.shape.at(-1) !== 4) return results;
  const { boxes, areFractions } = boxesIn(coordinates, axes);
  const numbers = boxes.flat().map((x, at) => (areFractions ? x / axes[1 - (at % 2)].source : x));
  return new Map(results).set(detector.coordinates, new Known(coordinates.dtype, coordinates.shape, numbers));
}

/** Leaves out the rows that are padding, and the boxes that lie wholly in the bars. */
export function detectionsIn(detector: Detector, results: Features, axes: readonly Fitted[]): Detections {
  const { boxes } = boxesIn(results.get(detector.coordinates) as Numeric, axes);
  const confidence = numbersOf(results.get(detector.confidence) as Numeric);
  const confidences = rowsOf(confidence, confidence.length / boxes.length);
  const found: Detections = { boxes: [], labels: [], scores: [] };
  boxes.forEach((box, row) => {
    const edges = [0, 1, 0, 1].map((axis, at) =>
      Math.min(Math.max(box[axis] + box[2 + axis] * (at < 2 ? -0.5 : 0.5), 0), axes[1 - axis].source),
    );
    if (!(edges[2] > edges[0] && edges[3] > edges[1])) return;
    const score = confidences[row].reduce((best, each) => Math.max(best, each));
    const index = confidences[row].indexOf(score);
    found.boxes.push(edges);
    found.labels.push(detector.labels[index] ?? index);
    found.scores.push(score);
  });
  return found;
}
