// Where C++ would rank overloads otherwise than Metal does, because our library is templates and our half is a class.
import { type Typed, callableOf } from "../conversions/names.js";
import { stageOf } from "../reflect/kernels.js";
import { isOverloadedByType } from "../standard-library.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { builtInType } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";

const isFreeFunction = ({ kind, isMember }: Declaration): boolean => kind === "function" && !isMember;

/** Apple's `min(int, int)` is no template, and so wins over a source's own `min<T>`. These macros have ours win too. */
export function rivalledFunctions(program: Program, names: Iterable<string>): string[] {
  const isRival = (each: Declaration): boolean => isFreeFunction(each) && each.template >= 0;
  return [...names]
    .filter((name) => program.named(name).some(isRival) && isOverloadedByType(name))
    .map((name) => `#define _MB_RIVALLED_${name} , _MB_EXACT_OVERLOADS`);
}

/** A half or a bfloat goes to `f(float)` before `f(Complex)`, or `f` of the other. Such an `f` gets an overload that widens. */
export function preferWidening(program: Program, edits: Edits, definition: Declaration): void {
  const { code } = program;
  const name = code.text(definition.name);
  const overloads = program.named(name).filter(isFreeFunction);
  if (overloads.length < 2 || !isFunctionDefinition(definition) || !overloads.includes(definition)) return;
  if (name === "operator" || code.text(definition.name - 1) === "::" || stageOf(code, definition)) return;
  if (overloads.some(({ template }) => template >= 0)) return;
  const { parameters } = callableOf(code, definition);
  const valueType = (parameter: Typed | undefined): string =>
    parameter && parameter.declarator.pointers + parameter.declarator.extents.length === 0
      ? code.words(parameter.type).join(" ")
      : "int";
  const isClass = (type: string): boolean => !builtInType.test(type) || /half|bfloat|[234]$/.test(type);
  const lists = overloads.map((each) => callableOf(code, each).parameters);
  const widens = parameters.map(
    (parameter, i) =>
      valueType(parameter) === "float" &&
      !parameter.declarator.reference &&
      lists.some((list) => list.length === parameters.length && isClass(valueType(list[i]))),
  );
  if (!widens.includes(true) || parameters.some(({ declarator }) => declarator.name < 0)) return;
  const types = widens.flatMap((isWidened, i) => (isWidened ? [`_mb_T${i}`] : []));
  const declared = parameters.map(({ specifiers, declarator }, i) =>
    widens[i]
      ? `_mb_T${i} ${edits.text({ start: declarator.name, end: declarator.name + 1 })}`
      : edits.text({ start: specifiers.start, end: declarator.initializer }),
  );
  const passed = parameters.map(({ declarator }, i) => {
    const value = edits.text({ start: declarator.name, end: declarator.name + 1 });
    return widens[i] ? `float(${value})` : value;
  });
  const callee = edits.text({ start: definition.name, end: definition.name + 1 });
  edits.wrap(
    { start: definition.end - 1, end: definition.end },
    "",
    `template <${types.map((type) => `class ${type}`)}> requires _mb::WidenToFloat<${types}> ` +
      `inline decltype(auto) ${callee}(${declared}) { return ${callee}(${passed}); }`,
  );
}
