import { inspect } from "node:util";
import { isKeyed } from "../device/validate.js";

/** A user's value, short enough to quote in an error. */
export function quote(value: unknown): string {
  return inspect(value, { depth: 1, maxArrayLength: 8, maxStringLength: 80, breakLength: Infinity, compact: true });
}

/** Refuses a misspelt option, which would otherwise be ignored and give a wrong result. */
export function checkOptions(operation: string, options: unknown, known: readonly string[]): void {
  if (!isKeyed(options)) {
    throw new TypeError(`${operation}: expected options such as { ${known.join(", ")} }, but got ${quote(options)}.`);
  }
  for (const name in options) {
    if (!known.includes(name)) {
      throw new TypeError(`${operation}: there is no option "${name}". The options are ${known.join(", ")}.`);
    }
  }
}

export function checkFlag(operation: string, name: string, value: unknown, usual: boolean = false): boolean {
  if (value === undefined || typeof value === "boolean") return value ?? usual;
  throw new TypeError(`${operation}: ${name} must be true or false, but is ${quote(value)}.`);
}

export function checkInteger(operation: string, name: string, value: unknown, least: number, most: number): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
  throw new RangeError(`${operation}: ${name} must be an integer from ${least} to ${most}, but is ${quote(value)}.`);
}

export function checkChoice<const T extends string>(
  operation: string,
  name: string,
  value: unknown,
  choices: readonly T[],
): T {
  if (choices.includes(value as T)) return value as T;
  throw new RangeError(`${operation}: ${name} must be "${choices.join('" or "')}", but is ${quote(value)}.`);
}

/** `rule` says in words what `isValid` asks of a finite number. */
export function checkNumber(
  operation: string,
  name: string,
  value: unknown,
  rule: string = "finite",
  isValid: (x: number) => boolean = () => true,
): number {
  if (typeof value === "number" && Number.isFinite(value) && isValid(value)) return value;
  throw new RangeError(`${operation}: ${name} must be ${rule}, but is ${quote(value)}.`);
}
