// The loop, over a model in plain JavaScript. test/interop/generation.test.js holds real ones against transformers.
import { expect } from "chai";
import { sampling, tensor } from "metalbook";
import { draw } from "#kernel/display/views/draw.js";
import { generateWith } from "#kernel/generate/generate.js";
import { checkGenerationOptions } from "#kernel/generate/options.js";
import { rejection, useModelFolders } from "../support/coreml.js";
import { generator, noise } from "../support/tensors.js";

// "ab" is one token, but a model may write it as two. The last three are the bytes of "猫".
const WORDS = ["<s>", "</s>", "a", "b", "c", "ab", "<", "bc", "<0xE7>", "<0x8C>", "<0xAB>"];
const [BOS, EOS, A, B, C, AB, LESS, BC, ...CAT] = WORDS.keys();
const [bos, text] = [{ SpecialToken: { id: "<s>", type_id: 0 } }, { Sequence: { id: "A", type_id: 0 } }];
const FILES = {
  "tokenizer.json": JSON.stringify({
    added_tokens: [BOS, EOS].map((id) => ({ id, content: WORDS[id], special: true })),
    normalizer: null,
    pre_tokenizer: null,
    post_processor: { type: "TemplateProcessing", single: [bos, text] },
    decoder: { type: "ByteFallback" },
    model: { type: "BPE", vocab: Object.fromEntries(WORDS.map((word, id) => [word, id])), merges: ["a b"] },
  }),
  "chat_template.jinja":
    "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}{{ opening if add_generation_prompt }}",
};

/** Every token so far, and its place, matters. */
const logitsAfter = (tokens) => noise(WORDS.length, 1 + tokens.reduce((hash, id) => (hash * 31 + id) % 9973, 7));
const scripted = (start, script) => (tokens) =>
  WORDS.map((_, id) => (id === (script[tokens.length - start] ?? EOS) ? 99 : 0));
const user = (content) => ({ role: "user", content });

function greedy(prompt, most, adjust = (logits) => logits) {
  const tokens = [...prompt];
  while (tokens.length < prompt.length + most && (tokens.length === prompt.length || tokens.at(-1) !== EOS)) {
    const logits = adjust([...logitsAfter(tokens)], tokens);
    tokens.push(logits.indexOf(Math.max(...logits)));
  }
  return tokens.slice(prompt.length);
}

