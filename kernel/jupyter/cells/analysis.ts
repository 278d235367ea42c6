import type * as Swc from "@swc/core";
import type { Range, SyntaxNode } from "./syntax.js";

/** swc marks each identifier with its scope. These two marks mean "not declared here" and "declared at the top". */
const OUTERMOST_SCOPES = [1, 2];
const TYPE_KEYS = new Set([
  "span",
  "typeAnnotation",
  "returnType",
  "typeParameters",
  "typeParams",
  "typeArguments",
  "superTypeParams",
  "implements",
]);
const TYPE_FLAGS = new Set(["optional", "definite", "declare", "thisParam"]);
const DEFERRED = /^(Class(Declaration|Expression)|[GS]etterProperty|TsModuleDeclaration)$/;
const NOT_PLAIN = /^(Ts|Class|Using|Import|Export)/;
const LOOP = /^(For|ForIn|ForOf|While|DoWhile)Statement$/;

export interface Binding {
  name: string;
  span: Range;
  /** As in `{ name }`, where a new spelling needs the key written out. */
  shorthand: boolean;
}

export interface Reference extends Binding {
  /** Inside a function or class, so it may be used at any later time. */
  deferred: boolean;
}

/** What one top-level statement holds, at any depth. */
export interface Analysis {
  /** Uses of names that no inner scope declares. */
  references: Reference[];
  /** Expressions, outside functions, that assign to such names. */
  assignments: { span: Range; names: string[] }[];
  /** Names assigned by the head of a `for…in` or `for…of`. */
  iterated: string[];
  /** `var` declarations that hoist to the top, and what precedes their first binding. */
  hoistedVars: { declaration: Swc.VariableDeclaration; place: "statement" | "initializer" | "iterated" }[];
  expressionStatements: Range[];
  awaits: Range[];
  /** `for await` loops and `try`s round a wait, with the blocks that the wait's end can lead to. */
  resumingStatements: { span: Range; blocks: Range[] }[];
  /** The arguments of `.then`, `.catch` and `.finally`. */
  continuations: Range[];
  dynamicImports: Range[];
  importMetas: Range[];
  hasLoop: boolean;
  /** Whether it holds nothing that could be TypeScript's own, or that must be lowered. */
  isPlain: boolean;
}

