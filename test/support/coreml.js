// Writes small Core ML models, with no Python.
import assert from "node:assert";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { coreml } from "metalbook";
import protobuf from "protobufjs/light.js";
import { fieldsOf } from "#kernel/coreml/format/message.js";
import { SCHEMA } from "#kernel/coreml/format/schema.js";

/** Gives a suite a function that writes `{ relative path: content }` into a new folder, and gives its path. */
export function useModelFolders() {
  let [root, count] = [undefined, 0];
  before(() => (root = mkdtempSync(join(tmpdir(), "metalbook-coreml-"))));
  after(() => rmSync(root, { recursive: true, force: true }));
  return (files, name = "model.mlmodelc") => {
    const folder = join(root, String(count++), name);
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
    }
    return folder;
  };
}

const root = new protobuf.Root();
for (const name of Object.keys(SCHEMA)) {
  const type = new protobuf.Type(name);
  for (const field of fieldsOf(name))
    type.add(new protobuf.Field(field.name, field.id, field.type, field.repeated ? "repeated" : undefined));
  root.add(type);
}

export const encodeModel = (model, type = "Model") => root.lookupType(type).encode(model).finish();

export const floatBytes = (numbers) => Buffer.from(Float32Array.from(numbers).buffer);
export const arrayFeature = (name, ...shape) => ({ name, type: { multiArrayType: { shape, dataType: 65568 } } });

/** A weight file of float32 arrays, and the offset of each. */
export function weightFile(...arrays) {
  const header = Buffer.alloc(64);
  header.writeUInt32LE(arrays.length, 0);
  header.writeUInt32LE(2, 4);
  const [parts, offsets] = [[header], []];
  let offset = 64;
  for (const array of arrays) {
    const record = Buffer.alloc(64 + Math.ceil(array.length / 16) * 64);
    record.writeUInt32LE(0xdeadbeef, 0);
    record.writeUInt32LE(2, 4);
    record.writeBigUInt64LE(BigInt(4 * array.length), 8);
    record.writeBigUInt64LE(BigInt(offset + 64), 16);
    floatBytes(array).copy(record, 64);
    parts.push(record);
    offsets.push(offset);
    offset += record.length;
  }
  return { bytes: Buffer.concat(parts), offsets };
}

export const blob = (shape, offset, path = "@model_path/weights/weight.bin") =>
  `tensor<fp32, [${shape}]>(BLOBFILE(path = string("${path}"), offset = uint64(${offset})))`;
export const ints = (...numbers) => `tensor<int32, [${numbers.length}]>([${numbers}])`;

export const milText = (inputs, body, outputs) =>
  `program(1.3)\n[buildInfo = dict<string, string>({{"a", "b"}})]\n{\n func main<ios18>(${inputs}) {\n${body}\n } -> (${outputs});\n}`;

/** The files of a package that adds a weight to its input of 20 floats. */
export function adderPackage({ fileName = "@model_path/weights/weight.bin", offset = 64, types = ["add"] } = {}) {
  const type = { tensorType: { dataType: 11, rank: 1, dimensions: [{ constant: { size: 20 } }] } };
  const argument = (key, binding) => ({ key, value: { arguments: [binding] } });
  const inputs = [
    argument("x", { name: "x" }),
    argument("y", { value: { type, blobFileValue: { fileName, offset } } }),
  ];
  const block = {
    outputs: ["y"],
    operations: types.map((op) => ({ type: op, inputs, outputs: [{ name: "y", type }] })),
  };
  const main = {
    inputs: [{ name: "x", type }],
    opset: "CoreML8",
    block_specializations: [{ key: "CoreML8", value: block }],
  };
  const metadata = { author: "<b>Someone</b>", userDefined: [{ key: "note", value: "<img src=x>" }] };
  return {
    "Manifest.json": JSON.stringify({
      rootModelIdentifier: "A",
      itemInfoEntries: { A: { path: "com.apple.CoreML/model.mlmodel" } },
    }),
    "Data/com.apple.CoreML/model.mlmodel": encodeModel({
      description: { input: [arrayFeature("x", 20)], output: [arrayFeature("y", 20)], metadata },
      mlProgram: { functions: [{ key: "main", value: main }] },
    }),
    "Data/com.apple.CoreML/weights/weight.bin": weightFile(Array.from({ length: 20 }, (_, i) => i)).bytes,
  };
}

export const DECODER = { vocabulary: 11, width: 8, context: 12 };

