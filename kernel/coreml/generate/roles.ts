// Works out what each input of a language model should hold, or else asks.

import { quote } from "../../base/validate.js";
import { describeType } from "../describe.js";
import type { Feature } from "../format/description.js";
import type { Model } from "../model.js";
import { wiringOf } from "./wiring.js";

export interface Mask {
  readonly feature: Feature;
  /** Whether it is added to the scores. Otherwise its ones mark the real tokens. */
  readonly isAdded: boolean;
  /** Whether it has a row for each token, and not one for all. */
  readonly isByToken: boolean;
  /** Whether it hides all but the latest tokens. */
  readonly slides: boolean;
}

export interface Roles {
  readonly ids: Feature;
  readonly masks: readonly Mask[];
  readonly positions: readonly Feature[];
  /** The outputs that, side by side, are the logits. */
  readonly logits: readonly string[];
}

const SLIDING = /sliding|local|window|\bswa\b/;
const FULL = /causal|full|global/;
/** These make a mask, or a position, one of something other than the text so far. */
const OTHERS =
  /encoder|cross|memory|\bsrc\b|source|update|write|chunk|block|key padding|head|image|vision|audio|prefix|type|relative|ring|\b(end|last|max|cos|sin|bias|embed\w*)\b/;
const POSITION = /\bpos(\b|ition|id)|pos(ition)?s?\b/;
const IDS = /^(decoder )?(input ?ids?|tokens?( ids?)?|ids)$/;

/** "slidingAttention_mask2" gives "sliding attention mask 2". */
const wordsOf = ({ name }: Feature): string =>
  name
    .replace(/([a-z])([A-Z\d])/g, "$1 $2")
    .replace(/[\W_]+/g, " ")
    .toLowerCase();

export function cannotFill(feature: Feature, reason: string): TypeError {
  return new TypeError(
    `generate: cannot tell what the input "${feature.name}" (${describeType(feature)}) should hold: ${reason}. ` +
      `Give it, as in { inputs: { ${feature.name}: value } }, or as a function of each step's { start, count, length }.`,
  );
}

function hasRows({ shape, shapeRange, enumeratedShapes = [shape!] }: Feature): boolean {
  const rows = shapeRange ? [shapeRange.at(-2)?.[1]] : enumeratedShapes.map((each) => each.at(-2));
  return rows.some((count = 1) => count > 1);
}

/** The mask, or the reason why it is not one that can be made. */
function maskFor(feature: Feature, ids: Feature, { graph }: Model): Mask | string {
  const [words, rank] = [wordsOf(feature), feature.shape!.length];
  const use = wiringOf(graph)?.useOf(feature.name);
  if (OTHERS.test(words)) return "its name is not that of a mask of the text so far";
  // Rows that the ids have too are a batch.
  const isByToken = hasRows(feature) && (rank > 2 || !hasRows(ids));
  const isAdded = rank > 2 ? (use ? use !== "transformed" : feature.dtype!.startsWith("float")) : use === "scores";
  if (!isAdded && (rank > 2 || isByToken))
    return "the model does not add it to the scores, so its ones may either show tokens or hide them";
  const slides = SLIDING.test(words);
  return slides && !isAdded
    ? "it is a sliding mask that is not added to the scores"
    : { feature, isAdded, isByToken, slides };
}

function checkDistinct(masks: readonly Mask[]): void {
  for (const mask of masks) {
    const twin = masks.find(
      (other) => other !== mask && other.isAdded === mask.isAdded && other.slides === mask.slides,
    );
    if (twin && (mask.slides || !FULL.test(wordsOf(mask.feature))))
      throw cannotFill(mask.feature, `nothing says how it differs from "${twin.feature.name}"`);
  }
}

function logitsOf({ description: { outputs } }: Model, asked: unknown): string[] {
  const arrays = outputs.filter(({ type }) => type === "multiArray").map(({ name }) => name);
  if (asked !== undefined) {
    const names = [asked].flat() as string[];
    if (names.length > 0 && names.every((name) => arrays.includes(name))) return names;
    throw new RangeError(`generate: logits must name outputs among ${arrays.join(", ")}, but is ${quote(asked)}.`);
  }
  const named = arrays.filter((name) => /logits/i.test(name));
  if (named.length <= 1) return (named.length > 0 ? named : arrays).slice(0, 1);
  if (named.includes("logits") && !named.some((name) => /\d$/.test(name))) return ["logits"];
  throw new TypeError(
    `generate: several outputs may be the logits: ${named.join(", ")}. Name one, as in { logits: "${named[0]}" }, ` +
      "or list the parts of the vocabulary in order.",
  );
}

/** `given` are the inputs that the caller fills. An optional one that cannot be worked out keeps its default. */
export function rolesOf(model: Model, given: ReadonlySet<string>, askedLogits: unknown): Roles {
  const { inputs } = model.description;
  const [maskLike, positions, rest] = [[] as Feature[], [] as Feature[], [] as Feature[]];
  const unknown = new Map<Feature, string>();
  for (const feature of inputs.filter(({ name }) => !given.has(name))) {
    const [words, isArray] = [wordsOf(feature), feature.type === "multiArray" && feature.shape !== undefined];
    if (isArray && words.includes("mask")) maskLike.push(feature);
    else if (isArray && POSITION.test(words)) {
      if (OTHERS.test(words) || SLIDING.test(words))
        unknown.set(feature, "its name is not that of the tokens' positions");
      else positions.push(feature);
    } else if (!feature.optional) rest.push(feature);
  }
  const named = rest.filter((feature) => IDS.test(wordsOf(feature)));
  const ids = rest.length === 1 ? rest[0] : (named.find(({ name }) => /^decoder/i.test(name)) ?? named[0]);
  const logits = logitsOf(model, askedLogits);
  if (ids?.type !== "multiArray" || !ids.shape || ids.shape.length > 2 || logits.length === 0) {
    throw new TypeError(
      `generate: ${model.name} does not look like a language model, which takes token ids, and perhaps a mask and ` +
        `positions, and gives logits. It takes ${inputs.map((input) => `${input.name}: ${describeType(input)}`).join("; ")}.`,
    );
  }
  const masks = maskLike.flatMap((feature) => {
    const mask = maskFor(feature, ids, model);
    return typeof mask === "string" ? (unknown.set(feature, mask), []) : mask;
  });
  for (const feature of rest) if (feature !== ids) unknown.set(feature, "it is not the tokens, a mask or positions");
  // Beside a decoder's own ids, the plain names are the encoder's.
  if (/^decoder/i.test(ids.name) && inputs.some((input) => input !== ids && IDS.test(wordsOf(input)))) {
    for (const feature of [...masks.map((mask) => mask.feature), ...positions])
      if (!/decoder|cache|causal/i.test(feature.name)) throw cannotFill(feature, "it may be the encoder's");
  }
  for (const [feature, reason] of unknown) if (!feature.optional) throw cannotFill(feature, reason);
  checkDistinct(masks);
  return { ids, masks, positions, logits };
}
