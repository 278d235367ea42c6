// MPSGraph's operations as Apple documents them, in plain loops. Each works out its own shape, and checks the node's.
import assert from "node:assert/strict";
import { decodeHalf, encodeHalf } from "#kernel/device/half.js";

const sizeOf = (shape) => shape.reduce((product, length) => product * length, 1);
const stridesOf = (shape) => shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
const fourAxes = (list, filler) => [...Array(4 - list.length).fill(filler), ...list];

/** `element` takes four coordinates, whatever the shape. */
function build(shape, element) {
  const [[as, bs, cs, ds], data] = [fourAxes(shape, 1), new Float32Array(sizeOf(shape))];
  for (let a = 0, at = 0; a < as; a++)
    for (let b = 0; b < bs; b++)
      for (let c = 0; c < cs; c++) for (let d = 0; d < ds; d++) data[at++] = element(a, b, c, d);
  return { shape, data };
}

function reader({ shape, data }, strides = stridesOf(shape).map((stride, axis) => (shape[axis] === 1 ? 0 : stride))) {
  const [p, q, r, s] = fourAxes(strides, 0);
  return (a, b, c, d) => data[a * p + b * q + c * r + d * s];
}

const map =
  (f) =>
  (_, ...operands) => {
    const rank = Math.max(...operands.map(({ shape }) => shape.length));
    const lengths = [0, 1, 2, 3].map((axis) => Math.max(...operands.map(({ shape }) => fourAxes(shape, 1)[axis])));
    const [x, y = x, z = x] = operands.map((operand) => reader(operand));
    return build(lengths.slice(4 - rank), (a, b, c, d) => f(x(a, b, c, d), y(a, b, c, d), z(a, b, c, d)));
  };

function reduce({ shape, data }, f) {
  const length = shape.at(-1);
  const row = (_, at) => f(data.subarray(at * length, (at + 1) * length));
  return { shape: shape.with(-1, 1), data: Float32Array.from({ length: data.length / length }, row) };
}

const total = (numbers) => numbers.reduce((sum, x) => sum + x, 0);
// It passes over a NaN, as a GPU's maximum does.
const greatest = (numbers) => numbers.reduce((most, x) => (x > most ? x : most), -Infinity);

const pool =
  (f) =>
  ({ kernel, stride }, x) => {
    const at = reader(x);
    const counts = [0, 1].map((axis) => Math.floor((x.shape[2 + axis] - kernel[axis]) / stride[axis]) + 1);
    const window = new Float32Array(sizeOf(kernel));
    return build([...x.shape.slice(0, 2), ...counts], (n, c, y, z) =>
      f(window.map((_, k) => at(n, c, y * stride[0] + Math.floor(k / kernel[1]), z * stride[1] + (k % kernel[1])))),
    );
  };

function convolve({ stride, dilation, groups, padding: [top, bottom, left, right] }, x, w) {
  const [[images, , height, width], [filters, channels, rows, columns]] = [x.shape, w.shape];
  const count = (length, size, axis) => Math.floor((length - dilation[axis] * (size - 1) - 1) / stride[axis]) + 1;
  const [pixel, weight] = [reader(x), reader(w)];
  const shape = [images, filters, count(height + top + bottom, rows, 0), count(width + left + right, columns, 1)];
  return build(shape, (n, f, outY, outX) => {
    let sum = 0;
    for (let c = 0, first = Math.floor(f / (filters / groups)) * channels; c < channels; c++)
      for (let i = 0; i < rows; i++)
        for (let j = 0; j < columns; j++) {
          const [y, z] = [outY * stride[0] + i * dilation[0] - top, outX * stride[1] + j * dilation[1] - left];
          if (y >= 0 && y < height && z >= 0 && z < width) sum += pixel(n, first + c, y, z) * weight(f, c, i, j);
        }
    return sum;
  });
}

const OPS = {
  scalar: ({ value }) => ({ shape: [], data: Float32Array.of(Number(value)) }),
  cast: (_, x) => x,
  reshape: ({ shape }, { data }) => (assert.equal(sizeOf(shape), data.length), { shape, data }),
  broadcast({ shape }, x) {
    assert.deepEqual(shape.slice(-2), x.shape.slice(-2), "a matrix with a stride of 0");
    return build(shape, reader(x));
  },
  transpose({ axes }, x) {
    const pick = (list) => axes.map((axis) => list[axis]);
    return build(pick(x.shape), reader(x, pick(stridesOf(x.shape))));
  },
  add: map((x, y) => x + y),
  sub: map((x, y) => x - y),
  mul: map((x, y) => x * y),
  div: map((x, y) => x / y),
  equal: map((x, y) => x === y),
  sqrt: map(Math.sqrt),
  isNaN: map(Number.isNaN),
  select: map((test, x, y) => (test ? x : y)),
  mean: (_, x) => reduce(x, (row) => total(row) / row.length),
  max: (_, x) => reduce(x, greatest),
  softmax(_, x) {
    const weights = map((score, most) => Math.exp(score - most))(_, x, reduce(x, greatest));
    return OPS.div(_, weights, reduce(weights, total));
  },
  matmul(_, x, y) {
    assert.deepEqual(x.shape.toSpliced(-2, 1), y.shape.slice(0, -1));
    const [left, right, depth] = [reader(x), reader(y), x.shape.at(-1)];
    return build(x.shape.with(-1, y.shape.at(-1)), (a, b, row, column) => {
      let sum = 0;
      for (let k = 0; k < depth; k++) sum += left(a, b, row, k) * right(a, b, k, column);
      return sum;
    });
  },
  convolve,
  maxPool: pool(greatest),
};

export const graphOperations = ["input", ...Object.keys(OPS)];

function read({ buffer, shape, dtype }) {
  assert.match(dtype, /float/);
  if (dtype === "float32") return { shape, data: buffer.memory.read(Float32Array, { byteLength: 4 * sizeOf(shape) }) };
  const bits = buffer.memory.read(Uint16Array, { byteLength: 2 * sizeOf(shape) });
  return { shape, data: Float32Array.from(bits, (each) => decodeHalf(each, dtype)) };
}

export function runGraph({ graph: { nodes }, operands }) {
  const [values, inputs] = [[], operands.slice(0, -1)];
  for (const node of nodes) {
    const dtypes = node.operands.slice(Number(node.op === "select")).map((id) => nodes[id].dtype);
    assert(new Set(dtypes).size <= 1 && node.shape.length <= 4, `MPSGraph would refuse ${JSON.stringify(node)}`);
    values.push(
      node.op === "input" ? read(inputs.shift()) : OPS[node.op](node, ...node.operands.map((id) => values[id])),
    );
    assert.deepEqual(values.at(-1).shape, node.shape);
  }
  const [{ data }, { buffer, dtype }] = [values.at(-1), operands.at(-1)];
  buffer.memory.write(dtype === "float32" ? data : Uint16Array.from(data, (x) => encodeHalf(x, dtype)));
}
