import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { styleOf } from "#kernel/graph/shaders/style.js";
import { DECODER, decoderFiles, decoderLogits, ints, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, inBothStyles, noise, withEachDispatchTwice } from "../support/tensors.js";

const ROW = "tensor<fp32, [4]>";
const TABLE = noise(DECODER.vocabulary * DECODER.width);
const DRAW = `${ROW} drawn = random_uniform(shape = ${ints(4)});`;
const COUNTER = `
  ${ROW} old = read_state(input = total);
  ${ROW} y = add(x = old, y = x);
  write_state(data = y, input = total);`;
/** Adds x to itself until the first element reaches 20. */
const LOOP = `
  ${ROW} y = while_loop(loop_vars = x)
    (${ROW} a) { fp32 first = slice_by_index(x = a, begin = ${ints(0)}, end = ${ints(1)}); bool more = less(x = first, y = fp32(20)); } -> (more)
    (${ROW} a) { ${ROW} next = add(x = a, y = x); } -> (next);`;

const times = (count, work) => Array.from({ length: count }, (_, at) => work(at));
const floats = (shape, numbers) => `tensor<fp32, [${shape}]>([${numbers}])`;

/** The results of six calls of `f`, compiled, with how often its JavaScript ran, and the warnings. */
function sixCompiledCalls(f, inputAt) {
  const [{ warn }, calls] = [console, { runs: 0, warnings: [] }];
  const compiled = tensor.compile((x) => (calls.runs++, f(x)));
  console.warn = (text) => calls.warnings.push(text);
  try {
    return Object.assign(calls, { results: times(6, (at) => compiled(inputAt(at)).toArray()) });
  } finally {
    console.warn = warn;
  }
}

