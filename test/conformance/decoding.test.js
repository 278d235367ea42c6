// A model's cached, fused and repeated steps, against its plain forward pass over the whole text. That pass is compared
// with transformers in test/interop.
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, generator, rejection } from "../support/tensors.js";

const VOCABULARY = 24;
const LLAMA = {
  model_type: "llama",
  vocab_size: VOCABULARY,
  hidden_size: 32,
  intermediate_size: 16,
  num_hidden_layers: 2,
  num_attention_heads: 2,
  num_key_value_heads: 1,
  max_position_embeddings: 1024,
  initializer_range: 0.25,
};
const make = (changes) => models.fromConfig({ ...LLAMA, ...changes }, { seed: 1 });

function promptOf(length, seed = 5) {
  const next = generator(seed * 7919);
  return Array.from({ length }, () => Math.floor(next() * VOCABULARY));
}

async function expectLikeForward(model, options) {
  for (const result of [await model.generate({ endTokens: [], seed: 3, ...options })].flat()) {
    const { promptTokenIds: prompt, tokenIds } = result;
    expect(tokenIds).to.have.length(options.maxTokens);
    const logProbabilities = result
      .alternatives(VOCABULARY)
      .flatMap(({ likeliest }) => likeliest.toSorted((a, b) => a.id - b.id).map((each) => Math.log(each.probability)));
    const whole = model.forward([[...prompt, ...tokenIds.slice(0, -1)]]).slice(0, [prompt.length - 1]);
    expectClose(logProbabilities, whole.logSoftmax(-1).data(), 1e-4);
  }
}

onEveryDevice(() => {
  describe("a model's decoding", () => {
    let model;
    before(() => (model = make()));

    it("follows the forward pass while its cache grows", async () => {
      const state = model.makeState();
      await expectLikeForward(model, { prompt: promptOf(9), maxTokens: 2, state });
      const before = state.byteLength;
      await expectLikeForward(model, { prompt: promptOf(254), maxTokens: 5, state });
      expect(state.byteLength).to.equal(2 * before);
    });

    it("keeps rows of unequal length apart, over a prompt of several parts", async () => {
      const prompts = [1, 140, 129, 7].map((length, row) => promptOf(length, row + 1));
      await expectLikeForward(model, { prompts, maxTokens: 3 });
    });

    it("slides a window, with heads of an odd size", async () => {
      for (const head_dim of [16, 6]) {
        const windowed = make({ model_type: "mistral", sliding_window: 5, head_dim });
        const state = windowed.makeState();
        await expectLikeForward(windowed, { prompt: promptOf(3), maxTokens: 6, state });
        await expectLikeForward(windowed, { prompt: [...promptOf(3), ...promptOf(9, 2)], maxTokens: 2, state });
      }
    });

    it("scales a dynamic RoPE by the prompt's length, and not by its padding", async () => {
      const dynamic = make({ max_position_embeddings: 4, rope_scaling: { rope_type: "dynamic", factor: 3 } });
      await expectLikeForward(dynamic, { prompt: promptOf(9), maxTokens: 1 });
    });

    it("runs the model's JavaScript for only the first step", async () => {
      const { prototype } = model.constructor;
      const [logits, calls] = [prototype.logits, []];
      model.logits = (hidden) => (calls.push(hidden.shape), logits.call(model, hidden));
      try {
        await model.generate({ prompt: [1, 2], maxTokens: 9, endTokens: [] });
      } finally {
        delete model.logits;
      }
      expect(calls).to.have.length(2);
    });

    it("runs a user's own code at every step, and its tensors keep their numbers", async () => {
      const [hooked, kept] = [make(), []];
      const [layer] = hooked.model.layers;
      const forward = layer.forward.bind(layer);
      layer.forward = (...inputs) => kept[kept.push(forward(...inputs)) - 1];
      const { tokenIds } = await hooked.generate({ prompt: [1, 2], maxTokens: 4, endTokens: [], seed: 1 });
      const steps = tensor.concat(kept.splice(0), 1);
      hooked.forward([[1, 2, ...tokenIds.slice(0, -1)]]);
      expectClose(steps.data(), kept[0].data(), 1e-4);
    });

    it("shows its patterns to an inspection, with no part for a short row's padding", async () => {
      const [prompts, keep] = [[promptOf(2), promptOf(5)], "model.layers.1.self_attn.pattern"];
      const run = () => model.generate({ prompts, maxTokens: 2, endTokens: [], topK: 1 });
      const { result, activations } = await nn.inspect(model, run, { keep });
      const whole = nn.inspect(model, () => model.forward([[...prompts[0], result[0].tokenIds[0]]]), { keep });
      const [[step], [alone]] = [activations, whole.activations].map(Object.values);
      expectClose(
        step.slice(0, null, 0).data(),
        alone
          .slice(0, null, -1)
          .pad([
            [0, 0],
            [0, 3],
          ])
          .data(),
        1e-4,
      );
    });

    it("does not reuse a cache that other weights filled", async () => {
      const [changing, prompt] = [make(), promptOf(9)];
      const state = changing.makeState();
      await expectLikeForward(changing, { prompt, maxTokens: 2, state });
      const [name, weight] = Object.entries(changing.parameters()).find(([path]) => path.includes("k_proj"));
      changing.update({ [name]: weight.neg().evaluate() });
      await expectLikeForward(changing, { prompt, maxTokens: 2, state });
    });

    it("goes on apart in a state and its clone", async () => {
      const [state, prompt] = [model.makeState(), promptOf(9)];
      await model.generate({ prompt, maxTokens: 1, state });
      const copy = state.clone();
      await expectLikeForward(model, { prompt: [...prompt.slice(0, 4), 1, 2, 3], maxTokens: 2, state });
      await expectLikeForward(model, { prompt: [...prompt, 4, 5], maxTokens: 2, state: copy });
      state.dispose();
      expect(await rejection(model.generate({ prompt, state }))).to.contain("disposed");
    });

    it("refuses a token that is not in its vocabulary", async () => {
      expect(await rejection(model.generate({ prompt: [1, VOCABULARY] }))).to.contain("token 24 is out of range");
    });
  });
});
