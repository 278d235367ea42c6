// Compares models with transformers' in float32. One Python process answers a whole list of cases.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { tensor } from "metalbook";
import { PYTHON } from "./notebooks.js";
import { weightsFor } from "./torch.js";

const SCRIPT = fileURLToPath(new URL("../interop/models/reference.py", import.meta.url));

/**
 * Has transformers answer the cases that `makeCases(root)` gives, by name, before a suite. A case has:
 * - `class`, in transformers, and either the `config` of a tiny random model, or the `source` of a real one
 * - `inputs`, tensors by transformers' names, and `output`, the name of its result if that is not "logits"
 * - optionally `gradients: false`, `training`, `shardBytes`, and a `prompt` of ids with `maxTokens`
 * - or a `task` of pipelines.py in place of `inputs`, and `files` to write beside the config
 *
 * Call the result with a name for `{ folder, inputs, output, gradients, greedy }`. A tiny model is in `folder`.
 */
export function useTransformers(makeCases) {
  let root;
  const folders = new Map();
  before(async function () {
    this.timeout(600_000);
    root = mkdtempSync(join(tmpdir(), "metalbook-transformers-"));
    const task = [];
    for (const [name, { config, inputs = {}, files = {}, ...rest }] of Object.entries(await makeCases(root))) {
      const folder = join(root, String(folders.size));
      folders.set(name, folder);
      mkdirSync(folder);
      if (config) writeFileSync(join(folder, "config.json"), JSON.stringify(config));
      for (const [file, contents] of Object.entries(files)) writeFileSync(join(folder, file), contents);
      await tensor.save(join(folder, "inputs.safetensors"), inputs);
      task.push({ gradients: true, ...rest, folder });
    }
    execFileSync(PYTHON, [SCRIPT], { input: JSON.stringify(task) });
  });
  after(() => rmSync(root, { recursive: true, force: true }));
  return async (name) => {
    const folder = folders.get(name);
    const { output, greedy, ...rest } = await tensor.load(join(folder, "expected.safetensors"));
    const gradients = Object.fromEntries(Object.entries(rest).map(([key, each]) => [key.split("/")[1], each]));
    const inputs = await tensor.load(join(folder, "inputs.safetensors"));
    return { folder, inputs, output, gradients, greedy: greedy?.toArray() };
  };
}

const largest = (numbers) => numbers.reduce((most, x) => Math.max(most, Math.abs(x)), 0);

/** No element may be off by more than `tolerance` times the largest, or times `floor` if that is more. */
export function expectNear(what, actual, expected, tolerance = 1e-4, floor = 0) {
  expect(actual.shape, `the shape of ${what}`).to.deep.equal(expected.shape);
  const [got, wanted] = [actual.data(), expected.data()];
  const error = largest(wanted.map((x, at) => x - got[at]));
  expect(error, `the error of ${what}`).to.be.at.most(tolerance * Math.max(largest(wanted), floor));
}

/** `forward()` runs the model on the case's inputs. Padded positions are left out of the comparison. */
export function expectOutputAndGradients(model, forward, { inputs, output, gradients }, tolerance = 1e-4) {
  const mask = output.shape.length === 3 && inputs.attention_mask?.expandDims(-1).astype("float32");
  const masked = () => (mask ? forward().mul(mask) : forward());
  expectNear("the output", masked(), output, tolerance);
  if (Object.keys(gradients).length === 0) return;
  const ours = tensor.grad(() => masked().mul(weightsFor(output.shape)).sum())(model);
  expect(Object.keys(ours)).to.have.members(Object.keys(gradients));
  // Some, such as that of the keys' bias, are zero but for rounding.
  const floor = largest(Object.values(gradients).map((each) => largest(each.data()))) / 100;
  for (const name in gradients) expectNear(`the gradient of ${name}`, ours[name], gradients[name], tolerance, floor);
}
