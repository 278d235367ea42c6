import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { copyOf, request } from "#kernel/graph/evaluate.js";
import { planned } from "#kernel/graph/graph.js";
import { forceStyle } from "#kernel/graph/shaders/style.js";
import { attendAfter, attendNext } from "#kernel/ops/attention/cached.js";
import { projectFew, suitsFewRows } from "#kernel/ops/matmul/few-rows.js";
import { Packed, Quantized } from "#kernel/ops/matmul/quantized.js";
import { Tensor } from "#kernel/tensor/tensor.js";
import { onEveryDevice } from "../support/devices.js";
import { roundTo } from "../support/products.js";
import { expectClose, noise, sizeOf, withEachDispatchTwice } from "../support/tensors.js";

const TOLERANCES = { float32: 2e-5, float16: 3e-3, bfloat16: 2e-2 };
const valueOf = (each) => Tensor.valueFor("test", each);
const numbersOf = (build) => Tensor.build(build).astype("float32").data();

function sum(length, term) {
  let total = 0;
  for (let at = 0; at < length; at++) total += term(at);
  return total;
}

/** Gives tables of noise that `dtype` holds exactly, each as numbers and on the device. */
function tablesOf(usual) {
  let seed = 1;
  return (shape, { scale = 1, dtype = usual } = {}) => {
    const numbers = noise(sizeOf(shape), 7919 * seed++).map((each) => roundTo(dtype, each * scale));
    const held = tensor(numbers, { shape }).astype(dtype).evaluate();
    return { numbers, held, value: valueOf(held) };
  };
}

/** Blocks of 32 levels. Unsigned ones have offsets. */
function quantized(table, shape, bits, isSigned) {
  const blocks = [shape[0], shape[1] / 32];
  const levels = Array.from(table(shape).numbers, (each) => Math.floor((each + 1) * 0.499 * 2 ** bits));
  const scales = table(blocks, { scale: 2 ** (2 - bits) / Math.sqrt(shape[1]), dtype: "bfloat16" });
  const offsets = isSigned ? undefined : table(blocks, { scale: 2 ** bits, dtype: "float32" });
  const signed = levels.map((level) => (isSigned && level >= 2 ** (bits - 1) ? level - 2 ** bits : level));
  const numbers = signed.map((level, at) => (level - (offsets?.numbers[at >> 5] ?? 0)) * scales.numbers[at >> 5]);
  const dtype = isSigned ? "int8" : "uint8";
  const pairs = Uint8Array.from({ length: levels.length / 2 }, (_, at) => levels[2 * at] + 16 * levels[2 * at + 1]);
  const held = bits === 8 ? tensor(signed, { shape, dtype }) : tensor(pairs);
  const kept = bits === 8 ? valueOf(held) : new Packed(valueOf(held), bits, dtype, shape);
  return { numbers, held: [held, scales, offsets], value: new Quantized(kept, scales.value, offsets?.value) };
}

function expectProjection({ dtype, rows, depth, outputs, norm, bias, isGated, residual, bits, isSigned, isFused }) {
  const table = tablesOf(dtype);
  const round = (number) => roundTo(dtype, number);
  const x = table([rows, depth]);
  const [gamma, beta] = [norm && table([depth]), norm === "layer" ? table([depth]) : undefined];
  const carried = residual && table([rows, outputs[0]]);
  const layers = outputs.map((count) => ({
    weight: bits
      ? quantized(table, [count, depth], bits, isSigned)
      : table([count, depth], { scale: 2 / Math.sqrt(depth) }),
    bias: bias && table([count]),
  }));

  const inputs = Array.from({ length: rows }, (_, row) => {
    const own = Array.from(x.numbers.subarray(row * depth, (row + 1) * depth), (each) => (isFused ? -each : each));
    if (!norm) return own;
    const mean = beta ? sum(depth, (at) => own[at]) / depth : 0;
    const scale = (sum(depth, (at) => (own[at] - mean) ** 2) / depth + 0.01) ** -0.5;
    return own.map((each, at) => round((each - mean) * scale * gamma.numbers[at] + (beta?.numbers[at] ?? 0)));
  });
  let expected = layers.map(({ weight, bias: own }, layer) =>
    inputs.flatMap((input) =>
      Array.from({ length: outputs[layer] }, (_, output) =>
        round(sum(depth, (at) => input[at] * weight.numbers[output * depth + at]) + (own?.numbers[output] ?? 0)),
      ),
    ),
  );
  if (isGated) expected = [expected[0].map((gate, at) => round(gate / (1 + Math.exp(-gate))) * expected[1][at])];
  if (residual) expected = [expected[0].map((each, at) => each + carried.numbers[at])];

  const input = isFused ? x.held.neg() : x.held;
  const projection = {
    x: valueOf(input),
    norm: norm && { weight: gamma.value, bias: beta?.value, eps: 0.01 },
    layers: layers.map(({ weight, bias: own }) => ({ weight: weight.value, bias: own?.value })),
    isGated,
    residual: carried?.value,
  };
  expect(suitsFewRows(projection)).to.equal(true);
  expected.forEach((numbers, at) => {
    expectClose(
      numbersOf(() => projectFew(projection)[at]),
      numbers,
      TOLERANCES[dtype],
    );
  });
}

