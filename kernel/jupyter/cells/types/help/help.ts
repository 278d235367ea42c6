// Shift+Tab: finds what the cursor is on, and gives its page.
import * as ast from "typescript/ast";
import { type Symbol, SymbolFlags, type Type } from "typescript/async";
import type { Semantics } from "../language-server.js";
import { type Call, isCall } from "../symbols.js";
import { Entries, type Entry } from "./entries.js";
import { declarationOf, pageOf } from "./markdown.js";

const UNKNOWN = /^(\w+ [\w$]+: )?any$/;

function callAround(node: ast.Node | undefined, position: number): Call | undefined {
  if (!node) return undefined;
  if (!isCall(node) || position <= node.expression.end) return callAround(node.parent, position);
  const isClosed = node.getLastToken()?.kind === ast.SyntaxKind.CloseParenToken;
  return position < node.end || !isClosed ? node : callAround(node.parent, position);
}

const nameIn = ({ expression }: Call): ast.Node =>
  ast.isPropertyAccessExpression(expression) ? expression.name : expression;

/** `Tensor.sum` for a method of a class, and otherwise the name as it is written, such as `nn.relu`. */
async function labelOf(name: ast.Node, symbol: Symbol | undefined): Promise<string> {
  const owner = symbol && symbol.flags & SymbolFlags.Method ? await symbol.getParent() : undefined;
  if (owner && owner.flags & SymbolFlags.Class) return `${owner.name}.${symbol!.name}`;
  const path = ast.isPropertyAccessExpression(name.parent) && name.parent.name === name ? name.parent.getText() : "";
  return /^[\p{ID_Continue}$.]+$/u.test(path) ? path : name.getText();
}

/** Markdown about the name at `position`, or else about the call around it. `hover` is the server's own. */
export async function helpAt(semantics: Semantics, position: number, hover: string): Promise<string | undefined> {
  const { checker, file } = semantics;
  const entries = new Entries(semantics);
  async function lookUp(node: ast.Node): Promise<{ label: string; entry: Entry; type: Type }> {
    const [symbol, type] = await Promise.all([checker.getSymbolAtLocation(node), checker.getTypeAtLocation(node)]);
    return { label: await labelOf(node, symbol), entry: await entries.of(symbol, type), type };
  }
  const token = ast.getTouchingPropertyName(file, position);
  const heading = /^```\w*\n([^]*?)\n```/.exec(hover)?.[1];
  const call = callAround(heading ? token : ast.findPrecedingToken(file, position), position);

  if (!heading || UNKNOWN.test(heading)) {
    const callee = call && (await lookUp(nameIn(call)));
    return callee?.entry.forms.length ? pageOf(callee.label, callee.entry) : undefined;
  }
  if (!ast.isIdentifier(token)) return hover;

  const literal = token.parent.parent;
  if (
    call &&
    ast.isObjectLiteralExpression(literal) &&
    literal.parent === call &&
    token.getStart() === token.parent.getStart()
  ) {
    const at = call.arguments!.findIndex((each) => each === literal);
    const fields = (await lookUp(nameIn(call))).entry.forms.flatMap(({ parameters }) => parameters[at]?.fields ?? []);
    const field = fields.find(({ name }) => name === token.text);
    if (field) return pageOf(field.name, field, declarationOf(field));
  }

  const { label, entry, type } = await lookUp(token);
  if (entry.forms.length > 0 || entry.members.length > 0)
    return pageOf(label, entry, entry.isClass ? `class ${label}` : label);
  const description = entry.description || (await entries.aboutInstance(type));
  return description ? pageOf(label, { description }, heading) : hover;
}
