import type { LoadedFile } from "../base/provenance/files.js";
import { describeFile, factsOf, type ProvenanceRecord } from "../base/provenance/provenance.js";

const MOST_FILES_SHOWN = 10;

/** A hash is compared only if both sides have it. */
function isSame(a: LoadedFile, b: LoadedFile): boolean {
  const agree = (hash: "sha256" | "sample"): boolean => !a[hash] || !b[hash] || a[hash] === b[hash];
  return a.bytes === b.bytes && a.revision === b.revision && agree("sha256") && agree("sample");
}

function compareFiles(was: readonly LoadedFile[], now: readonly LoadedFile[], isComplete: boolean): string[] {
  const lines = [...new Set([...was, ...now].map(({ path }) => path))].flatMap((path) => {
    const [before, after] = [was, now].map((files) => files.filter((file) => file.path === path));
    if (!isComplete) after.splice(before.length);
    if (before.length === after.length && before.every((file, at) => isSame(file, after[at]))) return [];
    const [old, fresh] = [before, after].map((files) => files.map(describeFile).join(", then ") || "not loaded");
    return [`${path}: ${old} → ${fresh}`];
  });
  const more = lines.splice(MOST_FILES_SHOWN).length;
  return more > 0 ? [...lines, `… and ${more} more files`] : lines;
}

/**
 * A line for each change. A record that came with an output is not complete: it knows only what came before it. One
 * in format 1 lacks the files that were imported, or read with `fs`.
 */
export function compareProvenance(
  was: ProvenanceRecord,
  now: ProvenanceRecord,
  isComplete: boolean,
  hasAllFiles: boolean = isComplete,
): string[] {
  const upToThen = {
    ...now,
    devices: now.devices.slice(0, was.devices.length),
    seeds: { ...now.seeds, given: now.seeds.given.slice(0, was.seeds.given.length) },
  };
  const [before, after] = [was, isComplete ? now : upToThen].map((record) => new Map(factsOf(record)));
  const isSeedIdle = !now.seeds.defaultWasUsed || was.seeds.default === now.seeds.default;
  const facts = [...before].flatMap(([name, text]) => {
    const fresh = after.get(name) ?? text;
    return text === fresh || (name === "default seed" && isSeedIdle) ? [] : [`${name}: ${text} → ${fresh}`];
  });
  const others =
    hasAllFiles && was.otherFiles?.sha256 !== now.otherFiles?.sha256
      ? ["a file other than the 1,000 that are named"]
      : [];
  return [...facts, ...compareFiles(was.files ?? [], now.files ?? [], hasAllFiles), ...others];
}
