// JavaScript drops the arguments that a function has no parameter for. The public API refuses them.
import { types } from "node:util";
import { internalMethodsOf, isClass, parametersOf } from "./parameters.js";

const originals = new WeakMap<object, Function>();
const strictClasses = new WeakSet<Function>();

/** What a strict function or class stands for, whose source is the one to show. Any other value is itself. */
export function originalOf<Value>(value: Value): Value {
  return (originals.get(value as object) as Value | undefined) ?? value;
}

function toString(this: Function): string {
  return Function.prototype.toString.call(originalOf(this));
}

export function standIn<Code extends Function>(checked: Code, original: Function): Code {
  originals.set(checked, original);
  return Object.defineProperty(checked, "toString", { value: toString, writable: true, configurable: true });
}

/** `map` and its kin call a function with an element, its index and the list. */
function isCallback([element, index, list, ...rest]: readonly unknown[]): boolean {
  const isList = Array.isArray(list) || types.isTypedArray(list);
  return isList && rest.length === 0 && typeof index === "number" && index in list && Object.is(list[index], element);
}

const capacityOf = (parameters: readonly string[]): number =>
  parameters.at(-1)?.startsWith("...") ? Infinity : parameters.length;

function refusal(call: string, parameters: readonly string[], args: readonly unknown[]): TypeError | undefined {
  const [most, given] = [capacityOf(parameters), args.findLastIndex((value) => value !== undefined) + 1];
  if (given <= most) return undefined;
  const limit = most === 0 ? "no arguments" : `at most ${most} argument${most > 1 ? "s" : ""}`;
  return new TypeError(`${call}(${parameters.join(", ")}) takes ${limit}, but was given ${given}.`);
}

/** `call` is how errors name it, such as "nn.relu". */
function strictFunction<Code extends Function>(call: string, original: Code): Code {
  // The source is read only when a call passes more than `length` counts.
  let most = original.length;
  let parameters: string[] | undefined;
  function checked(this: unknown, ...args: unknown[]): unknown {
    if (args.length <= most) return original.apply(this, args);
    const error = refusal(call, (parameters ??= parametersOf(original)), args);
    most = capacityOf(parameters);
    if (!error) return original.apply(this, args);
    if (most > 0 && isCallback(args)) return original.call(this, args[0]);
    if (types.isAsyncFunction(original)) return Promise.reject(error);
    throw error;
  }
  return Object.defineProperties(Object.assign(standIn(checked, original), original), {
    name: { value: call.slice(call.lastIndexOf(".") + 1) },
    length: { value: original.length },
  });
}

/** A stand-in for the class, with the same prototype, whose constructor refuses surplus arguments. */
function strictConstructor(type: Function): Function {
  if (originals.has(type.prototype.constructor)) return type.prototype.constructor;
  let parameters: string[] | undefined;
  const checked = new Proxy(type, {
    construct(_, args, made): object {
      const call = originals.has(made) ? `new ${made.name}` : `${made.name}: super`;
      const error = refusal(call, (parameters ??= parametersOf(type)), args);
      if (error) throw error;
      return Reflect.construct(type, args, originalOf(made));
    },
  });
  return (type.prototype.constructor = standIn(checked, type));
}

/** Makes the public methods of these classes, and those that they inherit, refuse surplus arguments. */
export function strictMethods(...classes: Function[]): void {
  for (const type of classes.map(originalOf)) {
    if (!isClass(type) || strictClasses.has(type)) continue;
    strictClasses.add(type);
    // JSON.stringify passes toJSON a key.
    const exempt = ["constructor", "toJSON", ...internalMethodsOf(type)];
    for (const holder of [type, type.prototype]) {
      for (const name of Object.getOwnPropertyNames(holder)) {
        const { value } = Object.getOwnPropertyDescriptor(holder, name)!;
        if (typeof value === "function" && !exempt.includes(name))
          holder[name] = strictFunction(`${type.name}.${name}`, value);
      }
    }
    strictMethods(Object.getPrototypeOf(type));
  }
}

/**
 * Gives a function, a class or a namespace that refuses surplus arguments, as does each function, class and namespace
 * within it. A namespace is changed in place.
 */
export function strict<Api extends object>(name: string, api: Api): Api {
  if (typeof api === "function" && isClass(originalOf(api))) {
    strictMethods(api);
    return strictConstructor(api) as Api;
  }
  const members = (typeof api === "function" ? strictFunction(name, api) : api) as Record<string, unknown>;
  for (const key of Object.keys(members)) {
    const { value } = Object.getOwnPropertyDescriptor(members, key)!;
    if (typeof value === "function" || value?.constructor === Object) members[key] = strict(`${name}.${key}`, value);
  }
  return members as Api;
}
