// Where a function's variables may live, and how large they may be.
import type { Typed } from "../conversions/names.js";
import { stageOf } from "../reflect/kernels.js";
import type { Span } from "../syntax/code.js";
import { attributesIn, hasSpecifier } from "../syntax/variables.js";
import { builtInType } from "../syntax/vocabulary.js";
import { spaceIn } from "../translate/spaces-of-expressions.js";
import type { Operands } from "./operands.js";
import type { Report } from "./report.js";

const longestChain = 16;

/** The variable, if any, that keeps an expression from being known when the shader is compiled. */
function unknownIn(operands: Operands, span: Span, seen = new Set<number>()): Typed | undefined {
  const { code } = operands;
  for (let at = span.start; at < span.end && seen.size < longestChain; at++) {
    if (/^(sizeof|alignof|decltype)$/.test(code.text(at))) at = code.after(at + 1) - 1;
    const variable = operands.variableAt(at);
    if (!variable || seen.has(variable.declarator.name)) continue;
    const { initializer, end, pointers, reference, name } = variable.declarator;
    // A member of a variable may be static.
    if (code.text(at + 1) === "." && !(reference && code.text(at + 3) !== "(")) continue;
    const isFixed =
      pointers === 0 && ["const", "constexpr", "constant"].some((word) => hasSpecifier(code, variable, word));
    if (!isFixed || operands.isParameter(variable) || isFunctionConstant(operands, variable)) return variable;
    const found = unknownIn(operands, { start: initializer, end }, seen.add(name));
    if (found) return found;
  }
  return undefined;
}

const isFunctionConstant = ({ code }: Operands, { declarator }: Typed): boolean =>
  attributesIn(code, declarator).some(({ name }) => name === "function_constant");

function checkSize(operands: Operands, variable: Typed, report: Report): void {
  const { code } = operands;
  for (const open of variable.declarator.extents) {
    const unknown = unknownIn(operands, code.inside(open));
    if (!unknown) continue;
    const cause = isFunctionConstant(operands, unknown)
      ? "is a function constant, which is set too late"
      : "is not one";
    const name = code.text(variable.declarator.name);
    const fix = hasSpecifier(code, variable, "threadgroup")
      ? `, or make '${name}' a parameter, 'threadgroup ${code.words(variable.type).join("")}* ${name}', and dispatch with { bytes } for it`
      : "";
    report(
      open + 1,
      `an array's size must be a constant, and '${code.text(unknown.declarator.name)}' ${cause}: use a number, a macro or a constexpr${fix}`,
    );
  }
}

export function checkLocals(operands: Operands, report: Report): void {
  const { code, definition } = operands;
  const isKernel = stageOf(code, definition) === "kernel";
  for (const variable of operands.names.variables.all) {
    const { name, pointers, reference, extents } = variable.declarator;
    const [space, isParameter] = [spaceIn(code, variable.specifiers), operands.isParameter(variable)];
    const isValue = pointers + extents.length === 0 && !reference && builtInType.test(code.text(variable.type.start));
    if (isParameter && isValue && !isKernel && space && space !== "thread")
      report(
        variable.specifiers.start,
        `a parameter that is passed by value cannot be '${space}': drop the word, or add '&'`,
      );
    if (isParameter || name < 0) continue;
    checkSize(operands, variable, report);
    // An array may be the parameter of a lambda.
    if (pointers > 0 || reference || (extents.length > 0 && code.text(variable.declarator.end) !== ";" && !isKernel))
      continue;
    if (space === "threadgroup" && !isKernel) {
      report(
        name,
        `only a kernel can declare threadgroup variables: declare '${code.text(name)}' there, and pass it as a threadgroup pointer or reference`,
      );
    } else if (
      (space === "device" || space === "constant") &&
      !["static", "constexpr"].some((word) => hasSpecifier(code, variable, word))
    ) {
      const fix =
        space === "constant" ? "write 'const', or move it outside the function" : "drop the word, or make it a pointer";
      report(name, `a function's own variable cannot be '${space}': ${fix}`);
    }
  }
}
