import type { Buffer } from "../device/buffer.js";
import { capture } from "../device/capture.js";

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

  /** Whether `fault` gives its answer. */
  get canSettle(): boolean {
    return true;
  }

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

/** The checks that a result takes on from its inputs. A long loop that never reads settles them now and then. */
export function inheritChecks(inputs: readonly { readonly checks: readonly Check[] }[]): readonly Check[] {
  if (inputs.every(({ checks }) => checks.length === 0)) return NO_CHECKS;
  const open = [...new Set(inputs.flatMap(({ checks }) => checks))].filter((check) => !check.passed);
  if (open.length <= MAX_PENDING_CHECKS || !open.every((check) => check.canSettle)) return open;
  return open.filter((check) => check.fault() !== undefined).slice(0, 1);
}

export function verify(checks: readonly Check[]): void {
  for (const check of checks) {
    const fault = check.fault();
    if (fault !== undefined) throw new RangeError(fault);
  }
}
