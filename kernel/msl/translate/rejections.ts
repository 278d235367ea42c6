// What C++ would accept but Apple's compiler does not, and what Metal has but we do not.
import { stageOf } from "../reflect/kernels.js";
import { fail } from "../shader-error.js";
import { isKnownInternal } from "../standard-library.js";
import type { Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { type Variables, hasSpecifier, parseParameter, parseVariables } from "../syntax/variables.js";
import { addressSpaces, builtInType, unsupportedFeature, words } from "../syntax/vocabulary.js";

const notMetal = words("goto new throw try catch virtual dynamic_cast typeid thread_local register asm __asm__ __asm");

const portableBuiltIns = words(
  "__builtin_expect __builtin_unreachable __builtin_bit_cast __builtin_clz __builtin_ctz __builtin_popcount",
);
// What INFINITY and NAN expand to.
const ourConstants = words("infinity not_a_number");

function rejectWords(program: Program, span: Span, hasDoubles: boolean): void {
  const { code } = program;
  for (const at of code.where(span, (_, index) => code.isIdentifier(index))) {
    const token = code.tokens[at];
    const { text } = token;
    if (!hasDoubles && /^(packed_)?double([234](x[234])?)?$/.test(text) && program.named(text).length === 0) {
      fail(token, `Metal has no '${text}': use ${text.replace("double", "float")}`);
    }
    if (text === "long" && code.text(at + 1) === "long")
      fail(token, "Metal has no 'long long': its 'long' has 64 bits");
    if (notMetal.has(text) || (text === "delete" && code.text(at - 1) !== "=")) fail(token, `Metal has no '${text}'`);
    if (text.startsWith("_mb") && !ourConstants.has(code.text(at + 2)))
      fail(token, "names that start with '_mb' are reserved");
    const feature = unsupportedFeature(text);
    const isUsed =
      /^([(<)]|::)$/.test(code.text(at + 1)) || code.isIdentifier(at + 1) || code.text(at - 1) === "namespace";
    if (
      feature &&
      isUsed &&
      !portableBuiltIns.has(text) &&
      !isKnownInternal(text) &&
      program.named(text).length === 0
    ) {
      fail(token, `'${text}': ${feature} are not supported`);
    }
  }
}

/** A template parameter or a typedef may bring an address space of its own. */
function hasNoSpace(program: Program, type: Span): boolean {
  const { code } = program;
  const name = code.text(type.start);
  if (builtInType.test(name)) return true;
  const declared = type.end === type.start + 1 ? program.named(name).filter(({ kind }) => kind !== "function") : [];
  const isRecord =
    declared.length > 0 && declared.every(({ kind, head }) => kind === "record" && code.text(head) === "struct");
  return (
    isRecord &&
    code.where(code.all, (text, at) => text === name && /^(typename|class|using)$/.test(code.text(at - 1))).length === 0
  );
}

/** As in `(float*)p` and `reinterpret_cast<float*>(p)`. */
function rejectBareCasts(program: Program, body: Span): void {
  const { code } = program;
  const endsType = (text: string, at: number): boolean =>
    text === "*" && /^[)>]$/.test(code.text(at + 1)) && code.partner(at + 1) >= 0;
  for (const at of code.where(body, endsType)) {
    const open = code.partner(at + 1);
    const isCast = code.text(open) === "(" || code.text(open - 1).endsWith("_cast");
    const type = isCast ? parseParameter(code, code.inside(open)) : undefined;
    if (type) rejectBarePointers(program, { ...type, declarators: [type.declarator] });
  }
}

function rejectBarePointers(program: Program, { specifiers, type, declarators }: Variables): void {
  const { code } = program;
  const indirect = declarators.find(({ pointers, reference }) => pointers > 0 || reference);
  if (!indirect || !hasNoSpace(program, type)) return;
  if (code.words(specifiers).some((word) => addressSpaces.has(word))) return;
  const kind = indirect.pointers > 0 ? "pointer" : "reference";
  fail(code.tokens[type.start], `a ${kind} needs an address space: device, constant, threadgroup or thread`);
}

function rejectMutableGlobal(program: Program, declaration: Declaration): void {
  const { code } = program;
  const variables = parseVariables(code, withoutSemicolon(code, declaration));
  if (
    !variables ||
    ["constant", "typedef", "struct", "enum", "sampler"].some((word) => hasSpecifier(code, variables, word))
  )
    return;
  // Only a built-in type is sure not to hide `constant` in a typedef.
  if (!builtInType.test(code.text(variables.type.start))) return;
  fail(
    code.tokens[variables.declarators[0].name],
    "a variable outside a function must be in the constant address space",
  );
}

function rejectMissingVariable(program: Program, declaration: Declaration): void {
  const { code } = program;
  const isExtern = (each: Declaration): boolean =>
    code.find(each, "extern") < each.end && code.find(each, "=") === each.end && code.find(each, "{") === each.end;
  for (const name of isExtern(declaration) ? program.namesOf(declaration) : []) {
    const declared = program.named(name);
    const kernels = program.declarations.filter((each) => stageOf(code, each) === "kernel");
    if (declared.every(isExtern) && program.namesReachedFrom(kernels).has(name)) {
      fail(
        code.tokens[code.find(declaration, name)],
        `'${name}' is used, but never defined: link the source that defines it with metal.compile([first, second])`,
      );
    }
  }
}

/** Our own shaders `hasDoubles`, for float64 tensors, which never reach Metal. */
export function rejectWhatCannotRun(program: Program, declaration: Declaration, hasDoubles: boolean): void {
  const { code } = program;
  if (!declaration.isMember) rejectWords(program, declaration, hasDoubles);
  if (declaration.kind === "other" && !declaration.isMember) rejectMutableGlobal(program, declaration);
  if (declaration.kind === "other") rejectMissingVariable(program, declaration);
  const fields =
    declaration.kind === "other" && declaration.isMember && parseVariables(code, withoutSemicolon(code, declaration));
  if (fields) rejectBarePointers(program, fields);
  if (!isFunctionDefinition(declaration)) return;
  rejectBareCasts(program, code.inside(declaration.body));
  for (const span of code.split(code.inside(declaration.parameters))) {
    const parameter = parseParameter(code, span);
    if (parameter) rejectBarePointers(program, { ...parameter, declarators: [parameter.declarator] });
  }
  for (const variables of localVariables(code, program.bodyOf(declaration))) {
    rejectBarePointers(program, variables);
    const has = (word: string): boolean => hasSpecifier(code, variables, word);
    if (has("static") && !["const", "constexpr", "constant"].some(has)) {
      fail(
        code.tokens[variables.specifiers.start],
        "Metal has no static variables in functions, only static constants",
      );
    }
  }
}
