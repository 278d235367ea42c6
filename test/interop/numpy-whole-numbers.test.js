// Large integers against NumPy, on seeded data that crowds around the places where float32 and float64 run out.
import { execFileSync } from "node:child_process";
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { PYTHON } from "../support/notebooks.js";
import { chooser } from "../support/torch.js";

/** `exact` gives Python's own numbers, which compare without rounding, as NumPy's mixed dtypes do not. */
const SCRIPT = `
import json, sys, numpy as np
np.seterr(all="ignore")
exact = lambda x: x.astype(object)
def answer(case):
    a, b = (np.array([(float if "float" in x["dtype"] else int)(y) for y in x["data"]], x["dtype"]) for x in case["inputs"])
    return [str(int(y) if isinstance(y, bool) else y) for y in np.asarray(eval(case["theirs"], globals() | locals())).ravel().tolist()]
print(json.dumps([answer(case) for case in json.load(sys.stdin)]))`;

const LENGTH = 96;
const { int, one } = chooser(14);
const CENTRES = [0n, 2048n, 2n ** 24n, 20240131n, 1700000000n, 2n ** 31n, 2n ** 32n, 2n ** 53n, 2n ** 63n, 2n ** 64n];

/** Any dtype's numbers, near the same centres, so that operands are often equal or all but equal. */
function near(dtype, centres) {
  const wanted = centres.map((centre) => centre + BigInt(int(-3, 3)));
  if (dtype.startsWith("float")) {
    const data = wanted.map((x) => Math.fround(Number(x) + one(0, 0, 0.5)));
    return { dtype, data: tensor([...data.slice(0, -1), NaN], { dtype }).toArray() };
  }
  const bits = Number(/\d+/.exec(dtype));
  return { dtype, data: wanted.map((x) => (dtype[0] === "u" ? BigInt.asUintN(bits, x) : BigInt.asIntN(bits, x))) };
}

function pair(first, second = first) {
  const centres = Array.from({ length: LENGTH }, () => one(...CENTRES) * one(1n, -1n));
  return [near(first, centres), near(second, centres)];
}

const cases = [];
const add = (name, inputs, ours, theirs, tolerance = 0) => cases.push({ name, inputs, ours, theirs, tolerance });
const WIDE = ["int32", "uint32", "int64", "uint64"];

// As one number, so that one shader makes all the comparisons.
const SIGNS = { eq: "==", ne: "!=", lt: "<", le: "<=", gt: ">", ge: ">=" };
const comparisons = (a, b) =>
  Object.keys(SIGNS).reduce(
    (bits, name, at) =>
      a[name](b)
        .mul(2 ** at)
        .add(bits),
    0,
  );
const THEIR_COMPARISONS = Object.values(SIGNS)
  .map((sign, at) => `(exact(a) ${sign} exact(b)) * ${2 ** at}`)
  .join(" + ");

for (const [first, second] of [
  ["int32", "float32"],
  ["float32", "int64"],
  ["uint64", "float32"],
  ["uint32", "float16"],
  ["int16", "float16"],
  ["int32", "uint32"],
  ["int64", "uint64"],
  ["uint64", "int8"],
]) {
  add(`${first} compared with ${second}`, pair(first, second), comparisons, THEIR_COMPARISONS);
}

for (const [first, second] of [
  ["uint8", "int64"],
  ["int32", "float32"],
  ["int64", "uint64"],
  ["uint64", "int64"],
  ["float32", "int64"],
]) {
  const inputs = pair(first, second);
  const { data } = inputs[1];
  add(`${first} compared with a list of ${second}`, inputs, (a) => comparisons(a, data), THEIR_COMPARISONS);
  const oneByOne = (a) => tensor.stack(data.map((x, at) => comparisons(a.slice(at), x)));
  add(`${first} compared with each ${second}`, inputs, oneByOne, THEIR_COMPARISONS);
}

