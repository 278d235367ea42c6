// A `%%metal` cell that fails leaves its variables as they were, as any cell does. This keeps track of the kernels that
// an edit has thus left behind. Nothing says which cell was edited, so that is judged by names.
import type { Origin } from "./device.js";
import type { Kernel } from "./kernel.js";

interface Declared {
  readonly name: string;
  readonly kernel: Kernel;
  readonly cell: string;
}

interface Reason {
  readonly why: string;
  /** The edit did not have the kernel's name. Such a reason lasts until a cell compiles. */
  readonly isGuess: boolean;
  /** The misspelling, under which a cell may compile and the reason stay. */
  readonly typed?: string;
}

const current = new Map<string, Declared>();
const outdated = new WeakMap<Kernel, Reason>();
const cells = new WeakMap<Kernel, string>();
let latest: readonly Declared[] = [];

/** One letter is missing, added, changed or swapped, and not as in `sum2`, `sum_b` or `gelu` after `relu`. */
function isSlipFor(typed: string, name: string): boolean {
  const stem = (text: string): string => text.replace(/(\d+|_.|[A-Z])$/, "");
  if (stem(typed) === stem(name) || Math.min(typed.length, name.length) < 4) return false;
  const [a, b] = [typed.toLowerCase(), name.toLowerCase()];
  if (a[0] !== b[0]) return false;
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  const [restA, restB] = [a.slice(at + 1), b.slice(at + 1)];
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at] && restA.slice(1) === restB.slice(1);
  return isSwap || restA === restB || restA === b.slice(at) || restB === a.slice(at);
}

/** The kernels that a source, which may be too broken to read, seems to be an edit of. */
function editedBy(source: string): { edited: Declared[]; isGuess: boolean } {
  const text = source.replace(/\/\/.*/g, "");
  const names = Array.from(
    text.matchAll(/\b(?:kernel|void)\s+(?:void\s+)?(\w+)|\b(\w+)\s*\(\s*(?:const|device|constant)\b/g),
    (match) => match[1] ?? match[2],
  );
  const all = [...current.values()];
  const named = all.filter(({ name }) => names.includes(name));
  if (named.length > 0) return { edited: named, isGuess: false };
  const misspelt = all.filter(({ name }) => names.some((typed) => isSlipFor(typed, name)));
  const words = new Set(text.match(/\w+/g));
  const alike = all.filter(
    ({ kernel: { parameters } }) => parameters.length > 0 && parameters.every(({ name }) => words.has(name)),
  );
  return { edited: misspelt.length > 0 ? misspelt : alike, isGuess: true };
}

/** Runs `compile`, and notes what the cell replaced or failed to replace. */
export function declareKernels(
  source: string,
  origin: Origin,
  compile: () => Record<string, Kernel>,
): Record<string, Kernel> {
  // Beforehand, because an interrupt runs no `catch`.
  const { edited, isGuess } = editedBy(source);
  const marked = edited.filter(({ kernel }) => !isGuess || !outdated.has(kernel));
  const before = marked.map(({ kernel }) => outdated.get(kernel));
  for (const { kernel } of marked)
    outdated.set(kernel, { why: `the last attempt, ${origin.name}, did not compile`, isGuess });
  const kernels = compile();
  marked.forEach(({ kernel }, i) => (before[i] ? outdated.set(kernel, before[i]) : outdated.delete(kernel)));

  const added = Object.keys(kernels).filter((name) => !current.has(name));
  for (const { name, kernel } of current.values()) {
    const reason = outdated.get(kernel);
    if (reason?.isGuess && !Object.hasOwn(kernels, reason.typed ?? "")) outdated.delete(kernel);
    const typed = Object.hasOwn(kernels, name) ? undefined : added.find((each) => isSlipFor(each, name));
    if (typed && parametersOf(kernels[typed]) === parametersOf(kernel))
      outdated.set(kernel, { why: `the last attempt, ${origin.name}, spells it "${typed}"`, isGuess: true, typed });
  }
  // A function that lacks the word `kernel` compiles, and declares nothing.
  for (const { kernel } of Object.keys(kernels).length === 0 ? marked : [])
    outdated.set(kernel, { why: `the last attempt, ${origin.name}, declares no kernel`, isGuess });
  latest = Object.entries(kernels).map(([name, kernel]) => ({ name, kernel, cell: origin.name }));
  for (const declared of latest) {
    current.set(declared.name, declared);
    cells.set(declared.kernel, declared.cell);
  }
  return kernels;
}

const parametersOf = ({ parameters }: Kernel): string => parameters.map(({ name }) => name).join();

/** Says why a kernel is not what its cell now holds, if it is not. */
export function whyOutdated(kernel: Kernel): string | undefined {
  const reason = outdated.get(kernel);
  return reason && `${reason.why}, so "${kernel.name}" is still the kernel of ${cells.get(kernel)}`;
}

const warned = new WeakSet<object>();

/** The old kernel still runs, as an old function would, but not in silence. */
export function warnIfOutdated(kernel: Kernel): void {
  const reason = outdated.get(kernel);
  if (!reason || reason.isGuess || warned.has(reason)) return;
  warned.add(reason);
  console.warn(`Warning: ${whyOutdated(kernel)}.`);
}

/** A kernel of the latest cell that may be this one under a new name. */
export function possibleSuccessor(kernel: Kernel): Declared | undefined {
  if (!cells.has(kernel) || latest.some((each) => each.kernel === kernel || each.name === kernel.name))
    return undefined;
  return latest.find((each) => parametersOf(each.kernel) === parametersOf(kernel));
}
