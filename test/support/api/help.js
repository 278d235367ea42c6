// The help of every name that a cell can reach from its globals, through members, arguments, callbacks and results.
import { SymbolFlags } from "typescript/async";
import { Entries } from "#kernel/jupyter/cells/types/help/entries.js";
import { alternativesOf, publicProperties } from "#kernel/jupyter/cells/types/symbols.js";
import { ROOT } from "../manual.js";

const isOurs = (symbol) =>
  symbol?.declarations.some(({ path }) => path.toLowerCase().startsWith(`${ROOT}dist/`.toLowerCase()));

/** `semantics` is of a cell that is only an array of the globals. Gives `{ name, symbol, entry }` for each. */
export async function walkHelp(semantics) {
  const { checker, file } = semantics;
  const entries = new Entries(semantics);
  const [found, types, places] = [[], new Set(), new Set()];

  async function visitName(name, symbol, type) {
    const place = `${symbol.name} ${symbol.declarations.map(({ path, index }) => `${path}:${index}`)}`;
    if (places.has(place)) return;
    places.add(place);
    found.push({ name, symbol, entry: await entries.of(symbol, type) });
    await visitType(name, type);
  }

  async function visitType(name, type) {
    if (types.has(type.id)) return;
    types.add(type.id);
    if (type.isUnionType()) return Promise.all((await alternativesOf(type)).map((each) => visitType(name, each)));
    if (!type.isObjectType() && !type.isIntersectionType()) return;
    const symbol = await type.getSymbol();
    const inner = type.isTypeReference() ? [...(await checker.getTypeArguments(type))] : [];
    if (isOurs(symbol) || !symbol || symbol.name === "__type") {
      const constructors = await type.getConstructSignatures();
      if (symbol?.flags & (SymbolFlags.Class | SymbolFlags.Interface) && constructors.length === 0) name = symbol.name;
      for (const signature of [...constructors, ...(await type.getCallSignatures())]) {
        if (!isOurs({ declarations: signature.declaration ? [signature.declaration] : [] })) continue;
        inner.push(
          await signature.getReturnType(),
          ...(await checker.getTypeOfSymbol(await signature.getParameters())),
        );
      }
      inner.push(...(await type.getIndexInfos()).map(({ valueType }) => valueType));
      const properties = (await publicProperties(type)).filter(
        (each) => !/^\d/.test(each.name) && (isOurs(each) || (each.declarations.length === 0 && !type.isTupleType())),
      );
      await Promise.all(
        properties.map(async (each) => visitName(`${name}.${each.name}`, each, await checker.getTypeOfSymbol(each))),
      );
    }
    await Promise.all(inner.map((each) => visitType(`${name}()`, each)));
  }

  const globals = file.statements.at(-1).expression.elements;
  for (const node of globals)
    await visitName(node.text, await checker.getSymbolAtLocation(node), await checker.getTypeAtLocation(node));
  return found;
}
