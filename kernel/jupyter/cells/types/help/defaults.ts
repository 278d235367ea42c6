// Declaration files say that an argument is optional, and not what stands in for it. The JavaScript beside them does.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import * as ast from "typescript/ast";
import type { Semantics } from "../language-server.js";
import { isCall } from "../symbols.js";

type Code = ast.Node & { parameters: readonly ast.ParameterDeclaration[] };

export interface Default {
  /** The text of the parameter's own default. */
  value?: string;
  /** The same for each of its fields, if it holds options. */
  fields: Map<string, string>;
}

/** How many calls an object of options is followed through. */
const MAX_DEPTH = 4;
const MAX_LENGTH = 40;

function* within(node: ast.Node): Generator<ast.Node> {
  yield node;
  for (const child of node.childrenIter()) yield* within(child);
}

const isCode = (node: ast.Node): node is Code => "parameters" in node && "body" in node && node.body !== undefined;
const isNamed = (node: ast.Node | undefined, name: string): boolean =>
  !!node && ast.isIdentifier(node) && node.text === name;

/** The name that a function goes by: its own, or that of the variable, property or class that it belongs to. */
function nameOf(node: ast.Node | undefined): string | undefined {
  const name = node && "name" in node ? (node.name as ast.Node | undefined) : undefined;
  return name ? name.getText() : node && nameOf(node.parent);
}

const classOf = (node: ast.Node): string | undefined =>
  ast.isClassDeclaration(node.parent) ? nameOf(node.parent) : undefined;

function isLiteral(node: ast.Node): boolean {
  if (ast.isArrayLiteralExpression(node)) return node.elements.every(isLiteral);
  if (ast.isPrefixUnaryExpression(node)) return isLiteral(node.operand);
  return (
    ast.isNumericLiteral(node) || ast.isStringLiteral(node) || /^(true|false|null|Infinity|\{\})$/.test(node.getText())
  );
}

/** The text of a literal, or of the one in a constant of the same file. */
function literalOf(node: ast.Node | undefined): string | undefined {
  if (!node) return undefined;
  if (isLiteral(node)) return node.getText().length <= MAX_LENGTH ? node.getText() : undefined;
  if (!ast.isIdentifier(node) || !/^[A-Z_\d]+$/.test(node.text)) return undefined;
  const constants = node.getSourceFile().statements.filter(ast.isVariableStatement);
  const declarations = constants.flatMap(({ declarationList }) => [...declarationList.declarations]);
  return literalOf(declarations.find(({ name }) => isNamed(name, node.text))?.initializer);
}

/** Reads defaults from the code, so that help cannot disagree with it. */
export class Defaults {
  readonly #api: Semantics["api"];
  readonly #files = new Map<string, Promise<{ file: ast.SourceFile; functions: Code[] } | undefined>>();

  constructor(api: Semantics["api"]) {
    this.#api = api;
  }

  /** One entry for each parameter of a signature, or none if its code cannot be found. */
  async of(signature: ast.Node): Promise<Default[]> {
    const code = isCode(signature) ? signature : await this.#implementation(signature);
    return Promise.all(
      Array.from(code?.parameters ?? [], async ({ initializer }, position) => {
        const found = await this.#fieldDefaults(code!, position, 0);
        // Where branches disagree, the comment has to explain.
        const agreed = found.filter(([name, value]) => found.every((other) => other[0] !== name || other[1] === value));
        const value = literalOf(initializer) ?? initializer?.getText();
        return { value, fields: new Map(agreed.filter((entry): entry is [string, string] => entry[1] !== undefined)) };
      }),
    );
  }

  async #implementation(signature: ast.Node): Promise<Code | undefined> {
    const { fileName } = signature.getSourceFile();
    if (!/\.d\.[cm]?ts$/.test(fileName)) return undefined;
    const { file, functions = [] } = (await this.#read(fileName.replace(/\.d\.([cm]?)ts$/, ".$1js"))) ?? {};
    const name = nameOf(signature);
    // In `{ fftfreq: frequencies(…) }`, it is the function that `frequencies` returns.
    const makers = (file ? [...within(file)] : []).flatMap((node): (string | undefined)[] =>
      ast.isCallExpression(node) && ast.isPropertyAssignment(node.parent) && nameOf(node) === name
        ? [node.expression.getText()]
        : [],
    );
    const namesakes = functions.filter(
      (code) => (nameOf(code) === name || makers.includes(nameOf(code))) && !ast.isCallExpression(code.parent),
    );
    // An interface's method may be written in a class or an object.
    const alike = classOf(signature) ? namesakes.filter((code) => classOf(code) === classOf(signature)) : namesakes;
    const declared = (signature as Code).parameters ?? [];
    return alike.find(({ parameters }) =>
      declared.every(({ name }, at) => !ast.isIdentifier(name) || isNamed(parameters[at]?.name, name.text)),
    );
  }

