/** PyTorch writes running_mean where we write runningMean, and has no # before a private name. */
export const plainName = (name: string): string => name.replaceAll(/[_#]/g, "").toLowerCase();

/** Each is called only for a name that the object and its classes lack, and may throw to refuse it. */
export interface MissingPropertyHandler {
  /** Returns the value to use, or undefined to go on as JavaScript would. */
  get(key: string | symbol, object: object): unknown;
  /** The assignment goes ahead if this returns. */
  set(key: string | symbol, object: object): void;
  /** Whether `in` should report the name as present. */
  has?(key: string | symbol): boolean;
}

/** For a namespace, or a class with no parent. The handler goes last in the prototype chain, so names that exist cost no more. */
export function onMissingProperty({ prototype }: { prototype: object }, handler: MissingPropertyHandler): void {
  const traps: ProxyHandler<object> = {
    get: (base, key, object) => handler.get(key, object) ?? Reflect.get(base, key, object),
    set(base, key, value, object) {
      handler.set(key, object);
      return Reflect.set(base, key, value, object);
    },
  };
  if (handler.has) traps.has = (base, key) => handler.has!(key) || Reflect.has(base, key);
  Object.setPrototypeOf(prototype, new Proxy(Object.create(Object.getPrototypeOf(prototype)), traps));
}
