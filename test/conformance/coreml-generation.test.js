// What `generate` gives a model's inputs, and what an error or an interrupt leaves of a state.
import { readFileSync } from "node:fs";
import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { connectInterrupts } from "#kernel/base/interrupts.js";
import {
  DECODER,
  OURS,
  adderPackage,
  decoderFiles,
  decoderLogits,
  encodeModel,
  ints,
  rejection,
  useModels,
} from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, noise } from "../support/tensors.js";

const TABLE = noise(DECODER.vocabulary * DECODER.width).map((x) => 1.5 * x);
const DIGITS = { encode: (text) => [...text].map(Number), decode: (ids) => ids.join(" ") };
const GREEDY = { prompt: [1, 2, 3, 4, 5, 6], topK: 1, maxTokens: 6 };
const ROW = "tensor<fp32, [4]>";

/** Greedy decoding by plain arithmetic. With one layer, a window is the same as forgetting earlier tokens. */
function greedy(prompt, count, window = Infinity) {
  const [tokens, chances] = [[...prompt], []];
  while (tokens.length < prompt.length + count) {
    const weights = decoderLogits(TABLE, tokens.slice(-window)).map(Math.exp);
    tokens.push(weights.indexOf(Math.max(...weights)));
    chances.push(Math.max(...weights) / weights.reduce((sum, weight) => sum + weight));
  }
  return chances;
}

const chancesOf = (generation) => generation.alternatives(1).map(({ drawn }) => drawn.probability);