const LISTED = {
  add: "add",
  sub: "subtract",
  mul: "multiply",
  mod: "mod",
  floorDiv: "floor_divide",
  maximum: "maximum",
};
for (const dtype of ["int32", "uint64"]) {
  const inputs = pair(dtype);
  inputs[1] = { dtype: dtype === "uint64" ? dtype : "int64", data: inputs[1].data.map(() => int(1, 2 ** 30)) };
  const all = Object.values(LISTED).map((name) => `np.${name}(a, b)`);
  const ours = (a) => tensor.stack(Object.keys(LISTED).map((name) => a[name](inputs[1].data)));
  add(`arithmetic of ${dtype} and a list`, inputs, ours, `[${all}]`);
}

for (const dtype of WIDE) {
  const inputs = pair(dtype);
  const ranked = (a) => tensor.concat([a.sort(), a.topK(5).values, a.gather(a.argmax().reshape(1))]);
  add(`ranks of ${dtype}`, inputs, ranked, "np.concatenate([np.sort(a), np.sort(a)[:-6:-1], [a.max()]])");

  const centre = { int32: 1700000000n, uint32: 2n ** 32n - 9n, int64: -(2n ** 53n), uint64: 2n ** 64n - 9n }[dtype];
  const close = [near(dtype, Array(LENGTH).fill(centre)), inputs[1]];
  const spreads = (a, b) => tensor.stack([a.std(), a.var(null, { ddof: 1 }), b.std(), b.mean(), b.norm()]);
  const theirs =
    "[(a - a.min()).std(), (a - a.min()).var(ddof=1), b.std(), exact(b).sum() / b.size, np.linalg.norm(b)]";
  add(`spreads of ${dtype}`, close, spreads, theirs, 1e-5);
}

for (const dtype of ["int32", "int64"]) {
  const inputs = pair(dtype);
  const square = "a[:81].reshape(9, 9) @ b[:81].reshape(9, 9)";
  const matrix = (x) => x.slice([0, 81]).reshape(9, 9);
  add(`a product of ${dtype} matrices`, inputs, (a, b) => matrix(a).matmul(matrix(b)), square);
  add(`running sums of ${dtype}`, inputs, (a) => a.cumsum(), "np.cumsum(a)");
}

for (const decimals of [-2, 1, 3]) {
  const floats = Array.from({ length: 400 }, () => Math.fround(int(-2e5, 2e5) / one(4, 1000, 2000)));
  const integers = Array.from({ length: 400 }, () => 1700000000 + int(-40, 40) * 25);
  const inputs = [
    { dtype: "float32", data: floats.filter((x) => Math.abs(x) * 10 ** decimals < 2 ** 23) },
    { dtype: "int32", data: integers.map((x) => x * one(1, -1)) },
  ];
  add(`floats rounded to ${decimals} decimals`, inputs, (a) => a.round(decimals), `a.round(${decimals})`);
  add(`integers rounded to ${decimals} decimals`, inputs, (_, b) => b.round(decimals), `b.round(${decimals})`);
}

describe("whole numbers, against NumPy", () => {
  let answers;
  before(() => {
    const task = cases.map(({ inputs, theirs }) => ({
      inputs: inputs.map(({ dtype, data }) => ({ dtype, data: data.map(String) })),
      theirs,
    }));
    answers = JSON.parse(execFileSync(PYTHON, ["-c", SCRIPT], { input: JSON.stringify(task) }));
  });

  onEveryDevice(() =>
    cases.forEach(({ name, inputs, ours, tolerance }, index) =>
      it(name, () => {
        const result = ours(...inputs.map(({ dtype, data }) => tensor(data, { dtype })));
        const actual = [...result.data()];
        if (!result.dtype.includes("float")) return void expect(actual.map(String)).to.deep.equal(answers[index]);
        expect(actual).to.have.length(answers[index].length);
        answers[index].map(Number).forEach((x, at) => expect(actual[at]).to.be.closeTo(x, Math.abs(x) * tolerance));
      }),
    ),
  );
});
