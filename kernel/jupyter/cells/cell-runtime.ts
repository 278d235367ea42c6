import type { Jobs } from "./jobs.js";
import type { Modules } from "./modules.js";
import type { Tracebacks } from "./traceback.js";
import type { Variables } from "./variables.js";

type Namespace = Record<string, unknown>;

/** What the code from rewrite.ts and declarations.ts calls. */
export function createCellRuntime(
  variables: Variables,
  modules: Modules,
  jobs: Jobs<unknown>,
  tracebacks: Tracebacks,
): object {
  /** Takes `{ name: value }`, which gives an anonymous function its name. */
  const declarer = (writable: boolean) => (named: Namespace) => {
    const [[name, value]] = Object.entries(named);
    variables.declare(name, value, writable);
    return value;
  };
  /** Declares whatever is assigned to it, so that it can stand in a destructuring pattern. */
  const target = (writable: boolean): object =>
    new Proxy({}, { set: (_, name: string, value) => (variables.declare(name, value, writable), true) });

  return {
    declareLet: declarer(true),
    declareConst: declarer(false),
    newLet: target(true),
    newConst: target(false),
    hoist: (name: string) => variables.hoist(name),
    get: (name: string) => variables.get(name),
    merge: (name: string, members: object) => Object.assign(variables.get(name) as object, members),
    hold: (names: string[]) => variables.hold(names),
    release: (loan: unknown[]) => variables.release(loan),
    refuseAssignment: (name: string) => {
      throw new TypeError(`Assignment to constant variable '${name}'. Declare it again to replace it.`);
    },
    import: (specifier: unknown, options?: ImportCallOptions) => {
      const here = new Error();
      const importing = modules.import(String(specifier), options).catch((error: unknown) => {
        throw tracebacks.extend(error, here);
      });
      return jobs.guard(importing);
    },
    meta: modules.meta,
    bind: (namespace: Namespace, specifier: string, names: Record<string, string | null>) => {
      const getters = Object.entries(names).map(
        ([local, name]) => [local, getterOf(namespace, specifier, name)] as const,
      );
      for (const [local, get] of getters) variables.bind(local, get);
    },
    /** Keeps `%timeit`'s expression from being optimised away. */
    sink: undefined,
  };
}

function getterOf(namespace: Namespace, specifier: string, name: string | null): () => unknown {
  if (name === null) return () => namespace;
  if (name in namespace) return () => namespace[name];
  // Node finds only the exports of a CommonJS module that it can see in the text, and none of a JSON file's.
  const exports = Object(namespace.default) as Namespace;
  if (Object.hasOwn(exports, name)) return () => exports[name];
  const refuse = (): never => {
    throw new SyntaxError(`The module '${specifier}' has no export named '${name}'`);
  };
  // A type may be imported like a value. It leaves no export behind, and is an error only if it is used as one.
  return /^\p{Lu}/u.test(name) ? refuse : refuse();
}
