// The arguments of a call that may go to an integer parameter.
import { isLibraryName } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import { builtInType, textureType } from "../syntax/vocabulary.js";
import type { Kinds } from "./kinds.js";
import { type Callable, type Typed, typeParameters } from "./names.js";

const textureMethod = /^(read|write|sample|gather)$/;

export const isScalar = (code: Code, { type, declarator }: Typed): boolean =>
  declarator.pointers === 0 &&
  !(builtInType.test(code.text(type.end - 1)) && /[a-z][234]$/.test(code.text(type.end - 1)));

const spelling = (code: Code, { type, declarator }: Typed): string =>
  code.words(type).join(" ") + "*".repeat(declarator.pointers + declarator.extents.length);

export function takes(code: Code, { parameters }: Callable, count: number): boolean {
  const rest = parameters[count]?.declarator;
  const isVariadic = parameters.some(({ declarator }) => code.words(declarator).includes("..."));
  return isVariadic || parameters.length === count || (rest !== undefined && rest.initializer < rest.end);
}

/** Whether the parameter would take on the type of whatever it is given, or needs the variable itself. */
function seesArgument(code: Code, callee: Callable, parameter: Typed | undefined, givenTypes: number): boolean {
  if (!parameter) return true;
  const { specifiers, type, declarator } = parameter;
  if (declarator.pointers + declarator.extents.length > 0) return false;
  if (declarator.reference && !code.words(specifiers).includes("const")) return true;
  const deduced = ["auto", ...typeParameters(code, callee.template).slice(givenTypes)];
  return deduced.includes(code.words(type).join(" "));
}

/** Whether the choice between two overloads could rest on the type of one argument being float. */
function compete(kinds: Kinds, a: Callable, b: Callable, position: number): boolean {
  const { code } = kinds;
  const takesNumber = (parameter: Typed): boolean =>
    parameter.declarator.pointers + parameter.declarator.extents.length === 0 && !kinds.recordOf(parameter.type);
  const [left, right] = [a.parameters[position], b.parameters[position]];
  if (a.owner !== b.owner && a.owner && b.owner) return false;
  if (!takesNumber(left) || !takesNumber(right) || spelling(code, left) === spelling(code, right)) return false;
  return !a.parameters.some((parameter, i) => {
    const other = b.parameters[i];
    const isNoScalar = (each: Typed): boolean => !takesNumber(each) || !isScalar(code, each);
    const differs = i !== position && other && spelling(code, parameter) !== spelling(code, other);
    return differs && isNoScalar(parameter) && isNoScalar(other);
  });
}

/** Those of `given` that can be handed to any of the callees as a float that saturates, with no change of overload. */
export function convertibleArguments(
  kinds: Kinds,
  callees: readonly Callable[],
  given: readonly Span[],
  givenTypes = 0,
): Span[] {
  const { code } = kinds;
  const viable = callees.filter((callee) => takes(code, callee, given.length));
  const mayBeInteger = (parameter: Typed): boolean =>
    isScalar(code, parameter) && /^(integer|unknown)$/.test(kinds.ofType(parameter.type));
  return given.filter(
    (_, position) =>
      !viable.some((callee) => seesArgument(code, callee, callee.parameters[position], givenTypes)) &&
      viable.some(({ parameters }) => mayBeInteger(parameters[position])) &&
      !viable.some((a, i) => viable.slice(0, i).some((b) => compete(kinds, a, b, position))),
  );
}

/** The same for the call of the name at `at`, whose arguments start at `open`. */
export function convertibleInCall(kinds: Kinds, at: number, open: number): Span[] {
  const { code } = kinds;
  const name = code.text(at);
  const given = code.split(code.inside(open));
  if (!code.isMemberName(at) && isLibraryName(name)) {
    const isOurAtomic = /^atomic_(?!load)\w+_explicit$/.test(name) && kinds.callables(name).length === 0;
    const position = name.includes("compare") ? 2 : 1;
    return isOurAtomic ? given.slice(position, position + 1) : [];
  }
  let callees = kinds.callables(name);
  if (callees.length === 0) {
    const records = kinds.variablesAt(at).map(({ type }) => kinds.recordOf(type));
    const owners = records.map((record) => code.text(record?.name ?? -1));
    callees = owners.includes("") ? [] : kinds.callables("operator()").filter(({ owner }) => owners.includes(owner!));
  }
  if (callees.length === 0) return [];
  if (textureMethod.test(name) && code.isMemberName(at) && code.tokens.some(({ text }) => textureType.test(text)))
    return [];
  return convertibleArguments(kinds, callees, given, open > at + 1 ? code.split(code.inside(at + 1)).length : 0);
}