/** The rows that have not been written hold NaN. */
function cacheOf(table, dtype, shape, lengths) {
  const [batch, keyHeads, capacity, size] = shape;
  const numbers = new Float32Array(sizeOf(shape)).fill(NaN);
  for (let head = 0; head < batch * keyHeads; head++) {
    numbers.set(table([lengths[Math.floor(head / keyHeads)], size]).numbers, head * capacity * size);
  }
  const given = tensor(numbers, { shape }).astype(dtype);
  const held = Tensor.build(() => copyOf(valueOf(given)));
  return { numbers, size, held, value: valueOf(held) };
}

/** For the `count` rows of the cache that end with `last`. */
function attendInJs(query, keys, values, last, count) {
  const element = ({ numbers, size }, age, at) => numbers[(last - age) * size + at];
  const score = (age) => sum(keys.size, (at) => query[at] * element(keys, age, at)) / Math.sqrt(keys.size);
  const weights = Array.from({ length: count }, (_, age) => Math.exp(score(age)));
  const total = sum(count, (age) => weights[age]);
  return Array.from(
    { length: values.size },
    (_, at) => sum(count, (age) => weights[age] * element(values, age, at)) / total,
  );
}

function expectPrompt({ dtype, batch, start, count, heads, keyHeads, depth, width = depth, window }) {
  const table = tablesOf(dtype);
  const capacity = start + count + 5;
  const q = table([batch, heads, count, depth], { scale: 4 });
  const [[k, keys], [v, values]] = [depth, width].map((size) => {
    const fresh = table([batch, keyHeads, count, size]);
    const cache = cacheOf(table, dtype, [batch, keyHeads, capacity, size], Array(batch).fill(start));
    for (let head = 0; head < batch * keyHeads; head++) {
      const rows = fresh.numbers.subarray(head * count * size, (head + 1) * count * size);
      cache.numbers.set(rows, (head * capacity + start) * size);
    }
    return [fresh, cache];
  });
  const cache = { keys: keys.value, values: values.value };
  const result = numbersOf(() =>
    attendAfter([q.value, k.value, v.value], cache, start, { scale: depth ** -0.5, window }),
  );
  const expected = Array.from({ length: batch * heads * count }, (_, row) => {
    const position = start + (row % count);
    const last = Math.floor(row / count / (heads / keyHeads)) * capacity + position;
    return attendInJs(q.numbers.subarray(row * depth), keys, values, last, Math.min(position + 1, window ?? Infinity));
  });
  expectClose(result, expected.flat(), TOLERANCES[dtype] / 2);
}

/** Gives the result's numbers. */
function expectStep({ dtype, lengths, heads, keyHeads, depth, width = depth, capacity, window = Infinity, pairs }) {
  const table = tablesOf(dtype);
  const batch = lengths.length;
  const q = table([batch, heads, 1, depth], { scale: 4 });
  const [k, v] = [depth, width].map((size) => table([batch, keyHeads, 1, size]));
  const frequencies = Array.from({ length: pairs ?? 0 }, (_, at) => Math.fround(1000 ** (-at / pairs)));
  const turn = ({ numbers }, head, length) =>
    Array.from(numbers.subarray(head * depth, (head + 1) * depth)).map((each, at, row) => {
      if (!(at < 2 * pairs)) return each;
      const [angle, other] = [
        Math.fround(length * frequencies[at % pairs]),
        at < pairs ? -row[at + pairs] : row[at - pairs],
      ];
      return roundTo(dtype, 1.25 * (each * Math.cos(angle) + other * Math.sin(angle)));
    });
  const [keys, values] = [depth, width].map((size) =>
    cacheOf(table, dtype, [batch, keyHeads, capacity, size], lengths),
  );

  const positions = tensor(lengths, { shape: [batch, 1], dtype: "int32" });
  const rope = ({ held }) => valueOf(pairs ? nn.rope(held, { positions, frequencies, scale: 1.25 }) : held);
  const [cache, scoring] = [
    { keys: keys.value, values: values.value },
    { scale: depth ** -0.5, window: window === Infinity ? undefined : window },
  ];
  const step = () => request(attendNext([rope(q), rope(k), v.value], cache, valueOf(positions), scoring));
  const result = withEachDispatchTwice(q.held.device, () => numbersOf(() => planned(step)));

  for (let head = 0; head < batch * keyHeads; head++) {
    const length = lengths[Math.floor(head / keyHeads)];
    keys.numbers.set(turn(k, head, length), (head * capacity + length) * depth);
    values.numbers.set(v.numbers.subarray(head * width, (head + 1) * width), (head * capacity + length) * width);
  }
  const expected = Array.from({ length: batch * heads }, (_, head) => {
    const length = lengths[Math.floor(head / heads)];
    const last = Math.floor(head / (heads / keyHeads)) * capacity + length;
    return attendInJs(turn(q, head, length), keys, values, last, Math.min(length + 1, window));
  });
  expectClose(result, expected.flat(), TOLERANCES[dtype] / 2);
  for (const { held, numbers } of [keys, values])
    expectClose(held.astype("float32").data(), numbers, TOLERANCES[dtype] / 2);
  return result;
}

