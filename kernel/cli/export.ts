import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { parseArgs } from "node:util";
import { checkDestination } from "../coreml/export/package.js";
import { coreml, models } from "../index.js";

const WEIGHTS = ["float16", "int8", "int4"] as const;

/** `metalbook export` */
export async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      output: { type: "string", short: "o" },
      context: { type: "string" },
      weights: { type: "string", default: "float16" },
      force: { type: "boolean" },
    },
  });
  if (positionals.length !== 1) throw new Error("Name one model, as in: metalbook export distilbert/distilgpt2");
  const name = positionals[0].replace(/^hf:/, "");
  const output = resolve(values.output ?? `${basename(resolve(name))}.mlpackage`);
  const weights = WEIGHTS.find((each) => each === values.weights);
  if (!weights) throw new Error(`--weights is one of ${WEIGHTS.join(", ")}.`);
  if (!/^[1-9]\d*$/.test(values.context ?? "1")) throw new Error("--context is a number of tokens.");
  if (existsSync(output) && !values.force) throw new Error(`${output} exists. Pass --force to replace it.`);
  checkDestination(output);

  console.log(`Converting ${name}`);
  const isOnHub = positionals[0] !== name || (!existsSync(name) && /^\w/.test(name));
  await coreml.export(await models.load(isOnHub ? `hf:${name}` : name), output, {
    weights: weights === "float16" ? undefined : weights,
    context: values.context === undefined ? undefined : Number(values.context),
    metadata: { description: name, userDefined: { "co.huggingface.exporters.name": name } },
  });
  console.log(`Wrote ${output}`);
  return 0;
}
