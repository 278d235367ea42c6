// Small questions to the compiler's API.
import * as ast from "typescript/ast";
import type { Symbol, Type } from "typescript/async";

export type Call = ast.CallExpression | ast.NewExpression;

export const isCall = (node: ast.Node): node is Call => ast.isCallExpression(node) || ast.isNewExpression(node);

export const alternativesOf = async (type: Type): Promise<readonly Type[]> =>
  type.isUnionType() ? type.getTypes() : [type];

export const isBuiltIn = ({ declarations }: Symbol): boolean =>
  /\/lib\.[\w.]+\.d\.ts$/.test(declarations[0]?.path ?? "");

export const isHidden = (declaration: ast.Node | undefined): boolean =>
  !!declaration?.getModifiers()?.some((word) => /^(private|protected)$/.test(word.getText()));

/** The properties that a cell can name, without those that every object, array or function has. */
export async function publicProperties(type: Type): Promise<Symbol[]> {
  const named = (await type.getProperties()).filter(
    (each) => /^(?!__|prototype$)[\w$]+$/.test(each.name) && !isBuiltIn(each),
  );
  const declarations = await Promise.all(named.map(({ declarations }) => declarations[0]?.resolve()));
  return named.filter((_, at) => !isHidden(declarations[at]));
}
