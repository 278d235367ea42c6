import type { Buffer } from "../device/buffer.js";
import { capture } from "../device/capture.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

/** Reads the fault, if there was one. */
export type Explain = (status: Buffer) => string | undefined;

/** A fault that only a shader can see, such as a bad index. It is reported when a result is read, to spare a wait. */
export class Check {
  #isPending = true;
  #fault: string | undefined;

  /** Takes over `status`. */
  constructor(
    readonly status: Buffer,
    readonly explain: Explain,
  ) {}

  get passed(): boolean {
    return !this.#isPending && this.#fault === undefined;
  }

  /** Only a check that `fault` cannot answer yet has this. It gives one check that stands for all of `checks`. */
  bundle?(checks: readonly Check[]): Check;

  /** Waits for the device the first time. */
  fault(): string | undefined {
    if (this.#isPending) {
      // The library's own read, which a trace allows.
      this.#fault = capture.during(undefined, () => this.explain(this.status));
      this.#isPending = false;
      this.status.dispose();
    }
    return this.#fault;
  }
}

export const NO_CHECKS: readonly Check[] = [];
const MAX_PENDING_CHECKS = 64;

/** The last two lists that were merged, and the result. Each layer of a network is likely to merge the same two. */
let last = { first: NO_CHECKS, second: NO_CHECKS, merged: NO_CHECKS };

const isOpen = (check: Check): boolean => !check.passed;

function merge(first: readonly Check[], second: readonly Check[]): readonly Check[] {
  if (last.first === first && last.second === second) return last.merged;
  const open = [...new Set(first.concat(second))].filter(isOpen);
  const same = [first, second].find(
    (list) => list.length === open.length && list.every((check, at) => check === open[at]),
  );
  last = { first, second, merged: same ?? open };
  return last.merged;
}

/** The checks that a result takes on from its inputs. A long loop that never reads settles them now and then. */
export function inheritChecks(inputs: readonly { readonly checks: readonly Check[] }[]): readonly Check[] {
  let all = NO_CHECKS;
  for (const { checks } of inputs) {
    if (checks === all || !checks.some(isOpen)) continue;
    all = all.length === 0 ? checks : merge(all, checks);
  }
  if (all.length <= MAX_PENDING_CHECKS) return all;
  const open = all.filter(isOpen);
  if (open.length <= MAX_PENDING_CHECKS) return open;
  const unanswered = open.find((check) => check.bundle);
  if (unanswered) return [unanswered.bundle!(open)];
  return open.filter((check) => check.fault() !== undefined).slice(0, 1);
}

export function verify(checks: readonly Check[]): void {
  for (const check of checks) {
    const fault = check.fault();
    if (fault !== undefined) throw new RangeError(fault);
  }
}

keepHiddenClass(new Check({} as Buffer, () => undefined));
