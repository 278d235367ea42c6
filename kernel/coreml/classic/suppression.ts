// The last stage of an object detector, which drops the boxes that overlap better ones.

import type { Detector } from "../detector.js";
import type { Description, Feature } from "../format/description.js";
import { labelsOf } from "../format/labels.js";
import type { Message } from "../format/message.js";
import { rowsOf, suppress } from "../ops/suppression.js";
import { Known } from "../run/items.js";
import { checkWidth, vectorOf, type Stage } from "./stage.js";

const THRESHOLDS = ["iouThreshold", "confidenceThreshold"];

/** The stage's own, by the names of the inputs that override them. */
export type Thresholds = ReadonlyMap<string, number>;

export const thresholdsIn = (params: Message): Thresholds =>
  new Map(THRESHOLDS.map((name) => [params.text(`${name}InputFeatureName`), params.number(name)]));

/** Converters seldom mark these inputs as optional, and some declare them only for the pipeline around the stage. */
export function withOptionalThresholds(thresholds: Thresholds | undefined, description: Description): Description {
  const inputs = description.inputs.map((input): Feature =>
    thresholds?.has(input.name) ? { ...input, optional: true, defaultValue: thresholds.get(input.name) } : input,
  );
  return { ...description, inputs };
}

export const detectorIn = (params: Message): Detector => ({
  coordinates: params.text("coordinatesOutputFeatureName"),
  confidence: params.text("confidenceOutputFeatureName"),
  labels: labelsOf(params),
});

/** The least and the most boxes that an output allows. A greatest length of 0 was left unset. */
function countsOf({ shape, shapeRange }: Partial<Feature> = {}): [least: number, most: number] {
  const [least, most] = shapeRange?.[0] ?? (shape?.length === 2 ? [shape[0], shape[0]] : [0, 0]);
  return [checkWidth(least), most || Infinity];
}

export const nonMaximumSuppression: Stage = (params, { outputs }) => {
  const names = ["confidence", "coordinates"].map((what) => params.text(`${what}OutputFeatureName`));
  const counts = names.map((name) => countsOf(outputs.find((output) => output.name === name)));
  const [least, most] = [Math.max(counts[0][0], counts[1][0]), Math.min(counts[0][1], counts[1][1])];
  const perClass = params.child("pickTop").flag("perClass");
  return (inputs) => {
    const nameOf = (what: string): string => params.text(`${what}InputFeatureName`);
    const boxes = rowsOf(vectorOf(inputs.get(nameOf("coordinates"))), 4);
    const confidences = vectorOf(inputs.get(nameOf("confidence")));
    const classes = boxes.length > 0 ? confidences.length / boxes.length : 0;
    if (!Number.isInteger(classes))
      throw new RangeError(`${confidences.length} confidences do not fit ${boxes.length} boxes.`);
    const scores = rowsOf(confidences, classes);
    const [overlap, leastScore] = THRESHOLDS.map(
      (what) => vectorOf(inputs.get(nameOf(what)) ?? params.number(what))[0],
    );
    if (!(overlap >= 0 && overlap <= 1))
      throw new RangeError(`The IoU threshold must be from 0 to 1, but is ${overlap}.`);
    if (!(leastScore >= 0)) throw new RangeError(`The confidence threshold must be 0 or more, but is ${leastScore}.`);
    const kept = suppress(boxes, scores, { overlap, leastScore, most, perClass });
    const count = Math.max(kept.length, least);
    const table = (rows: typeof boxes, width: number): Known => {
      const padding = Array<number>(checkWidth((count - kept.length) * width)).fill(0);
      return new Known("float32", [count, width], kept.flatMap((box) => rows[box]).concat(padding));
    };
    return new Map([
      [names[0], table(scores, classes)],
      [names[1], table(boxes, 4)],
    ]);
  };
};
