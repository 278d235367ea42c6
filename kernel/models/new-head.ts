// Puts a classifier with a new head in the place of the model that a checkpoint holds.

import type { Json } from "../base/json.js";
import { quote } from "../base/validate.js";
import { architectureOf } from "./build.js";
import { Config, isString } from "./config.js";

/** The fields of the config that `labels` changes. */
export function fieldsForLabels(labels: unknown, fields: Json, context: string): Json {
  if (
    !Array.isArray(labels) ||
    labels.length === 0 ||
    !Array.from(labels).every(isString) ||
    new Set(labels).size < labels.length
  )
    throw new TypeError(`models.load: labels must be an array of different names, but is ${quote(labels)}.`);
  const config = new Config(fields, context);
  const { classes } = architectureOf(config, config.list("architectures", "names", isString, [])[0]);
  const classifier = Object.keys(classes).find((name) => /For(Sequence|Image)Classification$/.test(name));
  if (!classifier) throw new TypeError("models.load: labels gives a new head to an encoder, such as BERT or ResNet.");
  return {
    architectures: [classifier],
    id2label: { ...labels },
    label2id: Object.fromEntries(labels.map((label, id) => [label, id])),
    num_labels: undefined,
    problem_type: undefined,
  };
}
