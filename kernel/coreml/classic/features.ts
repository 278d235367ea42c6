// The stages of a pipeline that prepare features, or tidy results.

import { quote } from "../../base/validate.js";
import { sizeOf } from "../../graph/shape.js";
import { labelsOf } from "../format/labels.js";
import type { FeatureValue, ExactLabel } from "../predictor.js";
import { Known, type Numeric } from "../run/items.js";
import { arrayOf, checkWidth, mapping, total, vectorOf, type Stage } from "./stage.js";

const indicesOf = (labels: readonly ExactLabel[]): Map<ExactLabel, number> =>
  new Map(labels.map((label, index) => [label, index]));

/** Maps the numbers of a feature, and keeps its form. */
function mapNumbers(value: FeatureValue, map: (x: number, index: number) => number): FeatureValue {
  if (typeof value === "number") return map(value, 0);
  return new Known("float32", (value as Numeric).shape, vectorOf(value).map(map));
}

/** A setting is one number for all features, or one for each. */
function checkCount(what: string, settings: readonly number[], value: FeatureValue): void {
  const count = typeof value === "number" ? 1 : sizeOf((value as Numeric).shape ?? []);
  if (settings.length > 1 && settings.length !== count)
    throw new RangeError(`The model has ${settings.length} ${what}, but was given ${count} features.`);
}

const imputer: Stage = (params, description) => {
  const missing = params.has("replaceStringValue")
    ? params.text("replaceStringValue")
    : params.has("replaceInt64Value")
      ? params.number("replaceInt64Value")
      : params.has("replaceDoubleValue")
        ? params.number("replaceDoubleValue")
        : NaN;
  const field = params.choice() ?? "";
  if (!/^imputed.*(Value|Array)$/.test(field))
    throw new Error(
      `its imputer has ${field.startsWith("imputed") ? `an ${field}, which is not supported` : "no value"}`,
    );
  if (field === "imputedStringValue")
    return mapping(description, (value) => (value === missing ? params.text(field) : value));
  const fillers = field.endsWith("Array") ? params.child(field).numbers("vector") : [params.number(field)];
  return mapping(description, (value) => {
    checkCount("values to impute", fillers, value);
    return mapNumbers(value, (x, at) => ([missing].includes(x) ? fillers[at % fillers.length] : x));
  });
};

export const FEATURE_STAGES: Record<string, Stage> = {
  imputer,
  identity: () => (inputs) => inputs,
  featureVectorizer: (params, { outputs: [output] }) => {
    const columns = params
      .children("inputList")
      .map((column) => ({ name: column.text("inputColumn"), width: column.number("inputDimensions") }));
    checkWidth(total(columns.map(({ width }) => width)));
    return (inputs) => {
      const parts = columns.flatMap(({ name, width }) => {
        const numbers = vectorOf(inputs.get(name), width);
        if (numbers.length === width) return numbers;
        throw new RangeError(`The model expects ${width} numbers in "${name}", but got ${numbers.length}.`);
      });
      return new Map([[output.name, arrayOf(parts)]]);
    };
  },
  // A key that the model never saw is left out, as in scikit-learn.
  dictVectorizer: (params, description) => {
    const indices = indicesOf(labelsOf(params, "stringToIndex", "int64ToIndex"));
    return mapping(description, (value) => {
      if (!(value instanceof Map)) throw new TypeError("The model's dictVectorizer needs a dictionary.");
      const sparse = new Map<ExactLabel, number>(
        [...value].flatMap(([key, count]) => (indices.has(key) ? [[indices.get(key)!, count]] : [])),
      );
      return description.outputs[0].type === "dictionary" ? sparse : arrayOf(vectorOf(sparse, indices.size));
    });
  },
  oneHotEncoder: (params, description) => {
    const categories = labelsOf(params, "stringCategories", "int64Categories");
    const [indices, refusesOthers] = [indicesOf(categories), params.member("handleUnknown", [true, false])];
    return mapping(description, (value) => {
      const index = indices.get(typeof value === "string" || typeof value === "bigint" ? value : vectorOf(value)[0]);
      if (index === undefined && refusesOthers)
        throw new RangeError(`${quote(value)} is none of the model's categories, ${quote(categories)}.`);
      const sparse = new Map(index === undefined ? [] : [[index, 1]]);
      return params.flag("outputSparse") ? sparse : arrayOf(vectorOf(sparse, categories.length));
    });
  },
  categoricalMapping: (params, description) => {
    const fromText = params.has("stringToInt64Map");
    const entries = params.child(fromText ? "stringToInt64Map" : "int64ToStringMap").children("map");
    const table = new Map(
      entries.map((entry): [ExactLabel, ExactLabel] =>
        fromText ? [entry.text("key"), entry.integer("value")] : [entry.integer("key"), entry.text("value")],
      ),
    );
    const otherwise = params.has("strValue")
      ? params.text("strValue")
      : params.has("int64Value")
        ? params.integer("int64Value")
        : undefined;
    const map = (key: ExactLabel): ExactLabel => {
      const mapped = table.get(key) ?? otherwise;
      if (mapped === undefined)
        throw new RangeError(`${quote(key)} is none of the model's categories, ${quote([...table.keys()])}.`);
      return mapped;
    };
    return mapping(description, (value) => (Array.isArray(value) ? value.map(map) : map(value as ExactLabel)));
  },
  scaler: (params, description) => {
    const [shifts, scales] = [params.numbers("shiftValue"), params.numbers("scaleValue")];
    const givesIntegers = ["int32", "int64"].includes(description.outputs[0].dtype ?? "");
    const scale = (x: number, at: number): number => {
      const scaled = (x + (shifts[at % shifts.length] ?? 0)) * (scales[at % scales.length] ?? 1);
      if (!givesIntegers || Number.isSafeInteger(scaled)) return scaled;
      throw new RangeError(`The model's scaler gives integers, but makes ${scaled} of ${x}.`);
    };
    return mapping(description, (value) => {
      checkCount("shifts", shifts, value);
      checkCount("scales", scales, value);
      return mapNumbers(value, scale);
    });
  },
  normalizer: (params, description) => {
    const normOf = params.member<(sizes: number[]) => number>("normType", [
      (sizes) => sizes.reduce((a, b) => Math.max(a, b), 0),
      total,
      (sizes) => Math.sqrt(total(sizes.map((size) => size * size))),
    ]);
    return mapping(description, (value) => {
      const norm = normOf(vectorOf(value).map(Math.abs)) || 1;
      return mapNumbers(value, (x) => x / norm);
    });
  },
  arrayFeatureExtractor: (params, description) =>
    mapping(description, (value) => {
      const numbers = vectorOf(value);
      const taken = params.numbers("extractIndex").map((index) => numbers[index]);
      if (taken.includes(undefined!))
        throw new RangeError(`The model picks features beyond the ${numbers.length} that it was given.`);
      return description.outputs[0].type === "multiArray" ? arrayOf(taken) : taken[0];
    }),
};