/** A language model of one attention head, which caches its embeddings as both keys and values. */
export function decoderFiles(table) {
  const { vocabulary, width, context } = DECODER;
  const { bytes, offsets } = weightFile(table);
  const lengthOf = (name, axis) => `
    tensor<int32, [${axis + 1}]> ${name}_shape = shape(x = ${name});
    int32 ${name}_length = gather(x = ${name}_shape, indices = int32(${axis}));`;
  const row = (last) => `concat(values = (int32(0), int32(0), ${last}), axis = int32(0))`;
  const cache = `tensor<fp32, [1, 1, ${context}, ${width}]>`;
  const rows = `tensor<fp32, [1, 1, ?, ${width}]>`;
  const body = `${lengthOf("inputIds", 1)}${lengthOf("causalMask", 3)}
    int32 start = sub(x = causalMask_length, y = inputIds_length);
    tensor<int32, [4]> from = ${row("start, int32(0)")};
    tensor<int32, [4]> to = concat(values = (int32(1), int32(1), causalMask_length, int32(${width})), axis = int32(0));
    tensor<fp32, [${vocabulary}, ${width}]> table = const()[val = ${blob([vocabulary, width], offsets[0])}];
    tensor<fp32, [1, ?, ${width}]> embedded = gather(x = table, indices = inputIds);
    ${rows} query = expand_dims(x = embedded, axes = ${ints(0)});
    ${cache} old = read_state(input = cache);
    ${cache} updated = slice_update(x = old, update = query, begin = from, end = to);
    write_state(data = updated, input = cache);
    ${rows} keys = slice_by_index(x = updated, begin = ${ints(0, 0, 0, 0)}, end = to);
    ${rows} mixed = scaled_dot_product_attention(query = query, key = keys, value = keys, attn_mask = causalMask);
    tensor<fp32, [1, 1, ?, ${vocabulary}]> logits = linear(x = mixed, weight = table);`;
  const inputs = `tensor<int32, [1, ?]> inputIds, tensor<fp32, [1, 1, ?, ?]> causalMask, state<${cache}> cache`;
  return { "model.mil": milText(inputs, body, "logits"), "weights/weight.bin": bytes };
}

/** What that model should give after these tokens, by plain arithmetic. */
export function decoderLogits(table, tokens) {
  const { vocabulary, width } = DECODER;
  const rowOf = (token) => Array.from(table.slice(token * width, (token + 1) * width));
  const dot = (a, b) => a.reduce((sum, x, i) => sum + x * b[i], 0);
  const rows = tokens.map(rowOf);
  const weights = rows.map((row) => Math.exp(dot(row, rows.at(-1)) / Math.sqrt(width)));
  const total = weights.reduce((sum, weight) => sum + weight);
  const mixed = rows[0].map(
    (_, i) =>
      dot(
        weights,
        rows.map((row) => row[i]),
      ) / total,
  );
  return Array.from({ length: vocabulary }, (_, token) => dot(mixed, rowOf(token)));
}

export const rejection = (promise) =>
  promise.then(
    () => assert.fail("it did not throw"),
    (error) => error.message,
  );

/** These models leave out what Apple's Core ML insists on. */
export const OURS = { runtime: "metalbook" };

/** Gives a suite functions that load an ML program from its text, and any other model from its message. */
export function useModels() {
  const write = useModelFolders();
  return {
    write,
    program: (...parts) => coreml.load(write({ "model.mil": milText(...parts) })),
    message: (model) => coreml.load(join(write({ "m.mlmodel": encodeModel(model) }, "folder"), "m.mlmodel"), OURS),
  };
}

export const imageFeature = (name, height, width, rest) => ({
  name,
  type: { imageType: { height, width, colorSpace: 20, ...rest } },
});

/** A stage that suppresses among "boxes" and "scores", and pads what stays to `count` rows. */
export function suppressionStage(count) {
  return {
    description: {
      input: [arrayFeature("boxes"), arrayFeature("scores")],
      output: [arrayFeature("where", count, 4), arrayFeature("what", count, 2)],
    },
    nonMaximumSuppression: {
      stringClassLabels: { vector: ["cat", "dog"] },
      iouThreshold: 0.5,
      confidenceThreshold: 0.3,
      coordinatesInputFeatureName: "boxes",
      confidenceInputFeatureName: "scores",
      coordinatesOutputFeatureName: "where",
      confidenceOutputFeatureName: "what",
    },
  };
}

/** A detector of 8 × 16 pictures that always finds these centres and sizes, each with two scores. */
export function detectorModel(boxes, scores) {
  const table = (name, rows) => ({
    output: [name],
    loadConstantND: { shape: [rows.length, rows[0].length], data: { floatValue: floatBytes(rows.flat()) } },
  });
  const [input, last] = [[imageFeature("image", 8, 16)], suppressionStage(3)];
  const first = {
    description: { input, output: last.description.input },
    neuralNetwork: { arrayInputShapeMapping: 1, layers: [table("boxes", boxes), table("scores", scores)] },
  };
  return { description: { input, output: last.description.output }, pipeline: { models: [first, last] } };
}
