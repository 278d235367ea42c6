// MiniLM and ResNet-50 on the CPU in float32, beside ONNX Runtime. The peer gets the best of its graphs and batch sizes.
// METALBOOK_CASES is a pattern that picks among the rows.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { models, tensor } from "metalbook";
import sharp from "sharp";
import { LineProcess, median, threads } from "../support/line-process.js";
import { inRoot, MODELS_FOLDER as FOLDER } from "../support/paths.js";

const ROUNDS = 3;
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 100;

interface Case {
  readonly name: string;
  /** A function of peer.py. */
  readonly work: "embed" | "forward" | "classify";
  /** One for each call. */
  readonly inputs: readonly (number | string[])[];
  /** The batch sizes that the peer tries. */
  readonly batches: readonly number[];
}

interface Timing {
  readonly times: number[];
  readonly numbers: number[];
}

const WORDS = readFileSync(inRoot("docs/architecture-shaders.md"), "utf8").match(/\b[a-z]+\b/g)!;
const list = <T>(length: number, make: (at: number) => T): T[] => Array.from({ length }, (_, at) => make(at));

/** Each has from `least` to `most` words. */
function texts(name: string, calls: number, count: number, [least, most]: number[], batches: number[]): Case {
  const textAt = (at: number): string => {
    const start = (at * 131) % (WORDS.length - most);
    return WORDS.slice(start, start + least + ((at * 37) % (most - least + 1))).join(" ");
  };
  const inputs = list(calls, (call) => list(count, (at) => textAt(call * count + at)));
  return { name: `MiniLM embed, ${name}`, work: "embed", inputs, batches };
}

function casesWith(photo: string): Case[] {
  return [
    texts("1 text of 4 to 14 words", 100, 1, [4, 14], [1]),
    texts("1 text of 30 to 60 words", 40, 1, [30, 60], [1]),
    texts("1 text of 256 tokens", 10, 1, [300, 300], [1]),
    texts("64 texts of 4 to 24 words", 3, 64, [4, 24], [8, 32]),
    texts("32 texts of 20 to 200 words", 1, 32, [20, 200], [1, 4, 32]),
    { name: "ResNet-50 forward, 1 image", work: "forward", inputs: list(10, () => 1), batches: [1] },
    { name: "ResNet-50 forward, 8 images", work: "forward", inputs: [8, 8], batches: [1, 8] },
    { name: "ResNet-50 classify, 1 JPEG", work: "classify", inputs: list(10, () => [photo]), batches: [1] },
    {
      name: "ResNet-50 classify, 8 JPEGs",
      work: "classify",
      inputs: list(2, () => list(8, () => photo)),
      batches: [1, 8],
    },
  ];
}

export async function run(): Promise<void> {
  mkdirSync(FOLDER, { recursive: true });
  const photo = join(FOLDER, "photo.jpg");
  await sharp(inRoot("docs/images/weights.png")).resize(640, 480, { fit: "fill" }).jpeg().toFile(photo);
  const minilm = await models.load("hf:sentence-transformers/all-MiniLM-L6-v2", { device: "cpu" });
  const resnet = await models.load("hf:microsoft/resnet-50", { device: "cpu" });
  const ours = {
    embed: (input: unknown) => minilm.embed(input as string[]).data(),
    forward: (input: unknown) => resnet.forward(tensor.ones([input as number, 3, 224, 224], { device: "cpu" })).data(),
    classify: async (input: unknown) => (await resnet.classify(input as string[]))[0].map(({ score }) => score),
  };
  const timeOurs = async ({ work, inputs }: Case): Promise<Timing> => {
    const timing = { times: [] as number[], numbers: [] as number[] };
    for (const input of inputs) {
      const start = performance.now();
      const result = await ours[work](input);
      timing.times.push(performance.now() - start);
      timing.numbers = Array.from(result.slice(0, 5));
    }
    return timing;
  };

  const peer = LineProcess.python("models/encoders/peer.py", [FOLDER, threads]);
  const wanted = new RegExp(process.env.METALBOOK_CASES ?? "");
  console.log(`${"".padEnd(44)}  first pass ms   ours ms    ORT ms   speed`);
  for (const each of casesWith(photo).filter(({ name }) => wanted.test(name))) {
    const graphs = each.work === "embed" ? ["all-MiniLM-L6-v2", "all-MiniLM-L6-v2.fused"] : ["resnet-50"];
    const sides = [
      () => timeOurs(each),
      ...graphs.flatMap((model) => each.batches.map((batch) => () => peer.answer<Timing>({ ...each, model, batch }))),
    ];
    const timings = sides.map((): Timing[] => []);
    // The first round meets each shape for the first time.
    for (let round = 0; round <= ROUNDS; round++) {
      for (const [at, side] of sides.entries()) {
        await setTimeout(SETTLE_MS);
        timings[at].push(await side());
      }
    }
    const [[first], [theirs]] = timings;
    if (first.numbers.some((x, at) => !(Math.abs(x - theirs.numbers[at]) < 1e-3)))
      throw new Error(`${each.name}: we give ${first.numbers}, and the peer ${theirs.numbers}.`);
    const [own, ...others] = timings.map((rounds) => median(rounds.slice(1).flatMap(({ times }) => times)));
    const cold = first.times.reduce((sum, time) => sum + time) / first.times.length;
    const figures = [cold, own, Math.min(...others)].map((ms) => ms.toFixed(2).padStart(10)).join("");
    console.log(`${each.name.padEnd(49)}${figures}${(Math.min(...others) / own).toFixed(2).padStart(7)}×`);
  }
  peer.close();
}
