// A complaint about code without annotations stands only if the code cannot be right. Its text cannot tell that.
import * as ast from "typescript/ast";
import { type Checker, SymbolFlags, TypeFlags } from "typescript/async";
import { every, Fitting, present, some } from "./fitting.js";
import type { Semantics } from "./language-server.js";
import { isBuiltIn, isCall } from "./symbols.js";

/** `assigned` has the names of the properties that cells have assigned to. */
type Test = (checker: Checker, node: ast.Node, assigned: ReadonlySet<string>) => Promise<boolean>;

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

const hasNumericOperands: Test = async (checker, node, assigned) =>
  ast.isBinaryExpression(node) && every([node.left, node.right], (each) => isNumeric(checker, each, assigned));

/** One of a mixture may have it. An assignment makes it, except on a package's own objects, where it is likely a slip. */
const mayHaveProperty =
  (isLikeAnother: boolean): Test =>
  async (checker, node, assigned) => {
    const { parent } = node;
    // It follows a dot, or is in a pattern.
    const owner = ast.isPropertyAccessExpression(parent) ? parent.expression : parent.parent;
    const name = node.getText();
    return some(await present(await checker.getTypeAtLocation(owner)), async (type) => {
      if ((await (await type.getApparentType()).getProperty(name)) || (await type.getStringIndexType())) return true;
      if (!assigned.has(name)) return false;
      const symbol = await type.getSymbol();
      const isPlain = !!symbol && (symbol.flags & SymbolFlags.ObjectLiteral) !== 0;
      if (isPlain || (assigned.has(`this.${name}`) && !symbol?.declarations[0]?.path.endsWith(".d.ts"))) return true;
      if (isLikeAnother || !symbol) return false;
      const isPackaged = symbol.declarations[0]?.path.endsWith(".d.ts") && !isBuiltIn(symbol);
      // A layer's fields are its parameters and inner layers, and people add to them.
      return !isPackaged || !!(await type.getProperty("forward"));
    });
  };

/** By the code of the complaint. */
const TESTS: Record<number, Test | undefined> = {
  2322: fitsItsPlace,
  2345: fitsItsPlace,
  2739: fitsItsPlace,
  2740: fitsItsPlace,
  2741: fitsItsPlace,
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
  assigned: ReadonlySet<string>,
): Promise<boolean> {
  let node = ast.getTouchingPropertyName(file, start);
  while (ast.isExpression(node.parent) && node.parent.getStart() === start && node.parent.end <= end)
    node = node.parent;
  return TESTS[code]?.(checker, node, assigned) ?? false;
}
