// Our own runtime, dressed as Core ML: its arrays come back with gaps, and its images with padded rows.
import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { extname, join } from "node:path";
import { coreml, tensor } from "metalbook";
import { decodeHalf, encodeHalf } from "#kernel/device/half.js";

const ARRAYS = {
  float16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  int8: Int8Array,
};
const GAP = 3;
const onCpu = (data, shape, dtype) => tensor(data, { shape, dtype, device: "cpu" });

function fromArray({ dtype, shape, bytes }) {
  const stored = new ARRAYS[dtype](bytes.slice().buffer);
  const numbers = Array.from(stored, (x) => (dtype === "float16" ? decodeHalf(x, dtype) : x));
  return onCpu(numbers, shape, dtype === "float64" ? "float32" : dtype);
}

function toArray(value, dtype) {
  // Core ML has no arrays without axes.
  const shape = value.shape.length > 0 ? value.shape : [1];
  const [width, numbers] = [shape.at(-1), value.data()];
  const stored = new ARRAYS[dtype]((value.size / width) * (width + GAP)).fill(77);
  numbers.forEach(
    (x, at) => (stored[at + GAP * Math.floor(at / width)] = dtype === "float16" ? encodeHalf(x, dtype) : x),
  );
  const strides = shape.map((_, axis) =>
    shape
      .with(-1, width + GAP)
      .slice(axis + 1)
      .reduce((a, b) => a * b, 1),
  );
  return { type: "multiArray", dtype, shape, strides, data: stored.buffer };
}

function fromInput(value) {
  const { type, format, width, height, bytes, labels, numbers } = value;
  if (type === "multiArray") return fromArray(value);
  if (type === "dictionary") return new Map(labels.map((label, at) => [label, numbers[at]]));
  if (type !== "image") return labels ?? value.value;
  if (format === "grayHalf") return fromArray({ dtype: "float16", shape: [height, width], bytes });
  if (format === "gray") return onCpu(bytes, [height, width], "uint8");
  const colors = Uint8Array.from(
    { length: height * width * 3 },
    (_, at) => bytes[4 * Math.floor(at / 3) + 2 - (at % 3)],
  );
  return onCpu(colors, [height, width, 3], "uint8");
}

function toOutput({ type, dtype, colorSpace }, value) {
  if (type === "multiArray") return toArray(value, dtype);
  if (type === "sequence") return { type, labels: value };
  if (type === "dictionary") {
    const keys = Object.keys(value).reverse();
    return { type, labels: dtype === "string" ? keys : keys.map(Number), numbers: keys.map((key) => value[key]) };
  }
  if (type !== "image") return { type, value };
  const [height, width] = value.shape;
  if (dtype === "float16") return { type, format: "grayHalf", width, height, data: toArray(value, dtype).data };
  const rows = value
    .toArray()
    .map((row) => (colorSpace === "grayscale" ? row : row.flatMap(([r, g, b]) => [b, g, r, 255])));
  const data = Uint8Array.from(rows.flatMap((row) => [...row, 7, 7, 7, 7])).buffer;
  return { type, format: colorSpace === "grayscale" ? "gray" : "bgra", width, height, data };
}

function describeFeature({ name, type, optional = false, dtype, shape, shapeRange, enumeratedShapes, colorSpace }) {
  if (type !== "multiArray" && type !== "image") return { name, type, optional, ...(shape ? {} : { dtype }) };
  const own = (list) => (type === "image" ? list.slice(0, 2) : list);
  const ranges = shapeRange && own(shapeRange).map(([least, most]) => [least, Math.min(most - least + 1, 2 ** 63)]);
  const limits = ranges ? { ranges } : { shapes: (enumeratedShapes ?? [shape ?? []]).map(own) };
  const format = colorSpace !== "grayscale" ? "bgra" : dtype === "float16" ? "grayHalf" : "gray";
  return { name, type, optional, shape: own(shape ?? []), ...limits, ...(type === "image" ? { format } : { dtype }) };
}

function checkHasNoLinks(path) {
  const entries = statSync(path).isDirectory() ? readdirSync(path, { recursive: true, withFileTypes: true }) : [];
  assert(!entries.some((entry) => entry.isSymbolicLink()), "Core ML follows no links");
}

export function standInForCoreML(asJob) {
  const calls = [];
  return {
    /** For tests to look at. */
    calls,
    compileModel: asJob(({ from, to }) => {
      calls.push("compile");
      assert.match(from, /\.(mlmodel|mlpackage)$/);
      checkHasNoLinks(from);
      mkdirSync(to);
      cpSync(from, join(to, `source${extname(from)}`), { recursive: true });
      writeFileSync(join(to, "coremldata.bin"), "Only Core ML can read this.");
    }),
    loadModel: asJob(async ({ path, computeUnits, functionName }) => {
      calls.push(`load ${computeUnits} ${functionName}`);
      assert(path.endsWith(".mlmodelc") && existsSync(join(path, "coremldata.bin")), "it is not a compiled model");
      checkHasNoLinks(path);
      const source = readdirSync(path).find((name) => name.startsWith("source")) ?? "";
      const model = await coreml.load(join(path, source), { device: "cpu", functionName });
      // As reported of many models with state.
      if (model.description.states.length > 0 && ["all", "cpuAndNeuralEngine"].includes(computeUnits))
        throw new Error("Failed to build the model execution plan, with error code: -14.");
      return { model };
    }),
    modelDescription({ model: { model } }) {
      const {
        inputs,
        outputs,
        metadata,
        predictedFeatureName = "",
        predictedProbabilitiesName = "",
      } = model.description;
      const userDefined = Object.entries(metadata.userDefined).map(([key, value]) => ({ key, value }));
      return {
        inputs: inputs.map(describeFeature),
        outputs: outputs.map(describeFeature),
        metadata: { description: "", version: "", author: "", license: "", ...metadata, userDefined },
        predictedFeatureName,
        predictedProbabilitiesName,
      };
    },
    predict: asJob(({ model: { model, isReleased }, inputs, outputs, state }) => {
      assert(!isReleased && !state?.isReleased);
      const given = Object.fromEntries(inputs.map(({ name, value }) => [name, fromInput(value)]));
      const results = model.predict(given, state?.state);
      return outputs.map((name) =>
        toOutput(
          model.description.outputs.find((each) => each.name === name),
          results[name],
        ),
      );
    }),
    newState: asJob(({ model: { model } }) => ({ state: model.makeState() })),
    readState: asJob(({ state: { state }, name }) => toArray(state.read(name), state.read(name).dtype)),
    writeState: asJob(({ state: { state }, name, value }) => state.write(name, fromArray(value))),
  };
}
