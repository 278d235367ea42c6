// Arguments and function constants may be given by name, or by the numbers that Metal's own API binds them with.
import type { FunctionConstant } from "../msl/reflect/function-constants.js";
import type { ArgumentParameter } from "../msl/reflect/parameters.js";
import type { Slot } from "./arguments.js";
import { Sampler } from "./sampler.js";
import { Texture } from "./texture.js";
import { checkOptions, isKeyed } from "../base/validate.js";

type Named = Readonly<Record<string, unknown>>;

const indexKey = /^(?:(\d+)|(buffer|texture|sampler|threadgroup)\((\d+)\))$/;

const hasIndices = (given: unknown): given is Named =>
  Array.isArray(given) || (isKeyed(given) && Object.keys(given).some((key) => indexKey.test(key)));

/** `namesAt` says what a key that is an index stands for. A gap binds nothing, as in Metal's tables. */
function renamed(what: string, given: Named, namesAt: (key: RegExpExecArray, value: unknown) => string[]): Named {
  const named: Record<string, unknown> = Object.create(null);
  for (const [key, value] of Object.entries(given)) {
    const index = indexKey.exec(key);
    if (index && (value === undefined || value === null)) continue;
    for (const name of index ? namesAt(index, value) : [key]) {
      if (name in named) throw new TypeError(`${what}: "${name}" is given twice.`);
      named[name] = value;
    }
  }
  return named;
}

function unknownIndex(what: string, name: string): never {
  throw new TypeError(`${what}: Metalbook cannot work out the index of "${name}". Give it by its name.`);
}

/** Metal has a table of indices for each kind, so a bare number's is told by its value. */
function kindOf(value: unknown, index: number, slots: readonly Slot[]): ArgumentParameter["kind"] {
  if (value instanceof Texture) return "texture";
  if (value instanceof Sampler) return "sampler";
  const isLength = isKeyed(value) && Object.keys(value).join() === "bytes";
  return isLength && slots.some(({ parameter }) => parameter.kind === "threadgroup" && parameter.index === index)
    ? "threadgroup"
    : "buffer";
}

function parameterAt(
  kernel: string,
  slots: readonly Slot[],
  [, bare, stated, number]: string[],
  value: unknown,
): string {
  const index = Number(bare ?? number);
  const kind = stated ?? kindOf(value, index, slots);
  const ofKind = slots.filter(({ parameter }) => parameter.kind === kind);
  const unknown = ofKind.find(({ parameter }) => !parameter.isIndexKnown);
  if (unknown) unknownIndex(kernel, unknown.parameter.name);
  // Parameters may share an index if function constants switch them on in turn.
  const found = ofKind.filter(({ parameter }) => parameter.index === index);
  if (found.length > 0) return (found.find(({ optional }) => !optional) ?? found[0]).parameter.name;
  const list = slots.map(({ parameter: each }) => `${each.name} [[${each.kind}(${each.index})]]`).join(", ");
  throw new TypeError(`${kernel}: there is no [[${kind}(${index})]]. The kernel takes ${list || "nothing"}.`);
}

/** A value for each slot, or undefined. */
export function argumentValues(
  kernel: string,
  slots: readonly Slot[],
  names: readonly string[],
  args: unknown,
): unknown[] {
  const named = hasIndices(args)
    ? renamed(kernel, args, (key, value) => [parameterAt(kernel, slots, key, value)])
    : args;
  checkOptions(kernel, named, names, "parameter");
  return names.map((name) => (Object.hasOwn(named as Named, name) ? (named as Named)[name] : undefined));
}

export function constantsByName(constants: readonly FunctionConstant[], given: unknown): Named {
  const what = "The library";
  const namesAt = ([key]: string[]): string[] => {
    const found = constants.filter(({ index }) => String(index) === key);
    if (found.length > 0) return found.map(({ name }) => name);
    const unknown = constants.find(({ index }) => index === undefined);
    if (unknown) unknownIndex(what, unknown.name);
    const indices = [...new Set(constants.map(({ index }) => index))].join(", ");
    throw new TypeError(
      `${what}: there is no [[function_constant(${key})]]. ${indices ? `The indices are ${indices}` : "There are none"}.`,
    );
  };
  const named = hasIndices(given) ? renamed(what, given, namesAt) : given;
  checkOptions(
    what,
    named,
    constants.map(({ name }) => name),
    "function constant",
  );
  return named as Named;
}