export function analyze(statement: object): Analysis {
  const found: Analysis = {
    references: [],
    assignments: [],
    iterated: [],
    hoistedVars: [],
    expressionStatements: [],
    awaits: [],
    resumingStatements: [],
    continuations: [],
    dynamicImports: [],
    importMetas: [],
    hasLoop: false,
    isPlain: true,
  };

  /** From a statement to its extent with its labels. */
  const labelled = new Map<object, Range>();

  /** An explicit stack, since a long chain would overflow recursion. The next node in the source is on top. */
  const pending: Parameters<typeof visit>[] = [[statement, {}, "", false]];

  function visit(node: object, parent: object, key: string, deferred: boolean): void {
    if ("type" in node) note(node as SyntaxNode, parent as SyntaxNode, key, deferred);
    const inner = deferred || "params" in node || DEFERRED.test((node as SyntaxNode).type);
    for (const [childKey, value] of Object.entries(node).reverse()) {
      if (value && childKey !== "span" && (TYPE_KEYS.has(childKey) || TYPE_FLAGS.has(childKey))) found.isPlain = false;
      if (typeof value !== "object" || TYPE_KEYS.has(childKey)) continue;
      for (const child of Array.isArray(value) ? value.toReversed() : [value]) {
        if (typeof child === "object" && child !== null) pending.push([child, node, childKey, inner]);
      }
    }
  }

  function note(node: SyntaxNode, parent: SyntaxNode, key: string, deferred: boolean): void {
    const { type, span } = node;
    if (NOT_PLAIN.test(type) || ("params" in node && !(node as Swc.FunctionDeclaration).body)) found.isPlain = false;
    if (LOOP.test(type) && !deferred) found.hasLoop = true;
    if (type === "Identifier" && isOutermost(node)) {
      const shorthand = key === "properties" || (key === "key" && parent.type === "AssignmentPatternProperty");
      found.references.push({ name: (node as Swc.Identifier).value, span, shorthand, deferred });
    } else if (type === "MemberExpression") {
      const { object, property } = node as Swc.MemberExpression;
      if (object.type !== "Identifier" || !/^global(This)?$/.test(object.value) || !("value" in property)) return;
      // Access through the global object bypasses any local copy. The empty span prevents renaming.
      found.references.push({ name: property.value, span: { start: -1, end: -1 }, shorthand: false, deferred: true });
    } else if (type === "AwaitExpression") {
      found.awaits.push(span);
    } else if (type === "LabeledStatement") {
      labelled.set((node as Swc.LabeledStatement).body, labelled.get(node) ?? span);
    } else if (type === "TryStatement") {
      const { handler, finalizer } = node as Swc.TryStatement;
      const blocks = [handler?.body, finalizer].flatMap((block) => block?.span ?? []);
      if (waits(node)) found.resumingStatements.push({ span, blocks });
    } else if (type === "ForOfStatement" || type === "ForInStatement") {
      const { left, body, await: awaits } = node as Swc.ForOfStatement;
      if (awaits) found.resumingStatements.push({ span: labelled.get(node) ?? span, blocks: [spanOf(body)] });
      found.iterated.push(...namesIn(left.type === "VariableDeclaration" ? left.declarations[0].id : left));
    } else if (type === "CallExpression") {
      const { callee, arguments: given } = node as Swc.CallExpression;
      const method = callee.type === "MemberExpression" && "value" in callee.property ? callee.property.value : "";
      if (!/^(then|catch|finally)$/.test(method)) return;
      found.continuations.push(...given.filter(({ spread }) => !spread).map(({ expression }) => spanOf(expression)));
    } else if (type === "Import") {
      found.dynamicImports.push(span);
    } else if (type === "MetaProperty" && (node as Swc.MetaProperty).kind === "import.meta") {
      found.importMetas.push(span);
    } else if (!deferred) {
      noteImmediate(node, key);
    }
  }

  function noteImmediate(node: SyntaxNode, key: string): void {
    const { type, span } = node;
    if (type === "AssignmentExpression") {
      found.assignments.push({ span, names: namesIn((node as Swc.AssignmentExpression).left) });
    } else if (type === "UpdateExpression") {
      found.assignments.push({ span, names: namesIn((node as Swc.UpdateExpression).argument) });
    } else if (type === "ExpressionStatement") {
      found.expressionStatements.push(span);
    } else if (type === "VariableDeclaration") {
      const declaration = node as Swc.VariableDeclaration;
      if (declaration.kind !== "var" || declaration.declare) return;
      const place = key === "left" ? "iterated" : key === "init" ? "initializer" : "statement";
      found.hoistedVars.push({ declaration, place });
      for (const { id, init, span } of declaration.declarations) {
        if (init) found.assignments.push({ span, names: namesIn(id) });
      }
    }
  }

  for (let next; (next = pending.pop());) visit(...next);
  return found;
}

/** Whether a node awaits, apart from in the functions that it holds. */
function waits(root: object): boolean {
  const pending = [root];
  for (let node; (node = pending.pop());) {
    if ("params" in node) continue;
    const { type, await: isForAwait } = node as { type?: string; await?: unknown };
    if (type === "AwaitExpression" || isForAwait) return true;
    for (const child of Object.values(node)) if (typeof child === "object" && child !== null) pending.push(child);
  }
  return false;
}

export function spanOf(node: object): Range {
  return (node as SyntaxNode).span;
}

function isOutermost(identifier: object): boolean {
  return OUTERMOST_SCOPES.includes((identifier as { ctxt: number }).ctxt);
}

/** The top-level names that a pattern, or the left side of an assignment, binds. */
export function bindingsIn(target: object | null | undefined, shorthand = false): Binding[] {
  const node = target as Swc.Pattern | Swc.ObjectPatternProperty | null | undefined;
  switch (node?.type) {
    case "Identifier":
      return isOutermost(node) ? [{ name: node.value, span: node.span, shorthand }] : [];
    case "ArrayPattern":
      return node.elements.flatMap((element) => bindingsIn(element));
    case "ObjectPattern":
      return node.properties.flatMap((property) => bindingsIn(property));
    case "AssignmentPatternProperty":
      return bindingsIn(node.key, true);
    case "KeyValuePatternProperty":
      return bindingsIn(node.value);
    case "AssignmentPattern":
      return bindingsIn(node.left);
    case "RestElement":
      return bindingsIn(node.argument);
    case "ParenthesisExpression":
    case "TsAsExpression":
    case "TsNonNullExpression":
    case "TsSatisfiesExpression":
    case "TsTypeAssertion":
      return bindingsIn(node.expression);
    default:
      return [];
  }
}

export function namesIn(target: object): string[] {
  return bindingsIn(target).map(({ name }) => name);
}
