// A cell's `history` or `Map` is kept under a marked name, out of the sight of packages. Functions that were compiled
// before it was declared still ask for the plain name, and must get the cell's variable where packages get the original.
import { runInNewContext } from "node:vm";

type Accessor = (...values: never[]) => unknown;

// In a context of its own, so that no stack hook has to be swapped, which an interrupt could leave half done.
const FIND_CALLER = `Error.stackTraceLimit = 1;
  Error.prepareStackTrace = (_, [site]) => site?.getFileName();
  (callee) => { const holder = {}; Error.captureStackTrace(holder, callee); return holder.stack; }`;
let callerOf: ((callee: Accessor) => string) | undefined;

/** Makes the global `name` mean the global `key` to the scripts at `urls`, and stay as it is for all other code. */
export function shadowFor(urls: ReadonlySet<string>, name: string, key: string): void {
  const globals = globalThis as Record<string, unknown>;
  if (Object.getOwnPropertyDescriptor(globals, name)?.configurable === false) return;
  const findCaller = (callerOf ??= runInNewContext(FIND_CALLER) as (callee: Accessor) => string);
  let original = globals[name];
  const get = (): unknown => (urls.has(findCaller(get)) ? globals[key] : original);
  const set = (value: unknown): void => {
    if (urls.has(findCaller(set))) globals[key] = value;
    else original = value;
  };
  Object.defineProperty(globals, name, { get, set, configurable: true });
}
