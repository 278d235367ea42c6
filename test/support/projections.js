// Projections of seeded odd shapes, beside the same in plain JavaScript.
import { expect } from "chai";
import { tensor } from "metalbook";
import { projectFew } from "#kernel/ops/matmul/few-rows.js";
import { Packed, Quantized } from "#kernel/ops/matmul/quantized.js";
import { Tensor } from "#kernel/tensor/tensor.js";
import { scoped } from "#kernel/graph/value.js";
import { roundTo } from "./products.js";
import { generator } from "./tensors.js";

const EPSILON = { float32: 2 ** -23, float16: 2 ** -10, bfloat16: 2 ** -7 };
/** A value lasts only as long as its tensor. */
const held = [];
const valueOf = (numbers, shape, dtype) =>
  Tensor.valueFor("test", held[held.push(tensor(numbers, { shape, dtype })) - 1]);
const listOf = (length, make) => Array.from({ length }, (_, at) => make(at));
const sumOf = (numbers) => numbers.reduce((sum, each) => sum + each, 0);

/** Its weights are floats of `dtype`, or levels of `bits` with an `offset` or without. */
function randomLayer(next, { dtype, bits, offset, rounds }, outputs, depth) {
  if (!bits) {
    const numbers = listOf(outputs * depth, () => roundTo(dtype, Math.round(next() * 512 - 256) / 1024));
    return { numbers, weight: valueOf(numbers, [outputs, depth], dtype) };
  }
  const [blocks, type] = [rounds || depth % 64 === 0 ? depth / 32 : 1, offset ? "uint8" : "int8"];
  const levels = listOf(outputs * depth, () => Math.floor(next() * 2 ** bits) - (offset ? 0 : 2 ** (bits - 1)));
  const scales = listOf(outputs * blocks, () =>
    roundTo("float16", (next() < 0.5 ? -1 : 1) * (0.1 + next()) * 2 ** -bits),
  );
  const offsets = scales.map(() => (offset ? Math.floor(next() * 2 ** bits) : 0));
  const pairs = listOf(levels.length / 2, (at) => (levels[2 * at] & 15) | ((levels[2 * at + 1] & 15) << 4));
  const shape = [outputs, depth];
  const stored =
    bits === 8 ? valueOf(levels, shape, type) : new Packed(valueOf(pairs, [pairs.length], "uint8"), 4, type, shape);
  const tables = [
    valueOf(scales, [outputs, blocks], "float16"),
    offset ? valueOf(offsets, [outputs, blocks], type) : undefined,
  ];
  const blockOf = (at) => Math.floor(at / (depth / blocks));
  return {
    numbers: levels.map((level, at) => (level - offsets[blockOf(at)]) * scales[blockOf(at)]),
    weight: new Quantized(stored, ...tables, rounds),
  };
}

function normalized(row, { gamma, beta }, dtype) {
  const mean = beta ? sumOf(row) / row.length : 0;
  const scale = (sumOf(row.map((x) => (x - mean) ** 2)) / row.length + 0.01) ** -0.5;
  return row.map((x, k) => roundTo(dtype, (x - mean) * scale * gamma[k] + (beta?.[k] ?? 0)));
}

/** Each 32 as the nearest of 255 even steps. */
function inBytes(row) {
  const steps = listOf(row.length / 32, (at) => Math.max(...row.slice(32 * at, 32 * at + 32).map(Math.abs)) / 127);
  return row.map((x, k) => (x === 0 ? 0 : Math.round(x / steps[k >> 5]) * steps[k >> 5]));
}

/** `kind` is "plain", "three" layers after a layer norm, "gated" after an RMS norm, or "residual". */
export function checkProjection(format, kind, rows, depth, outputs) {
  const { dtype, rounds } = format;
  const next = generator(7919 * rows + 31 * depth + outputs);
  const random = (length) => listOf(length, () => roundTo(dtype, (next() < 0.5 ? -1 : 1) * (next() + 2 ** -10)));
  const counts = {
    plain: [outputs],
    three: [outputs, 3, outputs + 17],
    gated: [outputs, outputs],
    residual: [outputs],
  }[kind];
  const layers = counts.map((count) => ({
    ...randomLayer(next, format, count, depth),
    bias: kind === "plain" ? undefined : random(count),
  }));
  const x = listOf(rows, () => random(depth));
  // A block of zeros has no scale.
  if (kind === "plain") x[0].fill(0, 0, 32);
  const norm = { three: { gamma: random(depth), beta: random(depth) }, gated: { gamma: random(depth) } }[kind];
  const residual = kind === "residual" ? random(rows * outputs) : undefined;

  const inputs = x
    .map((row) => (norm ? normalized(row, norm, dtype) : row))
    .map((row) => (rounds ? inBytes(row) : row));
  let expected = layers.map(({ numbers, bias }, at) =>
    inputs.flatMap((row) =>
      listOf(counts[at], (o) => row.reduce((sum, each, k) => sum + each * numbers[o * depth + k], bias?.[o] ?? 0)),
    ),
  );
  if (kind === "gated") expected = [expected[0].map((gate, at) => (gate / (1 + Math.exp(-gate))) * expected[1][at])];
  if (residual) expected = [expected[0].map((each, at) => each + residual[at])];

  const vector = (numbers) => numbers && valueOf(numbers, [numbers.length], dtype);
  const projection = {
    x: valueOf(x.flat(), [rows, depth], dtype),
    norm: norm && { weight: vector(norm.gamma), bias: vector(norm.beta), eps: 0.01 },
    layers: layers.map(({ weight, bias }) => ({ weight, bias: vector(bias) })),
    isGated: kind === "gated",
    residual: residual && valueOf(residual, [rows, outputs], dtype),
  };
  const results = scoped(() => projectFew(projection).map((value) => Tensor.build(() => value)));
  held.length = 0;
  expect(results.length).to.equal(expected.length);
  results.forEach((result, layer) => {
    // An input that lies between two steps may go to either.
    const tolerance =
      (3 * EPSILON[dtype] + (rounds ? 1e-3 : 1e-5)) *
      expected[layer].reduce((most, each) => Math.max(most, Math.abs(each)), 1);
    const actual = result.data();
    const wrong = expected[layer].findIndex((each, at) => !(Math.abs(actual[at] - each) <= tolerance));
    const name = `${JSON.stringify(format)}, ${kind}, ${rows} × ${depth} to ${outputs}, layer ${layer}`;
    if (wrong >= 0) expect.fail(`${name}: element ${wrong} is ${actual[wrong]}, not ${expected[layer][wrong]}`);
  });
}

/** Shapes that end within a vector, a strip, a panel and a task, and depths of several chunks. */
export function checkProjections(format, rowCounts) {
  const depths = format.bits ? [32, 160, 576, 2208] : [5, 77, 192, 833];
  rowCounts.forEach((rows, turn) =>
    ["plain", "three", "gated", "residual"].forEach((kind, at) => {
      const depth = depths[(at + turn) % (rows > 100 ? 2 : 4)];
      checkProjection(format, kind, rows, depth, [1, 23, 50, 101][(3 * at + turn + 1) % 4]);
    }),
  );
}
