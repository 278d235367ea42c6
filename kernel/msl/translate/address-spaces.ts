// C++ has one address space. `constant` keeps its meaning as `const`, and a threadgroup variable gets shared storage.
import { fail } from "../shader-error.js";
import type { Code } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { type Variables, hasSpecifier } from "../syntax/variables.js";
import { addressSpaces, qualifiers } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";
import { spaceOfExpression } from "./spaces-of-expressions.js";

/** Whether the type that this qualifier belongs to is already const. */
function besideConst(code: Code, at: number): boolean {
  const isTypeWord = (index: number): boolean => code.isIdentifier(index) || code.text(index) === "::";
  const closesTemplate = (index: number): boolean => code.text(index) === ">" && code.partner(index) >= 0;
  for (let next = at + 1; isTypeWord(next) || code.opensTemplate(next); next = code.after(next)) {
    if (code.text(next) === "const") return true;
  }
  for (let previous = at - 1; isTypeWord(previous) || closesTemplate(previous); previous--) {
    if (code.text(previous) === "const") return true;
    if (closesTemplate(previous)) previous = code.partner(previous);
  }
  return false;
}

export function eraseAddressSpaces(edits: Edits): void {
  const { code } = edits;
  for (const at of code.where(code.all, (text) => addressSpaces.has(text))) {
    edits.replace(at, code.text(at) === "constant" && !besideConst(code, at) ? "const" : "");
  }
}

/** Whether the variables themselves, and not what they point to, live in threadgroup memory. */
export function isThreadgroupVariable(code: Code, variables: Variables): boolean {
  if (hasSpecifier(code, variables, "typedef")) return false;
  const shared = variables.declarators.map(({ pointers, reference, name }) => {
    if (pointers === 0) return !reference && hasSpecifier(code, variables, "threadgroup");
    for (let at = name - 1; qualifiers.has(code.text(at)); at--) if (code.text(at) === "threadgroup") return true;
    return false;
  });
  if (shared.includes(!shared[0])) {
    fail(
      code.tokens[variables.specifiers.start],
      "declaring threadgroup variables and pointers in one statement is not supported",
    );
  }
  return shared[0];
}

export function shareThreadgroupVariables(edits: Edits, locals: readonly Variables[]): void {
  const { code } = edits;
  for (const variables of locals.filter((candidate) => isThreadgroupVariable(code, candidate))) {
    const { specifiers, declarators } = variables;
    const whole = { start: specifiers.start, end: declarators.at(-1)!.end };
    // The declaration only names types. Their storage is plain bytes, well aligned, which no constructor touches.
    for (const at of code.outermost(whole)) {
      if (/^(static|alignas|__attribute__)$/.test(code.text(at)))
        edits.remove({ start: at, end: Math.max(code.skipAttributes(at), at + 1) });
    }
    edits.wrap(specifiers, "typedef", "");
    const bindings = declarators.map(({ name, initializer, end }) => {
      const variable = code.text(name);
      const [type, bytes] = [`_mb_Shared_${variable}`, `_mb_shared_${variable}`];
      edits.replace(name, type);
      const binding = `; _MB_SHARED _mb::Bytes<${type}> ${bytes}; ${type}& ${variable} = _mb::shared(_MB_OF_THIS_CORE(${bytes}), "${variable}")`;
      if (initializer === end) return binding;
      if (declarators.length > 1)
        fail(code.tokens[name], "an initialized threadgroup variable needs a statement of its own");
      // Every thread stores the value as it passes, as on a GPU.
      const copy = `; { ${type} _mb_first`;
      edits.wrap({ start: initializer, end }, binding + copy, `; _mb::assign(${variable}, _mb_first); }`);
      return "";
    });
    edits.wrap({ start: declarators[0].start, end: declarators.at(-1)!.end }, "", bindings.join(""));
  }
}

/** On the CPU a threadgroup belongs to one core, so its atomics need no lock. */
export function unlockThreadgroupAtomics(program: Program, edits: Edits, definition: Declaration): void {
  const { code } = program;
  const isUpdate = (text: string, at: number): boolean =>
    /^atomic_(fetch_\w+|exchange)_explicit$/.test(text) &&
    code.text(at + 1) === "(" &&
    program.named(text).length === 0;
  for (const at of code.where(code.inside(definition.body), isUpdate)) {
    const [object] = code.split(code.inside(at + 1));
    if (object && spaceOfExpression(program, definition, object) === "threadgroup")
      edits.replace(code.partner(at + 1), ", _mb::Unshared())");
  }
}
