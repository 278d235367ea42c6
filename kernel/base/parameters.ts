// Reads signatures from functions' own source, since `length` stops counting at the first default.

const TOKEN = /\/\*[^]*?\*\/|\/\/.*|(["'`])(?:\\.|(?!\1)[^\\])*\1|[^]/g;
const CONSTRUCTOR = /^\s*constructor\(/m;
const INTERNAL_METHOD = /@internal(?:(?!\*\/)[^])*\*\/\s*(?:static )?(?:async )?(\w+)\(/g;

const sourceOf = (code: Function): string => Function.prototype.toString.call(code);

export const isClass = (code: Function): boolean => /^class\b/.test(sourceOf(code));

/** The methods that the package's types leave out. */
export function internalMethodsOf(type: Function): string[] {
  return Array.from(sourceOf(type).matchAll(INTERNAL_METHOD), ([, name]) => name);
}

/** The parameters of a function, or of a class's constructor, as they are written: `["x", "axis = -1"]`. */
export function parametersOf(code: Function): string[] {
  const source = sourceOf(code);
  const start = isClass(code) ? source.search(CONSTRUCTOR) : 0;
  if (start < 0) return isClass(Object.getPrototypeOf(code)) ? parametersOf(Object.getPrototypeOf(code)) : [];
  const parameters = [""];
  let depth = 0;
  for (const [token] of source.slice(source.indexOf("(", start) + 1).matchAll(TOKEN)) {
    if ("([{".includes(token)) depth++;
    else if (")]}".includes(token) && depth-- === 0) break;
    if (token === "," && depth === 0) parameters.push("");
    else if (!/^\/[/*]/.test(token)) parameters[parameters.length - 1] += token;
  }
  return parameters.map((text) => text.replace(/\s+/g, " ").trim()).filter(Boolean);
}
