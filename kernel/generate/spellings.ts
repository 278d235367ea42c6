// Python's spellings work too, since they are what every model's card shows.

import { checkOptions, isKeyed } from "../base/validate.js";

export const camelCase = (name: string): string =>
  name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
export const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** The options that are given, under their names in `known`. Any other is refused, or else put in `others`. */
export function respell<Options extends object>(
  operation: string,
  options: Options,
  known: readonly string[],
  others?: Record<string, unknown>,
): Options {
  if (!isKeyed(options)) checkOptions(operation, options, known);
  const given: Record<string, unknown> = {};
  for (const key in options) {
    const [name, value] = [camelCase(key), options[key]];
    if (!known.includes(name)) {
      if (!others) checkOptions(operation, { [key]: value }, known);
      others![key] = value;
    } else if (value !== undefined) {
      if (name in given) throw new TypeError(`${operation}: ${name} is given in two spellings.`);
      given[name] = value;
    }
  }
  return given as Options;
}

/** Lets an object's members be read by other names too, which are not listed. */
export function addAliases<Target extends object>(target: Target, aliases: Readonly<Record<string, string>>): Target {
  for (const [alias, name] of Object.entries(aliases))
    if (alias !== name) Object.defineProperty(target, alias, { get: () => target[name as keyof Target] });
  return target;
}
