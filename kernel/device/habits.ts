// A buffer is not an array, and its length cannot be assigned. JavaScript would take either habit without a word.
import { choices } from "../base/describe.js";
import { onMissingProperty } from "../base/missing-properties.js";

const ARRAY_METHODS = new Set<string | symbol>([
  Symbol.iterator,
  ..."at fill filter forEach map reduce set slice subarray toArray".split(" "),
]);

const isIndex = (key: string | symbol): boolean => typeof key === "string" && /^-?\d/.test(key);

function settableNames(object: object): string[] {
  const descriptors = Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(object)));
  return descriptors.filter(([, { set }]) => set).map(([name]) => name);
}

/**
 * Makes it an error to use a class's instances as arrays, or to assign to a name that they lack. `advice` says how to
 * get at what they hold. Freezing an instance covers the names that it has.
 */
export function refuseHabits(type: Function, advice?: string): void {
  function notAnArray(): never {
    throw new TypeError(`A ${type.name} is not an array. ${advice}`);
  }
  onMissingProperty(type, {
    get(key) {
      if (advice && (key === "length" || isIndex(key))) notAnArray();
      return advice && ARRAY_METHODS.has(key) ? notAnArray : undefined;
    },
    set(key, object) {
      if (advice && isIndex(key)) notAnArray();
      const names = settableNames(object);
      const hint = names.length > 0 ? choices(String(key), names) : "Its properties are read-only.";
      throw new TypeError(`${object.constructor.name} has no property "${String(key)}" to set. ${hint}`);
    },
  });
}
