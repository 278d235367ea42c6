// Pairs a checkpoint's tensors with a blank model's.

import { groupBy } from "../base/group-by.js";
import { isFloat } from "../graph/dtype.js";
import { formatShape, sameShape } from "../graph/shape.js";
import { plainName } from "../base/missing-properties.js";
import { ALL_FIELDS } from "../nn/layers/module.js";
import { zeros } from "../tensor/create.js";
import type { Field } from "../tensor/parameters/owners.js";
import type { Architecture } from "./architecture.js";
import type { Blank } from "./build.js";
import { areCopies, type Checkpoint, type Entry } from "./checkpoint.js";
import type { Folder } from "../io/folder.js";

const MOST_LISTED = 4;
/** What a new head replaces. Names here have no base prefix. */
const OLD_HEAD = /^(classifier|qa_outputs)\./;
/** What starts at random, unless the checkpoint has it. */
const NEW_HEAD = /^(classifier|pre_classifier|pooler)\./;

export function listed(names: readonly string[]): string {
  const rest = names.length > MOST_LISTED ? `, and ${names.length - MOST_LISTED} more` : "";
  return names.slice(0, MOST_LISTED).join(", ") + rest;
}

/** Without the base prefix, or the one that torch.compile adds. */
function bareName({ basePrefix }: Architecture, name: string): string {
  const plain = name.replace(/^_orig_mod\./, "");
  return plain.startsWith(`${basePrefix}.`) ? plain.slice(basePrefix.length + 1) : plain;
}

/** The fields whose tensors a checkpoint holds. */
export function storedFields({ model, architecture }: Blank): Field[] {
  return model[ALL_FIELDS]("models.load").filter(({ name }) => !architecture.elsewhere?.test(name));
}

function dropAbsentLayers({ model, architecture }: Blank, names: readonly string[]): void {
  for (const path of architecture.optional ?? []) {
    if (names.some((name) => bareName(architecture, name).startsWith(`${path}.`))) continue;
    if (Reflect.get(model, path)) Reflect.set(model, path, undefined);
  }
}

/** The field for each name of the checkpoint that the model uses. */
function matchNames(blank: Blank, names: readonly string[], folder: Folder, hasNewHead: boolean): Map<string, Field> {
  const { model, architecture } = blank;
  dropAbsentLayers(blank, names);
  const fields = storedFields(blank);
  const byName = new Map(fields.map((field) => [plainName(bareName(architecture, field.name)), field]));
  const matches = new Map<string, Field>();
  const unknown: string[] = [];
  for (const name of names) {
    const bare = bareName(architecture, architecture.rename?.(name) ?? name);
    if (hasNewHead && OLD_HEAD.test(bare)) continue;
    const field = byName.get(plainName(bare));
    if (field) matches.set(name, field);
    else if (!architecture.unused?.test(bare) && !name.endsWith(".num_batches_tracked")) unknown.push(name);
  }
  const found = new Set(Array.from(matches.values(), ({ tensor }) => tensor));
  const missing = fields
    .filter(({ name, tensor }) => !found.has(tensor) && !(hasNewHead && NEW_HEAD.test(bareName(architecture, name))))
    .map(({ name }) => name);
  const problems = [
    ...(missing.length > 0 ? [`lacks ${listed(missing)}`] : []),
    ...(unknown.length > 0 ? [`has ${listed(unknown)}, which the config's ${model.constructor.name} does not`] : []),
  ];
  if (problems.length > 0) throw folder.fault(`the checkpoint ${problems.join("; and it ")}`);
  return matches;
}

function checkEntry({ name, dtype, shape }: Entry, { tensor }: Field, folder: Folder): void {
  if (isFloat(tensor.dtype) && (dtype === "float64" || dtype === "complex128" || !isFloat(dtype))) {
    throw folder.fault(`${name} is ${dtype}, but weights must be float32, float16 or bfloat16`);
  }
  if (sameShape(shape, tensor.shape)) return;
  throw folder.fault(`${name} has shape ${formatShape(shape)}, but the config asks for ${formatShape(tensor.shape)}`);
}

/** The entry for each of the model's tensors, by the name of each field that holds it. A new head has none. */
export async function matchEntries(
  blank: Blank,
  checkpoint: Checkpoint,
  folder: Folder,
  hasNewHead: boolean,
): Promise<Map<string, Entry>> {
  const matches = matchNames(blank, checkpoint.names, folder, hasNewHead);
  const pairs: { field: Field; entry: Entry }[] = [];
  for await (const entries of checkpoint.shards()) {
    for (const entry of entries) {
      const field = matches.get(entry.name);
      if (!field) continue;
      checkEntry(entry, field, folder);
      pairs.push({ field, entry });
    }
  }
  for (const [tensor, [first, ...others]] of groupBy(pairs, ({ field }) => field.tensor)) {
    for (const { field, entry } of others) {
      if (await areCopies(first.entry, entry)) continue;
      if (field === first.field)
        throw folder.fault(`${first.entry.name} and ${entry.name} are two values of one weight`);
      // The config ties them, but they were trained apart. transformers keeps both too.
      field.put(zeros(tensor.shape, { device: tensor.device }));
    }
  }
  const byTensor = new Map(pairs.map(({ field, entry }) => [field.tensor, entry]));
  return new Map(
    storedFields(blank).flatMap(({ name, tensor }) => (byTensor.has(tensor) ? [[name, byTensor.get(tensor)!]] : [])),
  );
}
