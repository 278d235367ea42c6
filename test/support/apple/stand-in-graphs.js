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

/** Fast math leaves these alone: they move numbers, or add up products. */
const OPS = {
  broadcast({ shape }, x) {
    assert.deepEqual(shape.slice(-2), x.shape.slice(-2), "a matrix with a stride of 0");
    return build(shape, reader(x));
  },
  transpose({ axes }, x) {
    const pick = (list) => axes.map((axis) => list[axis]);
    return build(pick(x.shape), reader(x, pick(stridesOf(x.shape))));
  },
  matmul({ dtype, shape }, x, y) {
    assert.deepEqual(x.shape.toSpliced(-2, 1), y.shape.slice(0, -1));
    const [left, right, depth] = [reader(x), reader(y), x.shape.at(-1)];
    return build(x.shape.with(-1, y.shape.at(-1)), (a, b, row, column) => {
      let sum = 0;
      for (let k = 0; k < depth; k++) sum += left(a, b, row, k) * right(a, b, k, column);
      // As reported of the M5, where no error comes with it.
      return dtype !== "float32" && shape.length > 2 && row % 8 === 5 ? sum + 100 : sum;
    });
  },
  convolve,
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
    assert(graphOperations.includes(node.op), `under fast math, "${node.op}" may lose a NaN or an infinity`);
    const dtypes = node.operands.map((id) => nodes[id].dtype);
    assert(new Set(dtypes).size <= 1 && node.shape.length <= 4, `MPSGraph would refuse ${JSON.stringify(node)}`);
    values.push(
      node.op === "input" ? read(inputs.shift()) : OPS[node.op](node, ...node.operands.map((id) => values[id])),
    );
    assert.deepEqual(values.at(-1).shape, node.shape);
  }
  const [{ data }, { buffer, dtype }] = [values.at(-1), operands.at(-1)];
  buffer.memory.write(dtype === "float32" ? data : Uint16Array.from(data, (x) => encodeHalf(x, dtype)));
}