  #read(path: string): Promise<{ file: ast.SourceFile; functions: Code[] } | undefined> {
    const parse = async (): Promise<{ file: ast.SourceFile; functions: Code[] } | undefined> => {
      if (!existsSync(path)) return undefined;
      const retained = await this.#api.createSourceFileFromFile(path);
      const file = retained.sourceFile;
      await retained.dispose();
      return { file, functions: [...within(file)].filter(isCode) };
    };
    if (!this.#files.has(path)) this.#files.set(path, parse());
    return this.#files.get(path)!;
  }

  /** Finds `{ name = 1 } = options`, `options.name ?? 1` and `checkFlag(…, options.name, true)`. */
  async #fieldDefaults(code: Code, position: number, depth: number): Promise<[string, string | undefined][]> {
    const ofPattern = (pattern: ast.Node): [string, string | undefined][] =>
      ast.isObjectBindingPattern(pattern)
        ? pattern.elements
            .filter(({ initializer }) => initializer)
            .map(({ propertyName, name, initializer }) => [(propertyName ?? name)!.getText(), literalOf(initializer)])
        : [];
    const parameter = code.parameters[position];
    if (!parameter || parameter.dotDotDotToken) return [];
    if (!ast.isIdentifier(parameter.name)) return ofPattern(parameter.name);
    const found: [string, string | undefined][] = [];
    for (const node of within(code)) {
      if (!isNamed(node, parameter.name.text)) continue;
      const { parent } = node;
      if (ast.isVariableDeclaration(parent)) found.push(...ofPattern(parent.name));
      if (ast.isPropertyAccessExpression(parent) && parent.expression === node) {
        const [use, field] = [parent.parent, parent.name.getText()];
        if (ast.isBinaryExpression(use) && use.left === parent && use.operatorToken.getText() === "??")
          found.push([field, literalOf(use.right)]);
        if (ast.isCallExpression(use) && isNamed(use.expression, "checkFlag"))
          found.push([field, use.arguments[3] ? literalOf(use.arguments[3]) : "false"]);
      }
      if (isCall(parent) && depth < MAX_DEPTH) {
        const [callee, at] = [
          await this.#callee(parent.expression, code),
          parent.arguments?.findIndex((each) => each === node),
        ];
        if (callee && at !== undefined) found.push(...(await this.#fieldDefaults(callee, at, depth + 1)));
      }
    }
    return found;
  }

  /** The function, constructor or method of the caller's class that is called, in this file or an imported one. */
  async #callee(target: ast.Node, caller: Code): Promise<Code | undefined> {
    const here = await this.#read(target.getSourceFile().fileName);
    if (!here) return undefined;
    let name = target.getText();
    if (name.startsWith("this."))
      return here.functions.find((code) => `this.${nameOf(code)}` === name && classOf(code) === classOf(caller));
    if (name === "super" && ast.isClassDeclaration(caller.parent))
      name = caller.parent.heritageClauses?.[0].types[0].getText() ?? name;
    let there: typeof here | undefined = here;
    for (const { importClause, moduleSpecifier } of here.file.statements.filter(ast.isImportDeclaration)) {
      const bindings = importClause?.namedBindings;
      const imported =
        bindings && ast.isNamedImports(bindings) && bindings.elements.find((each) => isNamed(each.name, name));
      if (!imported) continue;
      there = await this.#read(join(dirname(here.file.fileName), moduleSpecifier.getText().slice(1, -1)));
      name = (imported.propertyName ?? imported.name).text;
      break;
    }
    return there?.functions.find(
      (code) => nameOf(code) === name && (!classOf(code) || ast.isConstructorDeclaration(code)),
    );
  }
}
