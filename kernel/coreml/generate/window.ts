// How many tokens a sliding mask shows.

import { readFile } from "node:fs/promises";
import { checkInteger } from "../../base/validate.js";
import { locateFile } from "../../io/hub.js";
import type { Model } from "../model.js";
import type { Mask } from "./roles.js";
import { companionOf } from "./companions.js";

const isWindow = (size: unknown): size is number => Number.isSafeInteger(size) && (size as number) > 0;

/** From the metadata, or else from the config of the model that it was converted from. */
async function ownWindow(model: Model): Promise<unknown> {
  const entries = Object.entries(model.description.metadata.userDefined);
  const stated = entries.find(([key]) => /(^|\.)sliding_?window(_?size)?$/i.test(key));
  if (stated) return Number(stated[1]);
  const location = companionOf(model, "config.json");
  if (!location) return undefined;
  const config = JSON.parse(await readFile(await locateFile("generate", location), "utf8"));
  return (config.text_config ?? config).sliding_window;
}

/** The window of each mask that has one. A model with only one mask for its scores takes the option there. */
export async function windowsOf(model: Model, masks: readonly Mask[], asked: unknown): Promise<Map<Mask, number>> {
  const [sliding, added] = [masks.find(({ slides }) => slides), masks.filter(({ isAdded }) => isAdded)];
  if (asked !== undefined) {
    const size = checkInteger("generate", "slidingWindow", asked, 1, 2 ** 31);
    if (sliding || added.length === 1) return new Map([[sliding ?? added[0], size]]);
    throw new TypeError("generate: slidingWindow cannot apply, since the model takes no sliding mask.");
  }
  if (!sliding) return new Map();
  let cause: unknown;
  const size = await ownWindow(model).catch((error: unknown) => void (cause = error));
  if (isWindow(size)) return new Map([[sliding, size]]);
  throw new TypeError(
    `generate: the model takes a sliding mask, "${sliding.feature.name}", and does not say how wide its window is. ` +
      `Give the sliding_window of its config, as in { slidingWindow: 512 }.${cause ? ` (${(cause as Error).message})` : ""}`,
    { cause },
  );
}
