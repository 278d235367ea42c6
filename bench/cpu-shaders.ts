// Users' shaders on cpu: helpers, SIMD matrices, compile times and samplers. METALBOOK_BENCH picks parts by a pattern.
import { metal } from "metalbook";
import { compileTimes } from "./cpu-shaders/compile-times.js";
import { helpers } from "./cpu-shaders/helpers.js";
import { matrices } from "./cpu-shaders/matrices.js";
import { type Case, compare } from "./shaders/measure.js";

async function filters(): Promise<object> {
  const image = { inputs: 1, inputLength: 4 << 20, outputLength: 4 << 20, threads: [1024, 1024], threadgroup: [32, 8] };
  const cases = (["rgba8Unorm", "rgba32Float"] as const).flatMap((format): Case[] =>
    ["nearest_filter", "linear_filter"].map((name) => ({ ...image, name, format })),
  );
  const results = await compare(metal.device, "PoCL", cases);
  return Object.fromEntries(cases.map(({ name, format }, at) => [`${name}, ${format}`, results[at]]));
}

export async function run(): Promise<void> {
  const [wanted, usual] = [new RegExp(process.env.METALBOOK_BENCH ?? ""), metal.device];
  metal.use("cpu");
  for (const [name, part] of Object.entries({ helpers, matrices, compileTimes, filters })) {
    if (wanted.test(name)) console.table(await part());
  }
  metal.use(usual.backend);
}