describe("generation", () => {
  const write = useModelFolders();
  let tokenizer;
  before(async () => (tokenizer = await sampling.loadTokenizer(write(FILES))));

  /** Its logits come from what its cache holds. On any backend but cpu, the loop runs ahead. */
  function modelOn(backend, { next = logitsAfter, ...traits } = {}) {
    const put = (cache, row, position, token) => {
      expect(position).to.be.below(model.capacity);
      const held = (cache.rows[row] ??= []);
      if (!model.canRewind) expect(position).to.equal(held.length);
      held[position] = token;
      return Array.from(next(held.slice(0, position + 1)));
    };
    const model = {
      device: { backend },
      capacity: 40,
      maxBatch: 3,
      hasCache: true,
      canRewind: true,
      canStep: true,
      endTokens: [EOS],
      loadTokenizer: async () => tokenizer,
      makeCache: () => ({
        rows: [],
        contents: { tokenIds: [] },
        reset() {
          Object.assign(this, { rows: [], contents: { tokenIds: [] } });
        },
        [Symbol.dispose]() {},
      }),
      feed(rows, starts, cache) {
        const fill = (tokens, row) => tokens.slice(starts[row]).map((id, at) => put(cache, row, starts[row] + at, id));
        return tensor(rows.map((tokens, row) => fill(tokens, row).at(-1)));
      },
      step(tokens, positions, cache, proceed) {
        const ids = tokens.toArray();
        return proceed() ? tensor(ids.map((id, row) => put(cache, row, positions[row], id))) : undefined;
      },
      generate: async (options) => generateWith(model, checkGenerationOptions(options, [])),
      ...traits,
    };
    return model;
  }

  for (const backend of ["cpu", "cuda"]) {
    describe(backend === "cpu" ? "a token at a time" : "running ahead", () => {
      it("ends each row by itself, and leaves a cache that the next call can trust", async () => {
        const random = generator(5);
        const upTo = (count) => Math.floor(random() * count);
        for (const traits of [{ capacity: 12 }, { canStep: false }, { canRewind: false, maxBatch: 1 }]) {
          const model = modelOn(backend, traits);
          const state = model.makeCache();
          let [texts, reused] = [[[], [], []].slice(0, model.maxBatch), 0];
          for (let turn = 0; turn < 25; turn++) {
            const prompts = texts.map((ids) => [...ids.slice(0, upTo(3) ? model.capacity - 1 : upTo(4)), upTo(8)]);
            const maxTokens = 1 + upTo(20);
            const results = await model.generate({ prompts, maxTokens, topK: 1, state });
            results.forEach(({ tokenIds, stopReason, reusedTokens }, row) => {
              const expected = greedy(prompts[row], Math.min(maxTokens, model.capacity + 1 - prompts[row].length));
              const limit = expected.length === maxTokens ? "maxTokens" : "cacheFull";
              expect([tokenIds, stopReason]).to.deep.equal([expected, expected.at(-1) === EOS ? "endToken" : limit]);
              if (model.canRewind && turn > 0 && prompts[row].length > texts[row].length)
                expect(reusedTokens).to.be.at.least(texts[row].length - 1);
              reused += reusedTokens;
            });
            texts = results.map(({ promptTokenIds, tokenIds }) => [...promptTokenIds, ...tokenIds]);
          }
          expect(reused).to.be.above(25);
        }
      });

      it("never shows a stop string, however its tokens fall", async () => {
        const script = [C, A, BC, LESS, ...CAT, AB, AB, C, A];
        const cases = [
          [["c<"], "cab", 4],
          [["b"], "ca", 3],
          [["bc", "abc"], "c", 3],
          [["猫a", "ax"], "cabc<", 8],
          [["abc<x", "babc"], "cabc<猫a", 10],
          [["ax"], "cabc<猫ababca", 12],
        ];
        for (const [stop, expected, count] of cases) {
          const model = modelOn(backend, { next: scripted(2, script) });
          const [state, parts] = [model.makeCache(), []];
          const result = await model.generate({ prompt: "c", stop, state, onText: (part) => parts.push(part) });
          expect([result.text, parts.join(""), result.pieces.join("")]).to.deep.equal(Array(3).fill(expected));
          expect(result.tokenIds).to.deep.equal([...script, EOS].slice(0, count));
          expect(result.stopReason).to.equal(count > script.length ? "endToken" : "stop");
          expect(state.contents.tokenIds).to.deep.equal([[BOS, C, ...script.slice(0, count - 1)]]);
        }
      });

      it("penalises each token of the prompt and the text once, and shows that", async () => {
        const prompts = [[A, B, A], [C]];
        const penalise = (logits, seen) => logits.map((x, id) => (!seen.includes(id) ? x : x < 0 ? x * 3 : x / 3));
        const results = await modelOn(backend).generate({ prompts, maxTokens: 20, topK: 1, repetitionPenalty: 3 });
        expect(results.map(({ tokenIds }) => tokenIds)).to.deep.equal(prompts.map((ids) => greedy(ids, 20, penalise)));
        for (const { steps, tokenIds } of results) expect(steps.map(({ token }) => token)).to.deep.equal(tokenIds);
        expect(String(results[0].steps[0])).to.include("repetition penalty 3 changed 2 logits");
      });
    });
  }

  it("gives each prompt draws of its own, which the others do not change", async () => {
    const options = { maxTokens: 12, endTokens: [] };
    const idsOf = async (traits, more) =>
      [await modelOn("cpu", traits).generate({ ...options, ...more })].flat().map(({ tokenIds }) => tokenIds.join());
    const prompts = Array(4).fill("a");
    const batch = await idsOf({}, { prompts, seed: 7 });
    expect(new Set(batch).size).to.equal(4);
    expect(await idsOf({ maxBatch: 1 }, { prompts, seed: 7 })).to.deep.equal(batch);
    expect(await idsOf({}, { prompts: ["a", "a"], seed: [7, 7], cache: false })).to.deep.equal([batch[0], batch[0]]);

    const { steps, tokenIds } = await modelOn("cpu").generate({ ...options, prompt: "a", seed: 7 });
    expect([tokenIds.join(), steps.map(({ token }) => token).join()]).to.deep.equal([batch[0], batch[0]]);
    expect(steps.map(({ explanation }) => explanation.draw)).to.deep.equal(tensor.rand([12], { seed: 7 }).toArray());
  });

  it("calls a processor once for each token, and shows what it cut", async () => {
    const [prompts, calls] = [
      [[A], [B, C]],
      [[], []],
    ];
    const logitsProcessor = (logits, { tokenIds, promptTokenIds, index }) => {
      calls[index].push(tokenIds.length);
      return logits.toArray().map((x, id) => ([...promptTokenIds, ...tokenIds].includes(id) ? -Infinity : x));
    };
    const ban = (logits, seen) => logits.map((x, id) => (seen.includes(id) ? -Infinity : x));
    const results = await modelOn("cuda").generate({ prompts, topK: 1, logitsProcessor });
    results.forEach(({ tokenIds }, row) => {
      expect(tokenIds).to.deep.equal(greedy(prompts[row], 64, ban));
      expect(calls[row]).to.deep.equal([...tokenIds.keys()]);
    });
    const [step] = results[1].steps;
    expect(String(step)).to.match(/logitsProcessor changed 2 logits, 2 to −∞\n.*→ cut[^]*── cut by logitsProcessor/);
    expect(draw([step, results[0].steps[0]])["text/plain"]).to.match(/^c +cut by logitsProcessor/m);
  });

  it("goes on with a conversation from the tokens that its reply was written in", async () => {
    const model = modelOn("cuda", { next: scripted(4, [A, B, LESS]) });
    const [state, chat] = [model.makeCache(), { opening: "c" }];
    const first = await model.generate({ messages: [user("b")], chat, state });
    expect(first.promptTokenIds).to.deep.equal([BOS, B, EOS, C]);
    expect(first.messages).to.deep.equal([user("b"), { role: "assistant", content: "ab<" }]);
    expect(draw([first])["text/html"]).to.match(/ab&(lt|#60);/);

    model.generate = modelOn("cuda", { next: scripted(3, [A, B, LESS]) }).generate;
    const { messages } = await model.generate({ messages: [user("b")], state });
    const [next, fresh] = [{ state }, {}].map((more) =>
      model.generate({ messages: [...messages, user("c")], ...more }),
    );
    expect(await next).to.deep.include({ promptTokenIds: [BOS, B, EOS, A, B, LESS, EOS, C, EOS], reusedTokens: 6 });
    expect((await fresh).promptTokenIds).to.deep.equal((await next).promptTokenIds);
    messages[1].content = "abc";
    const edited = await model.generate({ messages: [...messages, user("c")], state });
    expect(edited).to.deep.include({ promptTokenIds: [BOS, B, EOS, AB, C, EOS, C, EOS], reusedTokens: 3 });
  });

  it("continues an assistant's message, and starts no text twice", async () => {
    const model = modelOn("cpu", { next: scripted(4, [LESS]) });
    const asked = user([{ type: "text", text: "b" }]);
    const open = await model.generate({ messages: [asked, { role: "assistant", content: "c" }] });
    expect(open.messages).to.deep.equal([asked, { role: "assistant", content: "c<" }]);
    expect((await model.generate({ prompt: open.prompt })).promptTokenIds).to.deep.equal([BOS, B, EOS, C]);
  });

  it("says so when a step's logits were not kept", async () => {
    const result = await modelOn("cpu").generate({ prompt: "a", maxTokens: 3, endTokens: [], seed: 1, keepSteps: 2 });
    expect(result.steps[1].token).to.equal(result.tokenIds[1]);
    expect(() => result.steps[2]).to.throw("keepSteps: Infinity");
    expect(draw(result)["text/html"]).to.include("step 1,").and.not.include("step 2,");
  });

  it("takes transformers' spellings, or says what to write", async () => {
    const model = modelOn("cpu");
    for (const options of [{ do_sample: false, top_p: 0.9 }, { temperature: 0 }, { top_k: 1, eos_token_id: EOS }]) {
      const { tokenIds } = await model.generate({ prompt: tensor([[B]]), max_new_tokens: 5, ...options });
      expect(tokenIds).to.deep.equal(greedy([B], 5));
    }
    const cases = [
      [{ max_length: 9 }, "Write maxTokens"],
      [{ num_beams: 2 }, "no beam search"],
      [{ maxTokens: 1, max_new_tokens: 1 }, "give one of max_new_tokens and maxTokens"],
      [{ messages: [user("a")] }, "not prompt and messages"],
      [{ prompt: [user("a")] }, "A conversation goes in messages"],
      [{ prompt: undefined, prompts: ["a", 5] }, "prompts[1] must be"],
      [{ prompt: undefined, prompts: Array(4).fill("a"), state: model.makeCache() }, "there are 4"],
      [{ chat: { opening: "c" } }, "chat cannot apply"],
      [{ stop: [EOS] }, "ids go in endTokens"],
      [{ seed: [1, 2] }, "one for each of prompts"],
      [{ repetitionPenalty: 0 }, "must be positive"],
      [{ logitsProcessor: (_ids, scores) => scores }, "takes the logits first"],
      [{ logitsProcessor: () => {} }, "tensors do not change in place"],
      [{ logitsProcessor: (logits) => logits.slice([1]) }, "shape [11], but gave float32 [10]"],
    ];
    for (const [options, message] of cases)
      expect(await rejection(model.generate({ prompt: "a", ...options }))).to.include(message);
    expect(await rejection(model.generate("a"))).to.include("generate({ prompt })");
    expect(await model.generate({ prompts: [] })).to.deep.equal([]);
  });
});
