import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { Prediction } from "#kernel/coreml/run/prediction.js";
import { draw } from "#kernel/display/views/draw.js";
import { DECODER, decoderFiles, decoderLogits, ints, rejection, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, noise } from "../support/tensors.js";

const TABLE = noise(DECODER.vocabulary * DECODER.width).map((x) => 1.5 * x);
const LETTERS = {
  encode: (text) => [...text].map((letter) => letter.charCodeAt(0) - 97),
  decode: (ids) => String.fromCharCode(...ids.map((id) => id + 97)),
};
const ROW = "tensor<fp32, [4]>";

const step = (token, position) => ({ inputIds: [[token]], causalMask: tensor.zeros([1, 1, 1, position + 1]) });

describe("Core ML models", () => {
  const { write, program } = useModels();

  onEveryDevice((device) => {
    let decoder;
    before(async () => (decoder = await coreml.load(write(decoderFiles(TABLE)))));

    it("says what it expects of a wrong input", () => {
      const [state, good] = [decoder.makeState(), step(1, 0)];
      const cases = [
        [{ ...good, ids: [[1]] }, /no input "ids". It expects inputIds: int32 \[1, 1…\]; causalMask/],
        [{ inputIds: [[1]] }, /"causalMask" is missing/],
        [{ ...good, inputIds: [1] }, /"inputIds" to be int32 \[1, 1…\], but got shape \[1\]/],
        [{ ...good, inputIds: tensor([[1]]) }, /to be int32 .* but got float32/],
        [{ ...good, inputIds: [[1.5]] }, /but got the number 1.5/],
        [{ ...good, inputIds: "one" }, /but got 'one'/],
        [tensor([[1]]), /give the inputs by name/],
      ];
      for (const [inputs, message] of cases) expect(() => decoder.predict(inputs, state)).to.throw(message);
      expect(() => decoder.predict(step(11, 0), state).logits.data()).to.throw(/out of range/);
    });

    it("keeps states apart, and copies, writes and resets them", () => {
      const [first, second] = [decoder.makeState(), decoder.makeState()];
      const before = first.read("cache");
      decoder.predict(step(3, 0), first);
      const branch = first.clone();
      expectClose(decoder.predict(step(5, 1), first).logits.data(), decoderLogits(TABLE, [3, 5]));
      expectClose(decoder.predict(step(7, 1), branch).logits.data(), decoderLogits(TABLE, [3, 7]));
      expect([...before.data(), ...second.read("cache").data()].every((x) => x === 0)).to.equal(true);
      second.write("cache", branch.read("cache"));
      branch.reset();
      expectClose(decoder.predict(step(2, 2), second).logits.data(), decoderLogits(TABLE, [3, 7, 2]));
      expect(branch.read("cache").data()).to.deep.equal(before.data());
      expect(() => first.write("cache", [1, 2])).to.throw(/expects the state "cache" to be float32 \[1, 1, 12, 8\]/);
      expect(() => first.read("keys")).to.throw(/The model has cache/);
      first.dispose();
      expect(() => decoder.predict(step(1, 0), first)).to.throw(/disposed/);
    });

    it("refuses a missing state, another model's and a full cache, and leaves the state as it was", async () => {
      const state = decoder.makeState();
      for (let position = 0; position < DECODER.context; position++)
        decoder.predict(step(position % 11, position), state);
      const full = state.read("cache").data();
      const twin = await coreml.load(decoder.location);
      expect(() => decoder.predict(step(1, 0))).to.throw(/model.makeState\(\)/);
      expect(() => twin.predict(step(1, 0), state)).to.throw(/belongs to another model/);
      expect(() => decoder.predict(step(1, 12), state)).to.throw(/the cache is full: "cache".* room for 12/);
      const straddling = { inputIds: [[1, 2]], causalMask: tensor.zeros([1, 1, 2, 13]) };
      expect(() => decoder.predict(straddling, state)).to.throw(/the cache is full/);
      expect(state.read("cache").data()).to.deep.equal(full);
    });

    it("changes no state when a later op fails, and reads a state as it was before a write", async () => {
      const body = `
        ${ROW} old = read_state(input = memory);
        write_state(data = x, input = memory);
        ${ROW} y = add(x = old, y = other);`;
      const model = await program(`${ROW} x, tensor<fp32, [?]> other, state<${ROW}> memory`, body, "y");
      const state = model.makeState();
      model.predict({ x: [1, 2, 3, 4], other: [0] }, state);
      expect(() => model.predict({ x: [9, 9, 9, 9], other: [1, 1] }, state)).to.throw(
        /add that makes "y".*do not broadcast/,
      );
      expect(model.predict({ x: [5, 6, 7, 8], other: [10] }, state).y.toArray()).to.deep.equal([11, 12, 13, 14]);
    });

    it("writes where an input says, replaying one plan", async () => {
      const body = `
        tensor<int32, [1]> end = add(x = at, y = int32(1));
        ${ROW} old = read_state(input = memory);
        ${ROW} y = slice_update(x = old, update = x, begin = at, end = end);
        write_state(data = y, input = memory);`;
      const model = await program(`tensor<fp32, [1]> x, tensor<int32, [1]> at, state<${ROW}> memory`, body, "y");
      const state = model.makeState();
      const outputs = [2, 0, 3, 0].map(
        (at, index) => model.predict({ x: [index + 1], at: tensor([at], { dtype: "int32" }) }, state).y,
      );
      expect(outputs.map((y) => y.toArray().join(""))).to.deep.equal(["0010", "2010", "2013", "4013"]);
    });

    it("plans again when a shape that was steady changes", async () => {
      const body = `
        tensor<int32, [1]> length = shape(x = mask);
        tensor<int32, [1]> end = floor_div(x = length, y = int32(3));
        tensor<fp32, [?]> head = slice_by_index(x = x, begin = ${ints(0)}, end = end);
        tensor<fp32, [?]> y = add(x = head, y = fp32(1));
        write_state(data = x, input = memory);`;
      const model = await program(`${ROW} x, tensor<fp32, [?]> mask, state<${ROW}> memory`, body, "y");
      const state = model.makeState();
      const outputs = [3, 4, 5, 6, 9].map(
        (length) => model.predict({ x: [length, 1, 2, 3], mask: tensor.zeros([length]) }, state).y,
      );
      expect(outputs.map((y) => y.toArray())).to.deep.equal([[4], [5], [6], [7, 2], [10, 2, 3]]);
    });

    it("neither plans, compiles nor allocates more as a sequence grows", () => {
      const [state, { driver }] = [decoder.makeState(), device()];
      const advance = (position) => {
        const inputs = step(1, position);
        const { logits } = decoder.predict(inputs, state);
        logits.data();
        logits.dispose();
        inputs.causalMask.dispose();
      };
      for (const position of [0, 1, 2]) advance(position);
      const [size, { record }] = [device().allocatedSize, Prediction.prototype];
      Prediction.prototype.record = driver.compile = () => expect.fail("it planned or compiled");
      try {
        for (let position = 3; position < DECODER.context; position++) advance(position);
      } finally {
        Prediction.prototype.record = record;
        delete driver.compile;
      }
      expect(device().allocatedSize).to.be.at.most(size);
    });

    it("takes an empty state if it has none, and loops and branches on the device's numbers", async () => {
      const body = `
        ${ROW} y = while_loop(loop_vars = x)
          (${ROW} a) { fp32 first = slice_by_index(x = a, begin = ${ints(0)}, end = ${ints(1)}); bool more = less(x = first, y = fp32(20)); } -> (more)
          (${ROW} a) { ${ROW} next = add(x = a, y = x); } -> (next);`;
      const model = await program(`${ROW} x`, body, "y");
      const state = model.makeState();
      expect(state.names).to.deep.equal([]);
      expect([7, 11].map((first) => model.predict({ x: [first, 1, 0, 0] }, state).y.toArray()[1])).to.deep.equal([
        3, 2,
      ]);
    });

    it("gives intermediate values by name, and profiles without touching the state", () => {
      const state = decoder.makeState();
      const profile = decoder.profile(step(4, 0), state);
      expect(profile.byType.map(({ type }) => type)).to.include.members(["linear", "scaled_dot_product_attention"]);
      expect(profile.totalMs).to.be.above(0);
      expect(draw(profile)["text/html"]).to.include("linear");
      expect(
        state
          .read("cache")
          .data()
          .every((x) => x === 0),
      ).to.equal(true);
      const { embedded, old } = decoder.predict(step(4, 0), state, { include: ["embedded", "old"] });
      expect(embedded.data()).to.deep.equal(TABLE.slice(32, 40));
      expect(old.data().every((x) => x === 0)).to.equal(true);
      expect(() => decoder.predict(step(4, 0), state, { include: ["absent"] })).to.throw(
        /valueNames, and 'absent' is not one/,
      );
    });

    describe("generate", () => {
      const options = { prompt: "cab", tokenizer: LETTERS, maxTokens: 8, temperature: 3, seed: 5 };

      it("draws each token from the model's distribution, with or without the cache", async () => {
        let streamed = "";
        const result = await coreml.generate(decoder, { ...options, onText: (text) => (streamed += text) });
        const { text, tokenIds, steps } = result;
        expect([text, streamed, steps.length]).to.deep.equal([LETTERS.decode(tokenIds), text, 8]);
        expect(new Set(tokenIds).size).to.be.above(2);
        steps.forEach(({ token, tokenIds: ranked, probabilities }, index) => {
          const weights = decoderLogits(TABLE, [2, 0, 1, ...tokenIds.slice(0, index)]).map((logit) =>
            Math.exp(logit / 3),
          );
          expectClose(
            probabilities,
            ranked.map((id) => weights[id] / weights.reduce((sum, weight) => sum + weight)),
          );
          expect(token).to.equal(tokenIds[index]);
        });
        expect((await coreml.generate(decoder, { ...options, cache: false })).tokenIds).to.deep.equal(tokenIds);
        expect((await coreml.generate(decoder, { ...options, seed: 6 })).tokenIds).to.not.deep.equal(tokenIds);
        const first = decoderLogits(TABLE, [2, 0, 1]).map(Math.exp);
        const [{ drawn, likeliest }] = result.alternatives(1);
        expectClose([drawn.probability / likeliest[0].probability], [first[tokenIds[0]] / Math.max(...first)]);
        expect(draw(result)["text/html"]).to.include(`token ${tokenIds[0]}`);
      });

      it("stops at an end token, or at its signal, and goes on from a kept state", async () => {
        const { tokenIds } = await coreml.generate(decoder, options);
        const end = tokenIds.findIndex((id) => id !== tokenIds[0]);
        const state = decoder.makeState();
        const ended = await coreml.generate(decoder, { ...options, endTokens: [tokenIds[end]], state });
        expect([ended.tokenIds, ended.stopReason]).to.deep.equal([tokenIds.slice(0, end + 1), "endToken"]);
        expect(ended.text).to.equal(LETTERS.decode(tokenIds.slice(0, end)));
        for (const prompt of [`cab${ended.text}k`, "cak"]) {
          const [kept, fresh] = [
            await coreml.generate(decoder, { ...options, maxTokens: 2, prompt, state }),
            await coreml.generate(decoder, { ...options, maxTokens: 2, prompt }),
          ];
          expectClose(kept.steps[1].probabilities, fresh.steps[1].probabilities);
        }
        const controller = new AbortController();
        const aborted = await coreml.generate(decoder, {
          ...options,
          signal: controller.signal,
          onText: () => controller.abort(),
        });
        expect([aborted.tokenIds, aborted.stopReason]).to.deep.equal([tokenIds.slice(0, 2), "aborted"]);
        decoder.predict(step(1, 0), state);
        expect(await rejection(coreml.generate(decoder, { ...options, state }))).to.include("Reset it first");
      });

      it("refuses what it cannot do", async () => {
        const other = await program(`${ROW} a, ${ROW} b`, `${ROW} y = add(x = a, y = b);`, "y");
        expect(await rejection(coreml.generate(other, options))).to.include("does not look like a language model");
        expect(await rejection(coreml.generate(decoder, { prompt: "cab" }))).to.include("names no tokenizer");
        expect(await rejection(coreml.generate(decoder, { ...options, prompt: "z" }))).to.include("out of range");
        expect(await rejection(coreml.generate(decoder, { ...options, maxTokens: 20 }))).to.include(
          "the cache is full",
        );
      });
    });
  });
});