describe("a Core ML model's plans", () => {
  const { write, program } = useModels();

  onEveryDevice((device) => {
    it("hold no memory for intermediate values", async () => {
      const BIG = "tensor<fp32, [?, 256]>";
      const body = `
        ${BIG} a = softmax(x = x, axis = int32(-1));
        ${BIG} b = softmax(x = a, axis = int32(-1));
        fp32 y = reduce_sum(x = b);`;
      const model = await program(`${BIG} x`, body, "y");
      const inputs = [64, 65].map((rows) => tensor.ones([rows, 256]).evaluate());
      const size = device().allocatedSize;
      for (const x of [...inputs, ...inputs]) expect(model.predict({ x }).y.item()).to.be.closeTo(x.shape[0], 0.01);
      expect(device().allocatedSize - size).to.be.below(64 * 256 * 4);
    });

    it("give each output its own elements, though it is an input, a constant or another output", async () => {
      const body = `
        ${ROW} a = add(x = x, y = x);
        ${ROW} b = identity(x = a);
        ${ROW} c = identity(x = x);
        ${ROW} d = const()[val = ${floats(4, [5, 6, 7, 8])}];`;
      const model = await program(`${ROW} x`, body, "a, b, c, d");
      for (const first of [1, 2]) {
        const x = tensor([first, 0, 0, 0]);
        const { a, b, c, d } = model.predict({ x });
        for (const gone of [a, x]) gone.dispose();
        expect([b, c, d].map((y) => y.toArray()[0])).to.deep.equal([2 * first, first, 5]);
        d.dispose();
      }
    });

    it("take the random stream's next numbers, once, whether new, replayed or given up", async () => {
      const plain = await program(`${ROW} x`, DRAW, "drawn");
      const looping = await program(`${ROW} x`, `${DRAW}${LOOP}`, "drawn, y");
      tensor.seed(5);
      const expected = times(7, () => tensor.rand([4]).toArray());
      tensor.seed(5);
      const draws = [plain, plain, looping, looping, plain, looping].map((model) =>
        model.predict({ x: tensor([10, 0, 0, 0]) }).drawn.toArray(),
      );
      expect([...draws, tensor.rand([4]).toArray()]).to.deep.equal(expected);
    });

    it("leave a state as it was when memory runs out", async () => {
      const model = await program(`${ROW} x, state<${ROW}> total`, COUNTER, "y");
      const [state, x, { driver }] = [model.makeState(), tensor([1, 2, 3, 4]), device()];
      model.predict({ x }, state);
      driver.allocate = () => undefined;
      try {
        expect(() => model.predict({ x }, state)).to.throw("Out of memory");
      } finally {
        delete driver.allocate;
      }
      expect(model.predict({ x }, state).y.toArray()).to.deep.equal([2, 4, 6, 8]);
    });

    it("scatter by product once, though a new host runs the shader again", async () => {
      const body = `${ROW} y = scatter(data = x, indices = ${ints(1, 1, 3)}, updates = ${floats(3, [2, 3, 5])}, mode = string("mul"));`;
      const model = await program(`${ROW} x`, body, "y");
      // A profile has the commands queued one by one.
      let y;
      withEachDispatchTwice(device(), () => tensor.profile(() => ({ y } = model.predict({ x: [1, 2, 3, 4] }))));
      expect(y.toArray()).to.deep.equal([1, 12, 3, 20]);
    });

    describe("inside tensor.compile", () => {
      it("are replayed, with new random numbers each time", async () => {
        const model = await program(`${ROW} x`, `${DRAW} ${ROW} y = add(x = x, y = drawn);`, "y");
        tensor.seed(3);
        const expected = times(6, (at) =>
          tensor
            .rand([4])
            .add(2 * at)
            .toArray(),
        );
        tensor.seed(3);
        const { results, runs } = sixCompiledCalls(
          (x) => model.predict({ x: x.mul(2) }).y,
          (at) => tensor.full([4], at),
        );
        expect([results, runs]).to.deep.equal([expected, 1]);
      });

      it("report a bad index in a replay, and a model that has been disposed", async () => {
        const body = `tensor<fp32, [1]> y = gather(x = ${floats(4, [5, 6, 7, 8])}, indices = at);`;
        const model = await program("tensor<int32, [1]> at", body, "y");
        const compiled = tensor.compile((at) => model.predict({ at }).y);
        const lookUp = (at) => compiled(tensor([at], { dtype: "int32" })).item();
        expect([0, 3, 1].map(lookUp)).to.deep.equal([5, 8, 6]);
        expect(() => lookUp(4)).to.throw("out of range");
        model.dispose();
        expect(() => lookUp(0)).to.throw("the model has been disposed");
      });

      it("change a state on every call", async () => {
        const model = await program(`${ROW} x, state<${ROW}> total`, COUNTER, "y");
        const state = model.makeState();
        const { results, warnings } = sixCompiledCalls(
          (x) => model.predict({ x }, state).y,
          (at) => tensor.full([4], at),
        );
        expect(results.map(([first]) => first)).to.deep.equal([0, 1, 3, 6, 10, 15]);
        expect(warnings.join()).to.include("a Core ML model's state");
      });

      it("loop as often as each call's numbers say", async () => {
        const model = await program(`${ROW} x`, LOOP, "y");
        const { results, warnings } = sixCompiledCalls(
          (x) => model.predict({ x }).y,
          (at) => tensor([3 * at + 3, 1, 0, 0]),
        );
        expect(results.map(([, turns]) => turns)).to.deep.equal([7, 4, 3, 2, 2, 2]);
        expect(warnings.join()).to.include("reads numbers as it goes");
      });
    });

    it("decode inside tensor.profile, which names the model's ops", async () => {
      const decoder = await coreml.load(write(decoderFiles(TABLE)));
      const [state, tokens] = [decoder.makeState(), [3, 1, 4, 1, 5]];
      tokens.forEach((token, at) => {
        const inputs = { inputIds: [[token]], causalMask: tensor.zeros([1, 1, 1, at + 1]) };
        let logits;
        const profile = tensor.profile(() => ({ logits } = decoder.predict(inputs, state)));
        expectClose(logits.data(), decoderLogits(TABLE, tokens.slice(0, at + 1)));
        expect(profile.operations.map(({ name }) => name)).to.include("linear");
      });
    });

    it("run inside a gradient, on tensors that it has not computed yet", async () => {
      const counter = await program(`${ROW} x, state<${ROW}> total`, COUNTER, "y");
      const [looping, state] = [await program(`${ROW} x`, LOOP, "y"), counter.makeState()];
      const slope = tensor.grad((w) => {
        const x = w.detach().cumsum(0).mul(5);
        return counter.predict({ x }, state).y.add(looping.predict({ x }).y).mul(w).sum();
      });
      // x is [5, 10, 15, 20]. The loop gives four times that, and the counter as many times as it has run.
      const slopes = times(3, () => slope(tensor.ones([4])).toArray());
      expect(slopes).to.deep.equal([5, 6, 7].map((count) => [5, 10, 15, 20].map((x) => count * x)));
    });

    inBothStyles(() => {
      const [ROWS, DEPTH, EPS] = [2, 8, 0.25];
      const [X, GAMMA, WEIGHT] = [noise(ROWS * DEPTH, 70001), noise(DEPTH, 80001), noise(DEPTH * DEPTH, 90001)];
      const [MATRIX, COLUMN] = [DEPTH, 1].map((width) => `tensor<fp32, [${ROWS}, ${width}]>`);
      const rowsOf = (numbers) =>
        times(numbers.length / DEPTH, (at) => Array.from(numbers.subarray(at * DEPTH, (at + 1) * DEPTH)));
      const dot = (a, b) => a.reduce((sum, x, at) => sum + x * b[at], 0);
      const normal = rowsOf(X).map((row) =>
        row.map((x, at) => (x / Math.sqrt(dot(row, row) / DEPTH + EPS)) * GAMMA[at]),
      );
      const rmsNorm = (square, axis, divide) => `
        ${MATRIX} squares = ${square};
        ${COLUMN} mean = reduce_mean(x = squares, axes = ${ints(axis)}, keep_dims = bool(true));
        ${COLUMN} sum = add(x = mean, y = fp32(${EPS}));
        ${divide}
        ${MATRIX} normal = mul(x = ${floats(DEPTH, GAMMA)}, y = scaled);`;
      const BY_RSQRT = `${COLUMN} scale = rsqrt(x = sum); ${MATRIX} scaled = mul(x = x, y = scale);`;
      const BY_SQRT = `${COLUMN} root = sqrt(x = sum); ${MATRIX} scaled = real_div(x = x, y = root);`;
      const typesIn = (model, state) => model.profile({ x: X }, state).operations.map(({ type }) => type);

      it("make one op of an RMS norm, however it is spelt", async () => {
        for (const spelling of [
          ["pow(x = x, y = fp32(2))", -1, BY_RSQRT],
          ["mul(x = x, y = x)", 1, BY_SQRT],
          ["square(x = x)", -1, BY_SQRT],
        ]) {
          const model = await program(`${MATRIX} x`, rmsNorm(...spelling), "normal");
          expectClose(model.predict({ x: X }).normal.data(), normal.flat());
          expect(typesIn(model)).to.deep.equal(["rms_norm"]);
        }
      });

      it("merge an RMS norm into the layers that read it", async () => {
        const weight = floats([DEPTH, DEPTH], WEIGHT);
        const layer = (name) => `${MATRIX} ${name} = linear(x = normal, weight = ${weight});`;
        const expected = normal.flatMap((row) => rowsOf(WEIGHT).map((weights) => dot(row, weights)));
        const norm = rmsNorm("square(x = x)", -1, BY_RSQRT);
        const one = await program(`${MATRIX} x`, norm + layer("y"), "y");
        expectClose(one.predict({ x: X }).y.data(), expected);
        expect(typesIn(one)).to.include("linear").and.not.include("rms_norm");
        const two = await program(`${MATRIX} x, state<${ROW}> unused`, norm + layer("y") + layer("z"), "y, z");
        for (const output of Object.values(two.predict({ x: X }, two.makeState())))
          expectClose(output.data(), expected);
      });

      it("turn the halves of a rotary embedding, and join other slices as they are", async () => {
        const part = (from, to) => `slice_by_index(x = x, begin = ${ints(0, from)}, end = ${ints(ROWS, to)})`;
        for (const [first, second] of [
          [4, 0],
          [0, 4],
          [3, 0],
        ]) {
          const HALF = `tensor<fp32, [${ROWS}, 4]>`;
          const body = `
            ${HALF} a = ${part(first, first + 4)};
            ${HALF} b = ${part(second, second + 4)};
            ${HALF} negated = mul(x = a, y = fp32(-1));
            ${MATRIX} y = concat(values = (negated, b), axis = int32(-1));`;
          const model = await program(`${MATRIX} x`, body, "y");
          const expected = rowsOf(X).map((row) => [
            ...row.slice(first, first + 4).map((x) => -x),
            ...row.slice(second, second + 4),
          ]);
          expect(model.predict({ x: X }).y.toArray()).to.deep.equal(expected);
          expect(tensor.profile(() => model.predict({ x: tensor.zeros([ROWS, DEPTH]) })).launches).to.equal(
            first === 4 && styleOf(device()) === "cooperative" ? 2 : 3,
          );
        }
      });
    });
  });
});
