// The parameters that a notebook ran with.

import type { Expression, ModuleItem } from "@swc/core";
import { parse, ParseError } from "../jupyter/cells/syntax.js";
import { isObject } from "../notebook/json.js";
import { codeOf, hasTag, type Notebook } from "../notebook/notebook.js";
import { otherLanguageOf } from "../notebook/read.js";
import { valueOfJson } from "./read-records.js";

const CONSTANTS = new Map([
  ["NaN", NaN],
  ["Infinity", Infinity],
]);
const OPERATORS: Readonly<Record<string, (a: number, b: number) => number>> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "**": (a, b) => a ** b,
  "<<": (a, b) => a << b,
};

/** The value of a literal, or of arithmetic on literals, and otherwise undefined. No code is run. */
function literalOf(node: Expression | undefined): unknown {
  switch (node?.type) {
    case "StringLiteral":
    case "BooleanLiteral":
    case "NumericLiteral":
      return node.value;
    case "BigIntLiteral":
      return BigInt(node.raw!.replace(/[_n]/g, ""));
    case "NullLiteral":
      return null;
    case "Identifier":
      return CONSTANTS.get(node.value);
    case "TemplateLiteral":
      return node.expressions.length === 0 ? node.quasis[0].cooked : undefined;
    case "ParenthesisExpression":
    case "TsAsExpression":
    case "TsConstAssertion":
    case "TsSatisfiesExpression":
      return literalOf(node.expression);
    case "UnaryExpression": {
      const size = literalOf(node.argument);
      return node.operator === "-" && (typeof size === "number" || typeof size === "bigint") ? -size : undefined;
    }
    case "BinaryExpression": {
      const [a, b] = [literalOf(node.left), literalOf(node.right)];
      return typeof a === "number" && typeof b === "number" ? OPERATORS[node.operator]?.(a, b) : undefined;
    }
    case "ArrayExpression": {
      const items = node.elements.map((item) => (item?.spread ? undefined : literalOf(item?.expression)));
      return items.includes(undefined) ? undefined : items;
    }
    case "ObjectExpression": {
      const entries = node.properties.map((property): unknown[] => {
        if (property.type !== "KeyValueProperty") return [undefined];
        const { key, value } = property;
        return [key.type === "Computed" ? literalOf(key.expression) : key.value, literalOf(value)];
      });
      return entries.flat().includes(undefined) ? undefined : Object.fromEntries(entries);
    }
    default:
      return undefined;
  }
}

function declaredIn(code: string): [string, unknown][] {
  let statements: ModuleItem[] = [];
  try {
    statements = parse(code.replace(/^[%!].*/gm, ""));
  } catch (error) {
    // The cell failed too, and the run's status says so.
    if (!(error instanceof ParseError)) throw error;
  }
  return statements
    .map((statement) => (statement.type === "ExportDeclaration" ? statement.declaration : statement))
    .flatMap((statement) => (statement.type === "VariableDeclaration" ? statement.declarations : []))
    .flatMap(({ id, init }): [string, unknown][] => (id.type === "Identifier" ? [[id.value, literalOf(init)]] : []));
}

/** They are read from the cells, since papermill's metadata lacks the defaults, and has "false" where a cell got false. */
export function parametersOf({ cells, metadata }: Notebook): Record<string, unknown> {
  if (otherLanguageOf(metadata)) {
    const given = isObject(metadata.papermill) && metadata.papermill.parameters;
    return isObject(given) ? (valueOfJson(given) as Record<string, unknown>) : {};
  }
  const tagged = cells.filter((cell) => hasTag(cell, "parameters") || hasTag(cell, "injected-parameters"));
  const declared = new Map(tagged.flatMap((cell) => declaredIn(codeOf(cell))));
  return Object.fromEntries([...declared].filter(([, value]) => value !== undefined));
}
