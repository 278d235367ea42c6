import { inspect } from "node:util";
import { formatCount } from "../../base/numbers.js";

export interface Finding {
  /** What went wrong. "drift" is an error that has grown past the tolerance. */
  readonly kind: "overflow" | "nan" | "drift";
  /** Of the operation's result, or of an input. */
  readonly name: string;
  /** The kind of operation, such as "matmul". */
  readonly type: string;
  /** The trouble, in words. */
  readonly message: string;
}

/** In a loop, the worst of its turns. */
export interface OperationError {
  /** Of the operation's result. */
  readonly name: string;
  /** The kind of operation, such as "matmul". */
  readonly type: string;
  /** The root mean square of its difference from float32, as a share of the float32 result's. */
  readonly error: number;
  /** The greatest magnitude in float32, apart from masks. */
  readonly largest: number;
}

export interface DiagnoseOptions {
  /** The error of an output that counts as drift: 0.05 by default. */
  readonly tolerance?: number;
}

export const MOST_FINDINGS_SHOWN = 8;

export function formatError(error: number): string {
  return error > 10 ? "over 1,000%" : `${Number((100 * error).toPrecision(2))}%`;
}

/** How a prediction's numbers compare with those of the same model in float32. */
export class Diagnosis {
  /** Whether there are no findings. */
  readonly ok: boolean;

  /** @internal */
  constructor(
    /** Where each trouble starts, in the order in which the model runs. */
    readonly findings: readonly Finding[],
    /** Those that ran, in order. */
    readonly operations: readonly OperationError[],
    /** The greatest error of an output, or of what was written to a state. It is Infinity if they have faults. */
    readonly error: number,
    /** The error of an output that counted as drift. */
    readonly tolerance: number,
  ) {
    this.ok = findings.length === 0;
  }

  /** The findings as text. */
  toString(): string {
    const { findings, operations, error } = this;
    const count = `${formatCount(operations.length)} operation${operations.length === 1 ? "" : "s"}`;
    if (this.ok && error === 0) return `Diagnosis: ok. After ${count}, the results are those of float32.`;
    if (this.ok) return `Diagnosis: ok. After ${count}, the results are within ${formatError(error)} of float32's.`;
    const more = findings.length - MOST_FINDINGS_SHOWN;
    return [
      `Diagnosis: ${findings.length} finding${findings.length === 1 ? "" : "s"} in ${count}`,
      ...findings.slice(0, MOST_FINDINGS_SHOWN).map(({ kind, message }) => `  ${kind}: ${message}`),
      ...(more > 0 ? [`  … and ${more} more`] : []),
    ].join("\n");
  }

  [inspect.custom](): string {
    return this.toString();
  }
}
