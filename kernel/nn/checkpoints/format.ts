// What a checkpoint keeps beside its tensors, as text in the metadata of its safetensors file. See docs/training.md.

import { restoreMathRandom, savedMathRandom } from "../../base/provenance/math-random.js";
import { defaultSeed } from "../../base/provenance/seeds.js";
import { quote } from "../../base/validate.js";
import type { Source } from "../../io/entry.js";
import { randomState } from "../../ops/random/random.js";
import { isRecord } from "../../tensor/tree.js";
import type { GradScalerStatistics } from "../mixed-precision.js";

const VERSION = 1;
const KEYS = {
  version: "metalbook.checkpoint",
  contents: "metalbook.contents",
  ties: "metalbook.ties",
  random: "metalbook.random",
};

/** The structure that was saved. JSON's own values stand for themselves. */
export type Outline = null | boolean | number | string | readonly Outline[] | Tagged;

export type Tagged =
  | { readonly kind: "record"; readonly entries: Readonly<Record<string, Outline>> }
  | { readonly kind: "number" | "bigint"; readonly text: string }
  | { readonly kind: "undefined" | "tensor" }
  /** `names` are those of its tensors, after its own path. `loose` are an optimizer's parameters that no layer holds. */
  | { readonly kind: "layer"; readonly names: readonly string[] }
  | {
      readonly kind: "optimizer";
      readonly type: string;
      readonly names: readonly string[];
      readonly loose: readonly string[];
    }
  | { readonly kind: "scaler"; readonly statistics: GradScalerStatistics };

interface Random {
  readonly seed: string;
  readonly stream: number;
  readonly sideStream: number;
  readonly math: readonly number[];
}

export interface Description {
  readonly contents: Outline;
  /** For a tensor that is in several places, each later name with the first. */
  readonly ties: Readonly<Record<string, string>>;
  readonly random: Random;
}

export function currentRandom(): Random {
  const { seed = defaultSeed(), stream, sideStream } = randomState;
  return { seed: String(seed), stream, sideStream, math: savedMathRandom() };
}

export function restoreRandom({ seed, stream, sideStream, math }: Random): void {
  Object.assign(randomState, { seed: BigInt(seed), stream, sideStream });
  restoreMathRandom(math);
}

export function toMetadata({ contents, ties, random }: Description): Record<string, string> {
  return {
    [KEYS.version]: String(VERSION),
    [KEYS.contents]: JSON.stringify(contents),
    [KEYS.ties]: JSON.stringify(ties),
    [KEYS.random]: JSON.stringify(random),
  };
}

const isCount = (item: unknown): boolean => Number.isSafeInteger(item) && (item as number) >= 0;
const areStrings = (list: unknown): boolean => Array.isArray(list) && list.every((item) => typeof item === "string");
const isDigits = (text: unknown): boolean => typeof text === "string" && /^-?\d+$/.test(text);

function isOutline(item: unknown): boolean {
  if (Array.isArray(item)) return item.every(isOutline);
  if (!isRecord(item)) return true;
  const { kind, entries, text, type, names, loose, statistics } = item;
  switch (kind) {
    case "record":
      return isRecord(entries) && Object.values(entries).every(isOutline);
    case "number":
      return typeof text === "string";
    case "bigint":
      return isDigits(text);
    case "layer":
      return areStrings(names);
    case "optimizer":
      return typeof type === "string" && areStrings(names) && areStrings(loose);
    case "scaler": {
      const { scale, steps, skippedSteps, growths, stepsSinceChange } = isRecord(statistics)
        ? statistics
        : { scale: 0 };
      return typeof scale === "number" && scale > 0 && [steps, skippedSteps, growths, stepsSinceChange].every(isCount);
    }
    default:
      return kind === "undefined" || kind === "tensor";
  }
}

function isRandom(item: unknown): boolean {
  if (!isRecord(item) || !isDigits(item.seed) || !isCount(item.stream) || !isCount(item.sideStream)) return false;
  return Array.isArray(item.math) && item.math.length === 4 && item.math.every(Number.isInteger);
}

export function fromMetadata(source: Source, metadata: Readonly<Record<string, unknown>>): Description {
  const version = metadata[KEYS.version];
  if (version === undefined) {
    throw source.fault("it holds tensors, but is not a checkpoint. Write model.load(await tensor.load(path))");
  }
  if (Number(version) > VERSION) {
    throw source.fault(
      `it is a checkpoint of version ${version}, and this Metalbook reads up to version ${VERSION}. Update Metalbook`,
    );
  }
  const damaged = (key: string): Error => source.fault(`it is damaged: its metadata's ${quote(key)} cannot be read`);
  if (version !== String(VERSION)) throw damaged(KEYS.version);
  const parse = <Part>(key: string, isValid: (part: unknown) => boolean): Part => {
    try {
      const part: unknown = JSON.parse(metadata[key] as string);
      if (isValid(part)) return part as Part;
    } catch {
      // It is refused below.
    }
    throw damaged(key);
  };
  return {
    contents: parse(KEYS.contents, (part) => isRecord(part) && part.kind === "record" && isOutline(part)),
    ties: parse(KEYS.ties, (part) => isRecord(part) && areStrings(Object.values(part))),
    random: parse(KEYS.random, isRandom),
  };
}
