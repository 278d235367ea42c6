// Which of TypeScript's complaints are wrong in a notebook, whose code has few annotations and runs a cell at a time.
import type { CheckedCell } from "../evaluator.js";

const IGNORED = new Set(
  [
    // A name may be declared again, and may then be used ahead of its new declaration.
    [2300, 2323, 2393, 2395, 2440, 2448, 2449, 2450, 2451, 2454, 2484, 2528, 2567, 2865],
    // A missing module and an assigned constant throw.
    [2307, 2588, 2882],
    // Null checks in earlier cells cannot be seen.
    [2531, 2532, 2533, 2721, 2722, 2723, 18047, 18048, 18049],
    // An expression may be there just to be shown, and any import attributes, or none, will do.
    [2695, 2872, 2873, 1543, 1544],
    // `unknown` is what TypeScript infers from `any`, as in `Object.values(JSON.parse(text))`, and from `new Set()`.
    [2571, 2698, 18046],
    // An array may well have the right length to spread, any property can be deleted, and `resolve()` needs no value.
    [2556, 2790, 2794, 2810],
  ].flat(),
);
const UNKNOWN_NAME = new Set([2304, 2503, 2552, 2580, 2581, 2582, 2583, 2584, 2591, 2592, 2593, 2867, 2868, 18004]);
const BAD_OVERRIDE = 2416;
const MISMATCH = /^(?:Argument of type|Type) '(.*)' is not assignable to (?:parameter of )?type '(.*?)'\.(?: .*)?$/;
/** The types of `[]`, `null` and `{}`, which say what a value starts as and nothing of what it will hold. */
const PLACEHOLDER = /^(never|null|undefined|unknown|\{\})(\[\])*( \| (null|undefined))*$/;
const UNFOUNDED = [
  // Between cells, a function may have changed a variable, and a class may have been declared again as it was.
  /types '("[^"]*"|true|false|-?[\d.]+)' and '("[^"]*"|true|false|-?[\d.]+)' have no overlap/,
  /ype '([^']+)' is not assignable to (parameter of )?type '\1'/,
  // `[0, 1]` in a variable is an array of any length.
  /^Target (requires|allows only) \d+ element\(s\) but source may have|^Source provides no match for required element/,
  /^Type '(never|null|undefined|unknown|\{\})' (must have a|has no (call|construct) signatures|cannot be used as an index)/,
  /^Property '.*' does not exist on type '(never|unknown|object|\{\})'/,
  /^Not all constituents of type/,
  // A shape is read-only, and most functions that ask for `number[]` only read it.
  /is 'readonly' and cannot be assigned to the mutable type/,
  // `item()` is typed as a number, and of a bool tensor is a boolean.
  /types 'number' and 'boolean' have no overlap/,
];

export function isFalseAlarm(code: number, message: string, cell: CheckedCell): boolean {
  // Each line after the first gives the reason for the one before it.
  const lines = message.split(/\n\s*/);
  const isImplicitAny = (code >= 7000 && code < 7100) || code === 2683;
  if (isImplicitAny || IGNORED.has(code)) return true;
  if (lines.some((line) => UNFOUNDED.some((pattern) => pattern.test(line)))) return true;
  const [, source, target] = MISMATCH.exec(lines.at(-1)!) ?? [];
  if (source && ((PLACEHOLDER.test(source) && source !== "{}") || PLACEHOLDER.test(target))) return true;
  // An override may take more arguments, if they have no annotation.
  if (code === BAD_OVERRIDE && /: any\) => [^]*too few arguments/.test(message)) return true;
  if (!UNKNOWN_NAME.has(code)) return false;
  // A later cell may declare the value, and if none does, using it throws. An unknown type would never be noticed.
  const name = /'(.*?)'/.exec(lines[0])?.[1] ?? "";
  return cell.used.includes(name) || name in globalThis;
}
