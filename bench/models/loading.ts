// From `load` to the first token in a new Jupyter kernel, beside transformers in a new ipykernel; and the peak memory
// of loading. Linux only.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { metal } from "metalbook";
import { LineProcess, median } from "../support/line-process.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const QUESTION = "What is the capital of France?";
const ROUNDS = 5;
const MEMORY_CASES: readonly (readonly [model: string, options: object])[] = [
  [MODEL, {}],
  [MODEL, { dtype: "float32" }],
  [MODEL, { weights: "int8" }],
  [MODEL, { weights: "int4" }],
  ["openai-community/gpt2", {}],
  ["openai-community/gpt2", { dtype: "bfloat16" }],
  ["openai-community/gpt2", { weights: "int8" }],
  ["openai-community/gpt2", { weights: "int4" }],
];

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

function cellsFor(backend: string): { ours: object; theirs: object } {
  const torchDevice = backend === "metal" ? "mps" : backend;
  return {
    ours: {
      argv: [process.execPath, here("../../../dist/main.js"), "{connection_file}"],
      code: `const model = await models.load("hf:${MODEL}", { device: "${backend}" });
const messages = [{ role: "user", content: "${QUESTION}" }];
await model.generate({ messages, maxTokens: 1, topK: 50, topP: 0.9 });`,
    },
    theirs: {
      code: `from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("${MODEL}")
model = AutoModelForCausalLM.from_pretrained("${MODEL}").to("${torchDevice}")
messages = [{"role": "user", "content": "${QUESTION}"}]
inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True, return_tensors="pt")
ids = model.generate(**inputs.to(model.device), max_new_tokens=1, do_sample=True, top_k=50, top_p=0.9)
print(tokenizer.decode(ids[0, -1]))`,
    },
  };
}

async function firstToken(): Promise<void> {
  const { backend } = metal.device;
  const { ours, theirs } = cellsFor(backend);
  const driver = LineProcess.python("models/loading/first_token.py", []);
  // Neither side asks the Hub whether its files are current, so the network is no part of the figures.
  const time = (side: object, variables: object = {}): Promise<number> =>
    driver.answer({ ...side, variables: { HF_HUB_OFFLINE: "1", ...variables } });
  const samples: number[][] = [[], [], []];
  try {
    for (const side of [ours, theirs]) await driver.answer({ ...side, variables: {} });
    for (let round = 0; round < ROUNDS; round++) {
      const empty = mkdtempSync(join(tmpdir(), "metalbook-bench-"));
      samples[0].push(await time(ours));
      samples[1].push(await time(ours, { METALBOOK_CACHE_DIR: empty }));
      samples[2].push(await time(theirs));
      rmSync(empty, { recursive: true });
    }
  } finally {
    driver.close();
  }
  const [warm, cold, peer] = samples.map(median);
  const versus = (seconds: number): string => `${seconds.toFixed(2)} s, ${(seconds / peer).toFixed(2)} times`;
  console.log(`  SmolLM2's first token on ${backend}: ${versus(warm)} transformers' ${peer.toFixed(2)} s`);
  console.log(`    with no shader compiled yet: ${versus(cold)}`);
}

export async function run(): Promise<void> {
  await firstToken();
  for (const [model, options] of MEMORY_CASES) {
    execFileSync(process.execPath, [here("loading/memory.js"), model, JSON.stringify(options)], { stdio: "inherit" });
  }
}
