// What users pass to tensors, and try on them, out of habit or by mistake.
import { inspect } from "node:util";
import { expect } from "chai";
import { tensor } from "metalbook";
import { drawRecords } from "#kernel/display/views/records.js";

/** Each row is a call, and what its error must say. */
function expectRefused(rows) {
  for (const [call, words] of rows) expect(call, String(call)).to.throw(words);
}

const sparse = (length) => Object.assign([1], { length });

describe("whole numbers that float32 would change", () => {
  it("are refused by the makers, which name the dtype to ask for", () => {
    const changed = 'change the whole number 20240101 to 20240100. Make the tensor with { dtype: "int32" }';
    expectRefused([
      [() => tensor([[1], [20240101]]), changed],
      [() => tensor(Float64Array.of(20240101)), changed],
      [() => tensor([Int32Array.of(20240101), Uint8Array.of(1)]), changed],
      [() => tensor.full([2], 20240101), changed],
      [() => tensor.arange(20240101, 20240106), changed],
      [() => tensor.linspace(20240100, 20240104, 5), changed],
      [() => tensor.arange(2e7), "19999999"],
      [() => tensor(1700000000123), '{ dtype: "int64" }'],
      [() => tensor([20240101, NaN]), "No integer dtype holds NaN"],
      [() => tensor([20240101n, 0.5]), "20240101n"],
      [() => tensor([2n ** 63n]), '"uint64"'],
    ]);
  });

  it("are refused beside floats, as are numbers that an integer tensor cannot hold", () => {
    const [floats, integers] = [tensor([1, 2]), tensor(Int32Array.of(1, 2))];
    expectRefused([
      [() => floats.add(20240101), 'astype("int32")'],
      [() => floats.maximum([20240101]), 'astype("int32")'],
      [() => floats.pad(1, { value: 20240101 }), 'astype("int32")'],
      [() => floats.scatter([0], [20240101]), 'astype("int32")'],
      [() => tensor.where([true], 20240101, 0), 'astype("int32")'],
      [() => integers.add(2 ** 40), '"int64"'],
      [() => integers.pad(1, { value: 0.5 }), "int32 cannot hold 0.5"],
      [() => JSON.stringify(tensor([2n ** 60n])), "Array.from(t.data(), String)"],
    ]);
    expect(floats.div(20240101).dtype).to.equal("float32");
  });

  it("round when they are measurements, or when that is asked for", () => {
    for (const data of [[1e10, 1e12, -1e9, -2.5e14], [1e30], [6.02e23], [0.5, 123456789], [2 ** 40]]) {
      expect(tensor(data).toArray()).to.deep.equal(data.map(Math.fround));
    }
    expect(tensor([20240101], { dtype: "float32" }).item()).to.equal(20240100);
    expect(tensor.arange(20240101, 20240103, { dtype: "int32" }).toArray()).to.deep.equal([20240101, 20240102]);
    expect(tensor.linspace(0, 1e10, 10001).dtype).to.equal("float32");
  });
});

describe("calls as PyTorch and NumPy spell them", () => {
  const m = tensor.zeros([2, 3]);

  it("work where they have one meaning", () => {
    const t = tensor.zeros([1, 1, 2, 3]);
    const results = [t.reshape(3, 2), t.flatten(1), t.flatten(0, 2), t.squeeze(0, 1), t.flip(0, 1), m.tile(2, 3)];
    expect(results.map(({ shape }) => String(shape))).to.deep.equal(["3,2", "1,6", "2,3", "2,3", "1,1,2,3", "4,9"]);
    expect([m.length, m.shape[-1], m.shape[-2], m.transpose(1, 0).length]).to.deep.equal([2, 3, 2, 3]);
  });

  it("are otherwise told what to write", () => {
    expectRefused([
      [() => m.sum({ dim: 0 }), "Write sum(0)"],
      [() => m.sum(0, true), "{ keepDims: true }"],
      [() => m.sum(0, { keepDims: "no" }), "true or false"],
      [() => m.max(m), "a.maximum(b)"],
      [() => m.norm(2), "norm() is the 2-norm"],
      [() => m.softmax({ axis: 0 }), "softmax(0)"],
      [() => m.sort(-1, true), "{ descending: true }"],
      [() => m.argsort(-1, { descending: 1 }), "true or false"],
      [() => m.scatter([0], 1, 0, { add: "yes" }), "true or false"],
      [() => m.topK(2, { largest: false }), "neg().topK"],
      [() => m.transpose(0, 1), "swapAxes(0, 1)"],
      [() => tensor.zeros([2, 3, 4]).transpose(-2, -1), "swapAxes(a, b)"],
      [() => m.reshape([3], [2]), "a shape is an array"],
      [() => m.clip({ min: 0 }), "clip(least, most)"],
      [() => m.round({ decimals: 2 }), "round(2)"],
      [() => m.repeat(2, 3), "tile([2, 3])"],
      [() => m.split(2, 1), "so many equal parts"],
      [() => m.split([1, null]), "cannot be cut at"],
      [() => m.gather(1, m), "takeAlongAxis"],
      [() => m.pad(1, { mode: "edge", value: 1 }), "takes no value"],
      [() => m.to("float16"), 'astype("float16")'],
      [() => m.T, "t.transpose()"],
      [() => m.max(1).indices, "argmax"],
      [() => (m.requires_grad = true), "tensor.grad"],
      [() => tensor.zeros(2, 3), "tensor.zeros([2, 3]"],
      [() => tensor.arange(0, 4, 1, 2), "one to three numbers"],
      [() => tensor([1], { shape: 0 }), "do not fit [0]"],
      [() => tensor([m, m]), "tensor.stack"],
    ]);
  });
});

