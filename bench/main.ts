// `npm run bench` runs every suite; `npm run bench -- NAME…` runs those named. A suite is a module that exports `run`.
import { existsSync, readdirSync } from "node:fs";

const sources = new URL("../../bench/", import.meta.url);
const suites = readdirSync(sources)
  .filter((file) => file.endsWith(".ts") && file !== "main.ts")
  .map((file) => file.slice(0, -".ts".length));

for (const name of process.argv.length > 2 ? process.argv.slice(2) : suites) {
  if (!existsSync(new URL(`${name}.ts`, sources))) {
    throw new Error(`There is no benchmark "${name}". These exist: ${suites.join(", ")}.`);
  }
  console.log(`\n${name}`);
  const suite = (await import(`./${name}.js`)) as { run(): Promise<void> };
  await suite.run();
}
