// Shift+Tab: finds what the cursor is on, and gives its page.
import * as ast from "typescript/ast";
import type { Semantics } from "../language-server.js";
import { type Call, isCall } from "../symbols.js";
import { Entries } from "./entries.js";
import { declarationOf, pageOf } from "./markdown.js";

const UNKNOWN = /^(\w+ [\w$]+: )?any$/;
/** A longer type, as that of `nn` is, gives way to the names of its members. */
const MAX_HEADING_LINES = 12;

function callAround(node: ast.Node | undefined, position: number): Call | undefined {
  if (!node) return undefined;
  if (!isCall(node) || position <= node.expression.end) return callAround(node.parent, position);
  const isClosed = node.getLastToken()?.kind === ast.SyntaxKind.CloseParenToken;
  return position < node.end || !isClosed ? node : callAround(node.parent, position);
}

const nameIn = ({ expression }: Call): ast.Node =>
  ast.isPropertyAccessExpression(expression) ? expression.name : expression;

/** `nn.relu` as it is written, and `sum` alone in `f(x).sum`. */
function labelOf(name: ast.Node): string {
  const path = ast.isPropertyAccessExpression(name.parent) && name.parent.name === name ? name.parent.getText() : "";
  return /^[\p{ID_Continue}$.]+$/u.test(path) ? path : ast.isIdentifier(name) ? name.text : name.getText();
}

/** Markdown about the name at `position`, or else about the call around it. `hover` is the server's own. */
export async function helpAt(semantics: Semantics, position: number, hover: string): Promise<string | undefined> {
  const { checker, file } = semantics;
  const entries = new Entries(semantics);
  const entryOf = async (node: ast.Node): ReturnType<Entries["of"]> =>
    entries.of(await checker.getSymbolAtLocation(node), await checker.getTypeAtLocation(node));
  const token = ast.getTouchingPropertyName(file, position);
  const heading = /^```\w*\n([^]*?)\n```/.exec(hover)?.[1];
  const call = callAround(heading ? token : ast.findPrecedingToken(file, position), position);

  if (!heading || UNKNOWN.test(heading)) {
    const entry = call && (await entryOf(nameIn(call)));
    return entry?.forms.length ? pageOf(labelOf(nameIn(call!)), entry) : undefined;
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
    const fields = (await entryOf(nameIn(call))).forms.flatMap(({ parameters }) => parameters[at]?.fields ?? []);
    const field = fields.find(({ name }) => name === token.text);
    if (field) return pageOf(field.name, field, declarationOf(field));
  }

  const [entry, type] = await Promise.all([entryOf(token), checker.getTypeAtLocation(token)]);
  if (entry.forms.length > 0) return pageOf(labelOf(token), entry);
  if (entry.isClass) return pageOf(labelOf(token), entry, `class ${labelOf(token)}`);
  if (/^(interface|type|enum|\(type parameter\)) /.test(heading)) return hover;
  const description = [...new Set([entry.description, await entries.aboutInstance(type)])].filter(Boolean).join("\n\n");
  if (!description) return hover;
  const isLong = heading.split("\n").length > MAX_HEADING_LINES || /^(module|namespace) /.test(heading);
  return pageOf(labelOf(token), { ...entry, description }, isLong ? undefined : heading);
}