describe("Core ML generation and state", () => {
  const { write, program } = useModels();
  const decoderWith = (edit = (text) => text, files = {}) => {
    const own = decoderFiles(TABLE);
    return coreml.load(write({ ...own, "model.mil": edit(own["model.mil"]), ...files }));
  };
  const taking = (...inputs) => decoderWith((text) => text.replace("state<", `${inputs.join(", ")}, state<`));
  const refusal = async (model, options) => rejection(coreml.generate(await model, { ...GREEDY, ...options }));

  onEveryDevice(() => {
    describe("a sliding mask", () => {
      const twoMasks = (userDefined, files) => {
        const read = (path) => readFileSync(new URL(`../support/two-masks/${path}`, import.meta.url));
        // Messages that follow each other merge.
        const metadata = encodeModel({ description: { metadata: { userDefined } } });
        const parts = {
          "Manifest.json": adderPackage()["Manifest.json"],
          "Data/com.apple.CoreML/model.mlmodel": userDefined
            ? Buffer.concat([read("model.mlmodel"), metadata])
            : read("model.mlmodel"),
          "Data/com.apple.CoreML/weights/weight.bin": read("weights/weight.bin"),
        };
        return coreml.load(write({ ...parts, ...files }, "model.mlpackage"), OURS);
      };

      it("gets its window from the option, the metadata or the config, or asks", async () => {
        const ways = [
          [await twoMasks(), { slidingWindow: 3 }],
          [await twoMasks([{ key: "sliding_window", value: "3" }])],
          [await twoMasks(undefined, { "config.json": '{ "text_config": { "sliding_window": 3 } }' })],
        ];
        for (const [model, options] of ways)
          expect((await coreml.generate(model, { ...GREEDY, ...options })).tokenIds).to.deep.equal([
            32, 32, 32, 4, 4, 4,
          ]);
        expect(await refusal(ways[0][0])).to.match(/"slidingAttentionMask".* \{ slidingWindow: /);
        expect(await refusal(ways[0][0], { slidingWindow: 3, cache: true })).to.include("cache cannot apply");
      });

      it("slides over a cache", async () => {
        const model = await decoderWith();
        const state = model.makeState();
        for (const slidingWindow of [3, 7]) {
          const generation = await coreml.generate(model, { ...GREEDY, maxTokens: 4, slidingWindow, state });
          expectClose(chancesOf(generation), greedy(GREEDY.prompt, 4, slidingWindow));
        }
      });
    });

    it("asks for each input that it would have to guess", async () => {
      const MASK = "tensor<fp32, [1, 1, ?, ?]>";
      const inputs = [
        `${MASK} otherMask`,
        `${MASK} encoder_attention_mask`,
        "tensor<int32, [1]> end_pos",
        "tensor<int32, [1, 5]> position_ids",
        "tensor<int32, [1, ?]> token_type_ids",
      ];
      for (const input of inputs)
        expect(await refusal(taking(input))).to.include(`cannot tell what the input "${input.split(" ").at(-1)}"`);
      const inverted = (text) =>
        text
          .replace("attn_mask = causalMask", "attn_mask = shown")
          .replace(
            "int32 start =",
            'tensor<bool, [1, 1, ?, ?]> shown = cast(x = causalMask, dtype = string("bool"));\n$&',
          );
      const model = await decoderWith(inverted);
      expect(await refusal(model)).to.include("does not add it to the scores");
      const causalMask = ({ start, length }) => tensor.ones([1, 1, length, start + length]).tril(start);
      expectClose(
        chancesOf(await coreml.generate(model, { ...GREEDY, maxTokens: 3, inputs: { causalMask } })),
        greedy(GREEDY.prompt, 3),
      );
    });

    it("asks which outputs are the logits, and joins parts", async () => {
      const model = await decoderWith((text) =>
        text.replace(
          "} -> (logits)",
          `tensor<fp32, [1, 1, ?, 4]> logits1, tensor<fp32, [1, 1, ?, 7]> logits2 = split(x = logits, split_sizes = ${ints(4, 7)}, axis = int32(3));
          } -> (logits1, logits2)`,
        ),
      );
      expect(await refusal(model)).to.include("several outputs may be the logits");
      const generation = await coreml.generate(model, { ...GREEDY, maxTokens: 2, logits: ["logits1", "logits2"] });
      expectClose(chancesOf(generation), greedy(GREEDY.prompt, 2));
    });

    it("refuses the logits of padding, and takes those of a position that it gave", async () => {
      const picking = (index) => {
        const body = `
          tensor<fp32, [4, 5]> rows = one_hot(indices = ids, one_hot_vector_size = int32(5), on_value = fp32(1), off_value = fp32(0));
          int32 count = reduce_sum(x = mask);
          int32 last = sub(x = count, y = int32(1));
          tensor<fp32, [5]> logits = gather(x = rows, indices = ${index});`;
        return program("tensor<int32, [4]> ids, tensor<int32, [4]> mask", body, "logits");
      };
      const options = { prompt: [1, 3], topK: 1, maxTokens: 1 };
      expect(await refusal(picking("int32(3)"), options)).to.include("the row of the padding");
      expect((await coreml.generate(await picking("last"), options)).tokenIds).to.deep.equal([3]);
    });

    it("goes back in a cache, but starts again if the state is not written by position", async () => {
      const counting = (text) =>
        text.replace("state<", "state<tensor<fp32, [1]>> calls, state<").replace(
          "int32 start =",
          `tensor<fp32, [1]> before = read_state(input = calls);
            tensor<fp32, [1]> after = add(x = before, y = fp32(1));
            write_state(data = after, input = calls);\n$&`,
        );
      for (const [model, firstStart] of [
        [await decoderWith(), 5],
        [await decoderWith(counting), 0],
      ]) {
        const [state, starts, { run }] = [model.makeState(), [], model];
        await coreml.generate(model, { ...GREEDY, maxTokens: 2, state });
        model.run = (...args) => {
          starts.push(args[1].get("causalMask").shape[3] - args[1].get("inputIds").shape[1]);
          return run.apply(model, args);
        };
        await coreml.generate(model, { ...GREEDY, maxTokens: 1, state });
        expect(starts[0]).to.equal(firstStart);
      }
    });

    it("penalises, stops at a string, and runs prompts in turn", async () => {
      const tokens = [1, 2];
      while (tokens.length < 8) {
        const logits = decoderLogits(TABLE, tokens).map((x, id) => (!tokens.includes(id) ? x : x < 0 ? x * 9 : x / 9));
        tokens.push(logits.indexOf(Math.max(...logits)));
      }
      const tokenizer = { encode: () => [], decode: (ids) => ids.map((id) => `<${id}>`).join("") };
      const stop = `>${tokenizer.decode(tokens.slice(6, 7))}<`;
      const options = { topK: 1, maxTokens: 10, repetitionPenalty: 9, tokenizer, stop };
      const [, { text }] = await coreml.generate(await decoderWith(), { prompts: [[3], [1, 2]], ...options });
      expect(text)
        .to.equal(tokenizer.decode(tokens.slice(2)).split(stop)[0])
        .and.have.length.above(5);
    });

    it("ignores no option", async () => {
      const model = await decoderWith();
      const cases = [
        [{ cache: "no" }, "cache must be true or false"],
        [{ endTokens: ["</s>"] }, "endTokens must be a list of ids"],
        [{ signal: new AbortController() }, "signal must be an AbortSignal"],
        [{ onText: (text) => text }, "onText needs a tokenizer"],
        [{ seed: 1, draw: 0.5 }, "seed cannot apply"],
        [{ maxTokens: 0, topP: 7 }, "topP must be"],
        [{ inputs: { mask: [1] } }, 'no input "mask"'],
        [{ logits: "scores" }, "logits must name outputs among logits"],
        [{ slidingWindow: 0 }, "slidingWindow must be an integer"],
      ];
      for (const [options, message] of cases) expect(await refusal(model, options)).to.include(message);
      expect((await coreml.generate(model, { ...GREEDY, signal: AbortSignal.abort() })).tokenIds).to.deep.equal([]);
      expect(await rejection(coreml.load(model.location, { functionName: 0 }))).to.include("must be a string");
      const adder = await coreml.load(write(adderPackage(), "adder.mlpackage"), OURS);
      const inputs = { x: new Float32Array(20) };
      expect(adder.predict(inputs, {}).y.toArray()[3]).to.equal(3);
      expect(() => adder.predict(inputs, { includes: [] })).to.throw(/no option "includes"/);
      expect(() => adder.predict(inputs, { include: [] }, { include: ["y"] })).to.throw(/expected a state/);
    });

    it("goes on from a generation that was cut short, and stops one whose state is changed under it", async () => {
      const model = await decoderWith();
      const options = { ...GREEDY, maxTokens: 3, tokenizer: DIGITS, endTokens: [], state: model.makeState() };
      const meddle = () => model.predict({ inputIds: [[1]], causalMask: [[[[0]]]] }, options.state);
      for (const fault of [{ onText: () => expect.fail("stop") }, { topK: 99 }, { prompt: [1, 99, 2] }]) {
        await refusal(model, { ...options, ...fault });
        expectClose(chancesOf(await coreml.generate(model, options)), greedy(GREEDY.prompt, 3));
      }
      expect(await refusal(model, { ...options, onText: meddle })).to.include("something else changed the state");
    });

    it("says so after a bad index has gone into a state", async () => {
      const model = await decoderWith();
      const [state, step] = [
        model.makeState(),
        (id, width) => ({ inputIds: [[id]], causalMask: tensor.zeros([1, 1, 1, width]) }),
      ];
      model.predict(step(99, 1), state);
      for (const read of [() => model.predict(step(1, 2), state).logits, () => state.clone().read("cache")])
        expect(() => read().data()).to.throw(/out of range.* spoilt its state/);
      state.reset();
      expectClose(model.predict(step(1, 1), state).logits.data(), decoderLogits(TABLE, [1]));
    });

    it("says so if a prediction fails after it had to write, and not if it fails before", async () => {
      const write = "write_state(data = x, input = memory);";
      const wait = `tensor<int32, [?, 1]> found = non_zero(x = x); tensor<fp32, [?, 1]> places = cast(x = found, dtype = string("fp32"));`;
      const fail = "tensor<fp32, [?, 1]> y = add(x = places, y = other);";
      const inputs = `${ROW} x, tensor<fp32, [?, 1]> other, state<${ROW}> memory`;
      const [bad, good] = [[[1], [1]], [[1]]].map((other) => ({ x: [1, 2, 3, 4], other }));
      const late = await program(inputs, wait + fail + write, "y");
      const untouched = late.makeState();
      expect(() => late.predict(bad, untouched)).to.throw(/broadcast/);
      expect(untouched.read("memory").toArray()).to.deep.equal([0, 0, 0, 0]);

      const early = await program(inputs, write + wait + fail, "y");
      const state = early.makeState();
      expect(() => early.predict(bad, state)).to.throw(/broadcast/);
      for (const use of [() => early.predict(good, state), () => state.read("memory"), () => state.clone()])
        expect(use).to.throw(/after it had begun to change this state. Reset it, or write memory again/);
      state.write("memory", [0, 0, 0, 0]);
      early.predict(good, state);
      expect(state.read("memory").toArray()).to.deep.equal(good.x);
    });

    describe("an interrupt", () => {
      afterEach(() => connectInterrupts({ shield: (work) => work(), signal: () => undefined }));

      it("waits for a step's writes, and finds the state whole", async () => {
        const model = await decoderWith();
        const state = model.makeState();
        connectInterrupts({ shield: (work) => (work(), expect.fail("interrupted")), signal: () => undefined });
        expect(() => model.predict({ inputIds: [[3]], causalMask: [[[[0]]]] }, state)).to.throw("interrupted");
        expect(state.read("cache").data().slice(0, 8)).to.deep.equal(TABLE.slice(24, 32));
      });

      it("ends a generation that was waiting", async () => {
        const [model, cell] = [await decoderWith(), new AbortController()];
        connectInterrupts({ shield: (work) => work(), signal: () => cell.signal });
        const generation = coreml.generate(model, GREEDY);
        cell.abort();
        expect(await generation).to.deep.include({ tokenIds: [], stopReason: "aborted" });
      });
    });
  });
});
