import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { findOrInstallConverter } from "./export-environment.js";
import { packageRoot } from "./paths.js";

const WEIGHTS = ["float16", "int8", "int4"];

/** `metalbook export` */
export function run(args: string[]): number {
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
  const model = positionals[0].replace(/^hf:/, "");
  const output = resolve(values.output ?? `${basename(resolve(model))}.mlpackage`);
  if (!output.endsWith(".mlpackage")) throw new Error(`The output's name must end in .mlpackage, and is ${output}.`);
  if (!WEIGHTS.includes(values.weights)) throw new Error(`--weights is one of ${WEIGHTS.join(", ")}.`);
  if (!/^[1-9]\d*$/.test(values.context ?? "1")) throw new Error("--context is a number of tokens.");
  if (existsSync(output) && !values.force) throw new Error(`${output} exists. Pass --force to replace it.`);
  if (existsSync(output) && !existsSync(join(output, "Manifest.json"))) {
    throw new Error(`${output} is not a Core ML package, so it is left as it is.`);
  }

  const python = findOrInstallConverter();
  console.log(`Converting ${model}`);
  mkdirSync(dirname(output), { recursive: true });
  // Beside the output, so that the finished package can take its place in one step.
  const scratch = mkdtempSync(join(dirname(output), ".export-"));
  // Ctrl+C reaches the converter too. Outliving it lets this process tidy up.
  process.on("SIGINT", () => {});
  try {
    const made = join(scratch, "model.mlpackage");
    const script = join(packageRoot, "kernel", "cli", "export_decoder.py");
    const env = { ...process.env, TMPDIR: scratch, TQDM_DISABLE: "1" };
    const { status, error } = spawnSync(python, [script, model, made, values.context ?? "0", values.weights], {
      stdio: "inherit",
      env,
    });
    if (status !== 0)
      throw new Error(`${model} could not be exported${error ? `: ${error.message}` : "; the reason is above"}.`);
    if (existsSync(output)) renameSync(output, join(scratch, "replaced"));
    renameSync(made, output);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  console.log(`Wrote ${output}`);
  return 0;
}
