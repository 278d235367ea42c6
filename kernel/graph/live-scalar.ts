/** A number in recorded commands that each replay gives anew, such as a learning rate. */
export class LiveScalar {
  /** `value` is what it was when it was recorded. */
  constructor(readonly value: number | bigint) {}
}

export type ScalarArgument = number | bigint | LiveScalar;

export function numberOf(scalar: ScalarArgument): number | bigint {
  return typeof scalar === "object" ? scalar.value : scalar;
}