// A CPU runs only the first few of each list, since every case is a shader to compile.
const PROJECTIONS = [
  { dtype: "bfloat16", rows: 1, depth: 576, outputs: [21, 8, 13], norm: "rms", bias: true },
  { dtype: "float32", rows: 2, depth: 2080, outputs: [11, 11], isGated: true, bits: 4, isSigned: true },
  { dtype: "float32", rows: 3, depth: 264, outputs: [19], norm: "layer", bias: true, residual: true, isFused: true },
  { dtype: "float16", rows: 1, depth: 14336, outputs: [9], residual: true },
  { dtype: "bfloat16", rows: 1, depth: 28672, outputs: [5], bits: 8, isSigned: true },
  { dtype: "float16", rows: 1, depth: 96, outputs: [17], bits: 4 },
  { dtype: "float16", rows: 2, depth: 8, outputs: [1, 1], norm: "rms", bias: true, isGated: true },
  { dtype: "float16", rows: 5, depth: 352, outputs: [40], bits: 8, bias: true },
];
const ON_TENSOR_CORES = [
  { dtype: "bfloat16", rows: 32, depth: 576, outputs: [37, 16, 3], norm: "rms", bias: true },
  { dtype: "float16", rows: 17, depth: 2048, outputs: [20, 20], norm: "layer", bias: true, isGated: true },
  { dtype: "bfloat16", rows: 64, depth: 1536, outputs: [19], residual: true, isFused: true },
  { dtype: "bfloat16", rows: 9, depth: 32, outputs: [4100, 4100], isGated: true, bits: 4, isSigned: true },
];
const STEPS = [
  { dtype: "bfloat16", lengths: [0, 300], heads: 4, keyHeads: 2, depth: 64, capacity: 301, pairs: 32 },
  {
    dtype: "float32",
    lengths: [700, 3],
    heads: 2,
    keyHeads: 1,
    depth: 250,
    width: 7,
    capacity: 800,
    window: 300,
    pairs: 20,
  },
  { dtype: "float16", lengths: [5, 270, 63, 64], heads: 96, keyHeads: 12, depth: 20, capacity: 280, pairs: 10 },
  { dtype: "bfloat16", lengths: [511, 512], heads: 3, keyHeads: 3, depth: 128, capacity: 2048 },
];
const PROMPTS = [
  { dtype: "bfloat16", batch: 2, start: 0, count: 67, heads: 4, keyHeads: 2, depth: 64 },
  { dtype: "float16", batch: 1, start: 150, count: 70, heads: 2, keyHeads: 1, depth: 40, width: 72, window: 140 },
  { dtype: "bfloat16", batch: 1, start: 77, count: 1, heads: 1, keyHeads: 1, depth: 256, window: 3 },
];

onEveryDevice((device) => {
  describe("the GPU's kernels for decoding", () => {
    before(() => forceStyle("cooperative"));
    after(() => forceStyle(undefined));
    const each = (cases, onCpu, check) =>
      cases.forEach((own, at) => {
        it(JSON.stringify(own).replaceAll('"', ""), function () {
          if (device().backend === "cpu" && at >= onCpu) this.skip();
          check(own);
        });
      });

    describe("project", () => each(PROJECTIONS, 2, expectProjection));

    describe("on tensor cores", () => {
      before(function () {
        if (!device().driver.hasTensorCores) this.skip();
      });
      describe("project", () => each(ON_TENSOR_CORES, 0, expectProjection));
      describe("attend for a prompt", () => each(PROMPTS, 0, expectPrompt));
    });

    describe("attend", () => each(STEPS, 1, expectStep));

    describe("attend with the same bits in a larger cache", () =>
      each(STEPS.slice(0, 1), 0, (own) =>
        expect(expectStep({ ...own, capacity: 2500 })).to.deep.equal(expectStep(own)),
      ));
  });
});
