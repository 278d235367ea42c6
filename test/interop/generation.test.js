import { writeFileSync } from "node:fs";
import { expect } from "chai";
import { models, sampling } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { python, useNotebookFolder } from "../support/notebooks.js";

const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
/** DistilBERT has only vocab.txt, and the folder "old" only GPT-2's vocab.json and merges.txt. */
const TOKENIZERS = [SMOL, DISTILBERT, "sentence-transformers/all-MiniLM-L6-v2", "old"];
const TEXTS = ["The cats sat on the mat, didn't they?", "naïve 猫 🙂", "a <|endoftext|> [MASK]\n\n b", "One"];
const PAIRS = ["Yes", "A longer second text than the first one is", "b c d e f g h", "Two"];
const ENCODINGS = [
  { padding: true },
  { padding: true, padding_side: "left", pad_to_multiple_of: 8, add_special_tokens: false },
  { padding: "max_length", max_length: 6, truncation: true },
  { padding: true, max_length: 5, truncation: true, truncation_side: "left" },
  { padding: true, text_pair: PAIRS },
  { padding: true, text_pair: PAIRS, max_length: 9, truncation: true },
  { padding: true, text_pair: PAIRS, max_length: 10, truncation: "longest_first" },
  { padding: true, text_pair: PAIRS, max_length: 17, truncation: "only_second" },
];

const TEMPLATES = {
  default:
    "{{ bos_token }}{% if enable_thinking is defined %}<think>{% endif %}\n{% for m in messages %}\n" +
    "  [{{ m.role | upper }}] {{ m.content | trim }}{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}[A]{% endif %}",
  tool_use: "{% for tool in tools %}{{ tool | tojson }}{% endfor %}{{ messages[-1].content }}",
};
const TALK = [
  { role: "user", content: " Hello\n" },
  { role: "assistant", content: "Well, " },
];
const TOOLS = [{ type: "function", function: { name: "météo", parameters: { days: 2 } } }];
const CHATS = [
  [SMOL, { add_generation_prompt: true }],
  [SMOL, { continue_final_message: true }],
  ...["named", "listed"].flatMap((name) =>
    [{}, { enable_thinking: false }, { continue_final_message: true }, { tools: TOOLS }].map((each) => [name, each]),
  ),
];

const PROMPTS = ["The cats sat on the mat, and then", "One", TALK.slice(0, 1)];
const GENERATIONS = [{}, { repetition_penalty: 1.5 }, { repetition_penalty: 0.7 }];

const PROGRAM = `
import json, os, shutil, torch, transformers
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer
given = json.load(open("given.json"))
os.mkdir("old")
for name in ("vocab.json", "merges.txt", "config.json"):
    shutil.copy(hf_hub_download("distilbert/distilgpt2", name), "old")

answers = dict(tokenizers={}, chats=[], generations=[])
for name in given["TOKENIZERS"]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    special = [getattr(tokenizer, role + "_token_id") for role in ("bos", "eos", "unk", "pad", "cls", "sep", "mask")]
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batches = []
    for options in given["ENCODINGS"]:
        tokenizer.truncation_side = options.get("truncation_side", "right")
        own = {key: value for key, value in options.items() if key != "truncation_side"}
        batch = tokenizer(given["TEXTS"], return_token_type_ids=True, **own)
        batches.append([batch[key] for key in ("input_ids", "attention_mask", "token_type_ids")])
    answers["tokenizers"][name] = dict(special=special, batches=batches)

smol = AutoTokenizer.from_pretrained("${SMOL}")
torch.manual_seed(0)
config = transformers.LlamaConfig(vocab_size=len(smol), hidden_size=32, intermediate_size=48, num_hidden_layers=2,
    num_attention_heads=4, initializer_range=0.3, tie_word_embeddings=True, eos_token_id=smol.eos_token_id)
model = transformers.LlamaForCausalLM(config).eval()
model.save_pretrained("tiny")
smol.save_pretrained("tiny")
rows = [smol(p).input_ids if isinstance(p, str) else smol.apply_chat_template(p, add_generation_prompt=True).input_ids
    for p in given["PROMPTS"]]
for options in given["GENERATIONS"]:
    write = lambda ids: model.generate(torch.tensor([ids]), max_new_tokens=24, do_sample=False, **options)[0, len(ids):]
    answers["generations"].append([write(ids).tolist() for ids in rows])

smol.chat_template = given["TEMPLATES"]
smol.save_pretrained("named")
smol.save_pretrained("listed", save_jinja_files=False)
opened = {name: AutoTokenizer.from_pretrained(name) for name in {name for name, _ in given["CHATS"]}}
for name, options in given["CHATS"]:
    render = lambda **more: opened[name].apply_chat_template(given["TALK"], **options, **more)
    answers["chats"].append([render(tokenize=False), render().input_ids])
print(json.dumps(answers))`;

describe("tokenizers and generation, against transformers", function () {
  this.timeout(300_000);
  const inFolder = useNotebookFolder();
  const opened = new Map();
  const open = (name) => {
    if (!opened.has(name)) opened.set(name, sampling.loadTokenizer(name.includes("/") ? `hf:${name}` : inFolder(name)));
    return opened.get(name);
  };
  let answers;
  before(() => {
    const given = { TOKENIZERS, TEXTS, ENCODINGS, TEMPLATES, TALK, CHATS, PROMPTS, GENERATIONS };
    writeFileSync(inFolder("given.json"), JSON.stringify(given));
    answers = python(PROGRAM, inFolder());
  });

  for (const name of TOKENIZERS) {
    it(`gives the same special tokens and batches, for ${name}`, async () => {
      const [tokenizer, { special, batches }] = [await open(name), answers.tokenizers[name]];
      const roles = ["bos", "eos", "unk", "pad", "cls", "sep", "mask"];
      expect(roles.map((role) => tokenizer[`${role}TokenId`] ?? null)).to.deep.equal(special);
      ENCODINGS.forEach((options, at) => {
        const ours = Object.values(tokenizer.batch(TEXTS, options)).map((each) => each.toArray());
        expect(ours, JSON.stringify(options)).to.deep.equal(batches[at]);
      });
    });
  }

  it("labels tokens with their text, or their bytes", async () => {
    expect((await open("old")).tokens("Hello there\n🙂")).to.deep.equal([
      "Hello",
      " there",
      "\n",
      "<0xF0><0x9F>",
      "<0x99><0x82>",
    ]);
  });

  it("applies chat templates, however they were saved", async () => {
    for (const [at, [name, options]] of CHATS.entries()) {
      const { applyChatTemplate } = await open(name);
      const ours = [applyChatTemplate(TALK, { ...options, tokenize: false }), applyChatTemplate(TALK, options)];
      expect(ours, `${name} ${JSON.stringify(options)}`).to.deep.equal(answers.chats[at]);
    }
  });

  onEveryDevice((device) => {
    it("writes in one batch what transformers writes for each prompt alone", async () => {
      const model = await models.load(inFolder("tiny"), { device: device() });
      expect(new Set(answers.generations.map(String)).size).to.equal(GENERATIONS.length);
      for (const [at, options] of GENERATIONS.entries()) {
        const ours = await model.generate({ prompts: PROMPTS, max_new_tokens: 24, do_sample: false, ...options });
        expect(ours.map(({ tokenIds }) => tokenIds)).to.deep.equal(answers.generations[at]);
      }
    });
  });
});