describe("a tensor used as an array", () => {
  const v = tensor([1, 2, 3]);

  it("names the method to use", () => {
    expectRefused([
      ...[1, -1, "0:2", [0, 1], v].map((index) => [() => v[index], "t.slice(1)"]),
      [() => (v[0] = 9), "sliceUpdate(9, 0)"],
      [() => Array.from(v), "toArray()"],
      [() => Math.max(...v), "toArray()"],
      [() => new Float32Array(v), "data()"],
      [() => (([first]) => first)(v), "toArray()"],
      [() => Array.prototype.map.call(v, String), "toArray()"],
      [() => v.map(String), "t.toArray().map"],
      [() => v.at(0), "t.slice(i)"],
      [() => Number(v), "item()"],
      [() => tensor(1).length, "item()"],
    ]);
  });

  it("is still an ordinary object to other code", async () => {
    expect(await v).to.equal(v);
    expect([Symbol.iterator in v, v.absent, v instanceof Object]).to.deep.equal([false, undefined, true]);
    expect(inspect([v], { showHidden: true })).to.include("Tensor float32 [3]");
    expect(Object.assign(tensor(1), { name: "x" }).name).to.equal("x");
  });

  it("keeps its shape", () => {
    const shape = [1, 2];
    const t = tensor.zeros(shape);
    shape[0] = 5;
    expect(() => (t.shape[1] = 5)).to.throw(TypeError);
    expect(t.shape).to.deep.equal([1, 2]);
  });
});

describe("large inputs", () => {
  it("arrive whole, in rows of any length and kind", () => {
    const flat = Uint8Array.from({ length: 600_000 }, (_, i) => i % 251);
    const rowsOf = (length) =>
      Array.from({ length: flat.length / length }, (_, row) => flat.subarray(row * length, (row + 1) * length));
    for (const data of [rowsOf(3000), rowsOf(300_000), [[...flat]], Float64Array.from(flat)]) {
      for (const dtype of ["uint8", "float32"]) {
        expect(Buffer.from(Uint8Array.from(tensor(data, { dtype }).data())).equals(flat)).to.equal(true);
      }
    }
  });

  it("are refused before they fill JavaScript's heap", () => {
    const v = tensor([1]);
    expectRefused([
      [() => tensor.zeros([1.2e8]).toArray(), "limit of 100 million elements. Use data()"],
      [() => JSON.stringify(tensor.zeros([1.2e8])), "limit of 100 million elements"],
      [() => tensor.zeros([1e8, 1]).toArray(), "limit of 10 million arrays"],
      [() => tensor.zeros([1e9, 0]).toArray(), "limit of 10 million arrays"],
      [() => tensor.zeros([1e8], { dtype: "int64" }).toArray(), "half of JavaScript's heap"],
      [() => tensor.zeros([1e8]).split(1e8), "limit of a million parts"],
      [() => tensor.concat(sparse(1e9)), "limit of a million parts"],
      [() => tensor(sparse(1e9)), "the item at [1] should be a number"],
      [() => tensor.zeros(sparse(1e9)), "at most 32 axes"],
      [() => v.reshape(sparse(1e9)), "at most 32 axes"],
      [() => v.sum(sparse(1e9)), "at most 32 axes"],
    ]);
  });
});

describe("users' digits", () => {
  const cellsOf = (row) =>
    Array.from(drawRecords([row, {}])["text/html"].matchAll(/(?<!"columnheader")>([^<>]+)<\/td>/g), ([, x]) => x);

  it("are all in a table", () => {
    const row = { price: 99999.99, lat: 51.5073219, at: 1700000000.25, small: -1.2345678e-9, id: 2 ** 53 };
    expect(cellsOf(row)).to.deep.equal([
      "99999.99",
      "51.5073219",
      "1700000000.25",
      "-1.2345678e-9",
      "9007199254740992",
    ]);
  });

  it("end in an ellipsis where they are cut", () => {
    const row = { a: 2 / 3, b: -100 / 3, c: 0.001 / 3, d: 1e-7 / 3, e: 1700000000 + 1 / 3 };
    expect(cellsOf(row)).to.deep.equal(["0.666666…", "-33.3333…", "0.000333333…", "3.33333…e-8", "1700000000.33…"]);
  });

  it("do not pass for another whole number in a tensor", () => {
    expect(String(tensor([99999.99, 1700000128, 1e10, 1 / 3]))).to.include("[99999.99, 1.7000001e+9, 1e+10, 0.33333]");
  });
});
