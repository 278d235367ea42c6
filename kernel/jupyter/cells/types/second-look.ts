// A complaint about code without annotations stands only if the code cannot be right. Its text cannot tell that.
import * as ast from "typescript/ast";
import { type Checker, SymbolFlags, TypeFlags } from "typescript/async";
import type { Changes } from "./changes.js";
import { every, Fitting, present, some } from "./fitting.js";
import type { Semantics } from "./language-server.js";
import { isBuiltIn, isCall } from "./symbols.js";

type Test = (checker: Checker, node: ast.Node, changes: Changes) => Promise<boolean>;

const fitsItsPlace: Test = async (checker, node) => {
  const { parent } = node;
  // The complaint is on the name that a value goes to.
  let value: ast.Node | undefined = node;
  if (ast.isReturnStatement(parent)) value = parent.expression;
  if (ast.isBinaryExpression(parent) && parent.operatorToken.getText() === "=") value = parent.right;
  if (ast.isPropertyAssignment(parent) || ast.isVariableDeclaration(parent)) value = parent.initializer;
  const wanted = value && ast.isExpression(value) ? await checker.getContextualType(value) : undefined;
  if (!wanted || wanted.flags & (TypeFlags.Any | TypeFlags.Unknown)) return false;
  return new Fitting(checker).expression(value!, wanted);
};

/** A variable with no annotation may be given a tensor or another instance, as in Python. A string for a number is a slip. */
const rebindsVariable: Test = async (checker, node, changes) => {
  const { parent } = node;
  if (!ast.isIdentifier(node) || !ast.isBinaryExpression(parent) || parent.left !== node) return false;
  const declaration = await (await checker.getSymbolAtLocation(node))?.valueDeclaration?.resolve();
  const given = await (await checker.getTypeAtLocation(parent.right)).getSymbol();
  // A variable from an earlier cell is declared here by its inferred type, unless it had an annotation.
  const isAnnotated =
    !declaration ||
    ("type" in declaration && declaration.type && !declaration.parent.parent.getText().startsWith("declare "));
  if (isAnnotated || !given || !(given.flags & SymbolFlags.Class)) return false;
  changes.variables.add(node.text);
  return true;
};

const isAssignable: Test = async (...args) => (await fitsItsPlace(...args)) || rebindsVariable(...args);

/** Whether the code that is complained of is such a variable, a property of one, or arithmetic on one. */
function usesRebound(node: ast.Node, changes: Changes): boolean {
  if (ast.isPropertyAccessExpression(node.parent) && node.parent.name === node)
    return usesRebound(node.parent.expression, changes);
  if (ast.isBinaryExpression(node)) return usesRebound(node.left, changes) || usesRebound(node.right, changes);
  return ast.isIdentifier(node) && changes.variables.has(node.text);
}

function callAround(node: ast.Node): ast.CallExpression | ast.NewExpression | undefined {
  return isCall(node) ? node : node.parent && callAround(node.parent);
}

const fitsAnOverload: Test = async (checker, node) => {
  const call = callAround(node.parent);
  return !!call && new Fitting(checker).call(call);
};

/** An argument with no annotation is optional, as in JavaScript. */
const omitsOnlyUntyped: Test = async (checker, node) => {
  const call = callAround(node);
  const declaration = call && (await (await checker.getResolvedSignature(call)).declaration?.resolve());
  if (!declaration || !ast.isSignatureDeclaration(declaration)) return false;
  const omitted = [...declaration.parameters].slice(call.arguments?.length ?? 0);
  return omitted.length > 0 && omitted.every(({ type }) => !type);
};

const isNumeric: Test = async (checker, node) => {
  const type = await checker.getTypeAtLocation(node);
  // JavaScript counts dates and booleans as numbers.
  if (/^(Date|boolean|true|false|\{\})$/.test(await checker.typeToString(type))) return true;
  return new Fitting(checker).types(type, await checker.getNumberType());
};

const hasNumericOperands: Test = async (checker, node, changes) =>
  ast.isBinaryExpression(node) && every([node.left, node.right], (each) => isNumeric(checker, each, changes));

/** One of a mixture may have it. An assignment makes it, except on a package's own objects, where it is likely a slip. */
const mayHaveProperty =
  (isLikeAnother: boolean): Test =>
  async (checker, node, changes) => {
    const { parent } = node;
    // It follows a dot, or is in a pattern.
    const owner = ast.isPropertyAccessExpression(parent) ? parent.expression : parent.parent;
    const name = node.getText();
    return some(await present(await checker.getTypeAtLocation(owner)), async (type) => {
      if ((await (await type.getApparentType()).getProperty(name)) || (await type.getStringIndexType())) return true;
      if (!changes.properties.has(name) && !changes.fields.has(name)) return false;
      const symbol = await type.getSymbol();
      const isPlain = !!symbol && (symbol.flags & SymbolFlags.ObjectLiteral) !== 0;
      if (isPlain || (changes.fields.has(name) && !symbol?.declarations[0]?.path.endsWith(".d.ts"))) return true;
      if (isLikeAnother || !symbol) return false;
      const isPackaged = symbol.declarations[0]?.path.endsWith(".d.ts") && !isBuiltIn(symbol);
      // A layer's fields are its parameters and inner layers, and people add to them.
      return !isPackaged || !!(await type.getProperty("forward"));
    });
  };

/** By the code of the complaint. */
const TESTS: Record<number, Test | undefined> = {
  2322: isAssignable,
  2345: fitsItsPlace,
  2739: isAssignable,
  2740: isAssignable,
  2741: isAssignable,
  2769: fitsAnOverload,
  2554: omitsOnlyUntyped,
  2356: isNumeric,
  2362: isNumeric,
  2363: isNumeric,
  2365: hasNumericOperands,
  2339: mayHaveProperty(false),
  2551: mayHaveProperty(true),
};

/** Whether the code from `start` to `end`, which got the complaint with this number, could be right after all. */
export async function couldBeRight(
  { checker, file }: Semantics,
  { code, start, end }: { code: number; start: number; end: number },
  changes: Changes,
): Promise<boolean> {
  let node = ast.getTouchingPropertyName(file, start);
  if (!node.parent) return false;
  while (ast.isExpression(node.parent) && node.parent.getStart() === start && node.parent.end <= end)
    node = node.parent;
  return usesRebound(node, changes) || (TESTS[code]?.(checker, node, changes) ?? false);
}
