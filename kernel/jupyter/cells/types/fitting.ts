// TypeScript asks whether every value of a type fits. This asks whether any could.
import * as ast from "typescript/ast";
import { type Checker, SymbolFlags, type Type, TypeFlags } from "typescript/async";
import { alternativesOf, type Call, publicProperties } from "./symbols.js";

const MAX_DEPTH = 5;
const NULLISH = TypeFlags.Null | TypeFlags.Undefined;
const OPEN = TypeFlags.Any | TypeFlags.Unknown | TypeFlags.Never;

export async function some<Item>(items: readonly Item[], test: (item: Item) => Promise<boolean>): Promise<boolean> {
  for (const item of items) if (await test(item)) return true;
  return false;
}

export const every = async <Item>(items: readonly Item[], test: (item: Item) => Promise<boolean>): Promise<boolean> =>
  !(await some(items, async (item) => !(await test(item))));

export const present = async (type: Type): Promise<Type[]> =>
  (await alternativesOf(type)).filter(({ flags }) => !(flags & NULLISH));

async function hasNeededKeys(source: Type, target: Type): Promise<boolean> {
  const needed = (await target.getProperties()).filter(({ flags }) => !(flags & SymbolFlags.Optional));
  return every(needed, async ({ name }) => !!(await source.getProperty(name)));
}

export class Fitting {
  readonly #checker: Checker;

  constructor(checker: Checker) {
    this.#checker = checker;
  }

  /** An expression says more than its type: a literal's text is known, and so are an array's length and an object's keys. */
  async expression(node: ast.Node, wanted: Type): Promise<boolean> {
    const checker = this.#checker;
    if (ast.isStringLiteral(node))
      return checker.isTypeAssignableTo(await checker.getStringLiteralType(node.text), wanted);
    if (ast.isNumericLiteral(node))
      return checker.isTypeAssignableTo(await checker.getNumberLiteralType(Number(node.text)), wanted);
    const type = await checker.getTypeAtLocation(node);
    if (ast.isObjectLiteralExpression(node))
      return some(
        await present(wanted),
        async (target) => (await this.#keys(node, target)) && this.types(type, target),
      );
    if (!ast.isArrayLiteralExpression(node) || node.elements.some(ast.isSpreadElement)) return this.types(type, wanted);
    return some(await present(wanted), async (target) => {
      const element = await target.getNumberIndexType();
      if (!element || target.isTupleType()) return checker.isTypeAssignableTo(type, target);
      return every(node.elements, (each) => this.expression(each, element));
    });
  }

  async types(given: Type, wanted: Type, depth: number = 0): Promise<boolean> {
    if (given.flags & OPEN || (await this.#checker.isTypeAssignableTo(given, wanted))) return true;
    const [sources, targets] = await Promise.all([present(given), present(wanted)]);
    if (sources.length === 0 || targets.length === 0) return true;
    return (
      depth < MAX_DEPTH && some(sources, (source) => some(targets, (target) => this.#pair(source, target, depth + 1)))
    );
  }

  async #keys(literal: ast.ObjectLiteralExpression, target: Type): Promise<boolean> {
    const given = await this.#checker.getTypeAtLocation(literal);
    if (!(await hasNeededKeys(given, target))) return false;
    return every(literal.properties, async (property) => {
      if (!ast.isPropertyAssignment(property) && !ast.isShorthandPropertyAssignment(property)) return true;
      const symbol = await target.getProperty(property.name.getText().replace(/^["']|["']$/g, ""));
      const type = symbol ? await this.#checker.getTypeOfSymbol(symbol) : await target.getStringIndexType();
      return !!type && (!ast.isPropertyAssignment(property) || this.expression(property.initializer, type));
    });
  }

  async #pair(source: Type, target: Type, depth: number): Promise<boolean> {
    const checker = this.#checker;
    if (target.flags & OPEN || (await checker.isTypeAssignableTo(source, target))) return true;
    // A string may be one of the choices, as in `for (const dtype of ["float32", "float16"])`.
    if (target.isLiteralType()) return !source.isLiteralType() && checker.isTypeAssignableTo(target, source);
    if (!source.isObjectType() || !(target.isObjectType() || target.isIntersectionType())) return false;
    if (await checker.isArrayLikeType(target)) {
      const [from, to] = await Promise.all([source.getNumberIndexType(), target.getNumberIndexType()]);
      return !!from && !!to && (await checker.isArrayType(source)) && this.types(from, to, depth);
    }
    const isInstance = ((await target.getSymbol())?.flags ?? 0) & SymbolFlags.Class;
    const isLiteral = ((await source.getSymbol())?.flags ?? 0) & SymbolFlags.ObjectLiteral;
    if (isInstance || !isLiteral || (await target.getCallSignatures()).length > 0) return false;
    const [fields, rest] = await Promise.all([publicProperties(source), target.getStringIndexType()]);
    // An object that starts empty is filled in later.
    if (fields.length > 0 && !(await hasNeededKeys(source, target))) return false;
    return every(fields, async (field) => {
      const symbol = await target.getProperty(field.name);
      const type = symbol ? await checker.getTypeOfSymbol(symbol) : rest;
      return !!type && this.types(await checker.getTypeOfSymbol(field), type, depth);
    });
  }

  /** Whether any form of the function could take these arguments. */
  async call(call: Call): Promise<boolean> {
    const [given, isNew] = [[...(call.arguments ?? [])], ast.isNewExpression(call)];
    const callee = await (await this.#checker.getTypeAtLocation(call.expression)).getNonNullableType();
    return some(await (isNew ? callee.getConstructSignatures() : callee.getCallSignatures()), async (signature) => {
      if (given.length > signature.parameters.length && !signature.hasRestParameter) return false;
      return every([...given.entries()], async ([at, argument]) => {
        const type = await this.#checker.getParameterType(signature, at);
        const bound = type.isTypeParameter() ? await this.#checker.getBaseConstraintOfType(type) : type;
        return !bound || this.expression(argument, bound);
      });
    });
  }
}
