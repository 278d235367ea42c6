// Pretrained models beside their peers. docs/models-speed.md says what each part needs. METALBOOK_BENCH is a pattern
// that picks among the parts, each of which is a file in models/ that exports `run`.

const PARTS: readonly string[] = ["loading", "encoders", "own-decoder", "cpu-decoding", "gpu-decoding"];

export async function run(): Promise<void> {
  const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
  for (const name of PARTS.filter((part) => wanted.test(part))) {
    console.log(`${name}:`);
    await ((await import(`./models/${name}.js`)) as { run(): Promise<void> }).run();
  }
}
