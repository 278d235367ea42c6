// Decides which faults matter, and where each began.
//
// Healthy models are full of faults that come to nothing: a mask's infinities, the NaN in a branch that `select` drops,
// a difference that is all rounding. So a fault is only a suspect, which the values made from it carry along. It is
// reported if it reaches a result.

import { isFloat } from "../../graph/dtype.js";
import { Diagnosis, type Finding, type OperationError } from "./diagnosis.js";
import { driftMessage, nanMessage, overflowMessage, type Observed } from "./messages.js";

interface Suspect {
  /** The place of its operation among those that ran. */
  readonly order: number;
  readonly finding: Finding;
  /** "narrow": float32 holds the number. "mask": the model, or its caller, meant the infinity. */
  readonly infinity?: "narrow" | "mask";
  /** The drift that led to it. */
  readonly after?: Suspect;
}

/** What is known of a value's numbers. */
export interface Health {
  readonly error: number;
  readonly scale: number;
  /** The least scale against which its error is measured. */
  readonly floor: number;
  /** Where its NaN or infinities, or its drift, began. */
  readonly suspect?: Suspect;
  /** Whether it would be wrong as a result. */
  readonly isSpoilt: boolean;
  readonly isFinite: boolean;
}

export const HEALTHY: Health = { error: 0, scale: 0, floor: 0, isSpoilt: false, isFinite: true };

const words = (text: string): Set<string> => new Set(text.split(" "));
/** Those in which −∞ does the job of any very low number. */
const TAKE_MASKS = words("softmax scaled_dot_product_attention exp reduce_log_sum_exp reduce_max maximum clip select");
const MOVERS = words("cast identity reshape expand_dims squeeze transpose slice_by_index slice_by_size concat split");
const SUMS = words("linear matmul conv reduce_sum reduce_mean");
const FEW = 8;
const FLOOR = 0.05;

/** A probability, or a lone sum, may be near zero by chance. Its error as a share of itself then says nothing. */
function floorFor({ type, found }: Observed, inputs: readonly Health[]): number {
  if (type === "sigmoid") return FLOOR;
  if (MOVERS.has(type)) return Math.max(0, ...inputs.map(({ floor }) => floor));
  return SUMS.has(type) && found.size <= FEW ? FLOOR * Math.max(0, ...inputs.map(({ scale }) => scale)) : 0;
}

const earliest = (suspects: readonly (Suspect | undefined)[]): Suspect | undefined =>
  suspects.filter((suspect) => suspect !== undefined).sort((a, b) => a.order - b.order)[0];

export class Judge {
  readonly #operations = new Map<object, OperationError & { readonly order: number }>();
  /** By order, so that the turns of a loop give one. */
  readonly #findings = new Map<number, Finding>();
  #error = 0;

  constructor(readonly tolerance: number) {}

  /** `site` is the same for each turn of a loop. `readsInfinity` says whether one of the op's constants has one. */
  assess(site: object, seen: Observed, inputs: readonly Health[], readsInfinity: () => boolean): Health {
    const { name, type, found } = seen;
    const floor = isFloat(seen.dtype) ? floorFor(seen, inputs) : 0;
    const error = found.difference === 0 ? 0 : found.difference / Math.max(found.scale, floor, found.difference / 1e3);
    const order = this.#note(site, seen, error);
    const suspect = (
      kind: Finding["kind"],
      message: string,
      infinity?: Suspect["infinity"],
      after?: Suspect,
    ): Suspect => ({
      order,
      finding: { kind, name, type, message },
      infinity,
      after,
    });
    const carried = inputs.flatMap((input) => input.suspect ?? []);
    const mask = earliest(carried.filter(({ infinity }) => infinity === "mask"));
    const drift = earliest(carried.filter(({ finding }) => finding.kind === "drift"));
    const fault = earliest(carried.filter(({ finding, infinity }) => finding.kind !== "drift" && infinity !== "mask"));

    let own: Suspect | undefined;
    if (found.overflows > 0) own = fault ?? suspect("overflow", overflowMessage(seen), "narrow", drift);
    else if (found.nans > 0) own = fault ?? suspect("nan", nanMessage(seen), undefined, drift);
    else if (error > this.tolerance) {
      const before = Math.max(0, ...inputs.map((input) => input.error));
      own = earliest([fault, drift]) ?? suspect("drift", driftMessage(seen, error, before));
    } else if (found.infinities > 0 && !fault && !mask) {
      const isMeant = type === "input" ? found.positiveInfinities === 0 : readsInfinity();
      own = suspect("overflow", overflowMessage(seen), isMeant ? "mask" : undefined);
    } else if (found.huge > 0) own = fault ?? mask ?? suspect("overflow", overflowMessage(seen), "mask");

    const isFinite = found.nans + found.overflows + found.infinities === 0;
    // Only a mask may overflow. Anything else that hides an overflow does so by luck.
    if (own?.infinity === "narrow" && found.positiveInfinities > 0) this.#report(own);
    if (isFinite && !TAKE_MASKS.has(type))
      for (const each of carried) if (each.infinity === "narrow") this.#report(each);
    const isSpoilt = own !== undefined && (own.infinity !== "mask" || found.positiveInfinities > 0);
    return { error, scale: found.scale, floor, suspect: own, isSpoilt, isFinite };
  }

  /** For an output, or for what is written to a state. */
  conclude({ error, suspect, isSpoilt, isFinite }: Health): void {
    if (isSpoilt) this.#report(suspect!);
    this.#error = Math.max(this.#error, isSpoilt && !isFinite ? Infinity : error);
  }

  get diagnosis(): Diagnosis {
    const findings = [...this.#findings].sort(([a], [b]) => a - b).map(([, finding]) => finding);
    const operations = [...this.#operations.values()].map(({ name, type, error, largest }) => ({
      name,
      type,
      error,
      largest,
    }));
    return new Diagnosis(findings, operations, this.#error, this.tolerance);
  }

  #report({ order, finding, after }: Suspect): void {
    if (after) this.#report(after);
    if (!this.#findings.has(order)) this.#findings.set(order, finding);
  }

  #note(site: object, { name, type, found }: Observed, error: number): number {
    const earlier = this.#operations.get(site) ?? { name, type, order: this.#operations.size, error: 0, largest: 0 };
    const worst = Math.max(earlier.error, found.overflows > 0 || found.nans > 0 ? Infinity : error);
    this.#operations.set(site, { ...earlier, error: worst, largest: Math.max(earlier.largest, found.largest) });
    return earlier.order;
  }
}
