// No name marks the use of a user's operator, so its operands cannot be wrapped. One that takes an integer gets an
// overload for floats, which converts them and calls it.
import type { Declaration } from "../syntax/declarations.js";
import { addressSpaces } from "../syntax/vocabulary.js";
import type { Edits } from "../translate/edits.js";
import { isScalar } from "./calls.js";
import type { Kinds } from "./kinds.js";
import type { Callable, Typed } from "./names.js";

export function overloadForFloats(kinds: Kinds, edits: Edits, definition: Declaration, operator: Callable): void {
  const { code } = kinds;
  const { name, parameters, owner } = operator;
  const kindOf = (parameter: Typed | undefined): string =>
    parameter && isScalar(code, parameter) && !parameter.declarator.reference
      ? kinds.ofType(parameter.type)
      : "unknown";
  const position = parameters.findIndex((parameter) => kindOf(parameter) === "integer");
  const qualifiers = code.words({ start: code.after(definition.parameters), end: definition.body });
  const isPlain =
    /^operator(\[\]|[-+*/=]=?)$/.test(name) &&
    code.text(definition.name - 1) !== "::" &&
    !qualifiers.some((word) => addressSpaces.has(word) || word === "->") &&
    parameters.every(({ declarator }) => declarator.name >= 0);
  // Any other overload that a float might go to must keep it.
  const rivals = kinds
    .callables(name)
    .filter((other) => other.owner === owner && other.parameters.length === parameters.length)
    .map((other) => other.parameters[position]);
  const hasRival = (rival: Typed): boolean =>
    !kinds.recordOf(rival.type) && code.words(rival.type).join() !== code.words(parameters[position].type).join();
  if (position < 0 || !isPlain || rivals.some(hasRival)) return;

  const { type } = parameters[position];
  const operands = parameters.map(({ declarator }, i) =>
    i === position ? `_mb::toward<${edits.text(type)}>(${code.text(declarator.name)})` : code.text(declarator.name),
  );
  const isMethod =
    owner !== undefined && !code.words({ start: definition.head, end: definition.name }).includes("friend");
  const head = edits.fork();
  head.collapse(type, "_mb::Floating auto");
  const call = `${isMethod ? "this->" : ""}${name}(${operands.join(", ")})`;
  const overload = `${head.text({ start: definition.start, end: definition.body })} { return ${call}; }`;
  edits.wrap(definition, "", overload);
}
