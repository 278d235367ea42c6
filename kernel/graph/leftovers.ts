// A value that its graph did not compute holds on to all that it came from, such as that step's weights. That costs
// nothing if the program drops it. One that the program turns out to keep, as in a list of accuracies, is computed.

import { newWatchId } from "../device/allocations.js";
import { collections } from "../device/garbage.js";
import type { Watcher } from "../device/backend.js";
import { recorder } from "./commands.js";
import type { Value } from "./value.js";

export const HELD: unique symbol = Symbol("held");

/** What a program can keep a value by: a tensor. */
export interface Holder {
  readonly [HELD]: Value | undefined;
}

interface Watched {
  readonly id: number;
  readonly watcher: Watcher;
  /** How many full collections there had been. */
  readonly since: number;
}

let watched: Watched[] = [];
let lastLook = 0;

export function watchHolders(holders: readonly Holder[]): void {
  const pending = holders.filter((holder) => holder[HELD]?.graph);
  if (pending.length === 0) return;
  const [{ watcher }, id] = [pending[0][HELD]!.device.driver, newWatchId()];
  watcher.watchAll(id, pending);
  watched.push({ id, watcher, since: collections.full });
}

/** Only what has to be stored is computed. Elementwise work stays lazy, so no result depends on when this runs. */
export function computeSurvivors(): void {
  if (lastLook === collections.all || recorder.current) return;
  lastLook = collections.all;
  watched = watched.filter(({ id, watcher, since }) => {
    const alive = watcher.alive(id) as Holder[];
    if (alive.length > 0 && since === collections.full) return true;
    for (const { [HELD]: value } of alive) value?.graph?.resolve(value);
    watcher.unwatchAll(id);
    return false;
  });
}
