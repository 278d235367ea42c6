// Rewrites a cell as the body of a function, still in TypeScript, whose declarations outlive it.
import type * as Swc from "@swc/core";
import { type Declared, DeclarationRewriter, declaredBy } from "./declarations.js";
import { Edits, MappedText } from "./edits.js";
import { guardExpressions, guardStatements } from "./guards.js";
import { namesIn, spanOf, type Analysis, analyze } from "./analysis.js";
import { parse, parses, type Range } from "./syntax.js";
import { MARK, MAX_HELD, type Variables } from "./variables.js";

export interface Rewritten {
  /** Declares the function `${MARK}cell(runtime, keep, repetitions)`, which resolves to `[result]` or to undefined. */
  output: MappedText;
  /** The global properties that its functions use. */
  deferredKeys: string[];
  /** Whether the output is JavaScript already. */
  isPlain: boolean;
  declared: Declared[];
  /** Variables that the code assigns to outside functions. */
  assigned: string[];
  /** Names that it uses as values. */
  used: string[];
}

export interface RewriteOptions {
  /** Run the code in a loop, with its declarations local to each turn. */
  repeated?: boolean;
  /** Keep every variable where a debugger looks for it. */
  debugging?: boolean;
}

export function rewrite(source: string, variables: Variables, options: RewriteOptions = {}): Rewritten {
  const edits = new Edits(source);
  const statements = parseCell(source);
  const analyses = statements.map(analyze);
  const declarations = new DeclarationRewriter(edits);
  const references = analyses.flatMap((found) => found.references);
  for (const { name, deferred } of references) if (deferred) variables.captured.add(name);

  const declared = options.repeated ? [] : statements.flatMap((statement, i) => allDeclaredBy(statement, analyses[i]));
  const values = new Set(declared.filter(({ kind }) => kind !== "type").map(({ name }) => name));
  const keyOf = (name: string): string => (values.has(name) ? variables.keyForDeclaring(name) : variables.keyOf(name));
  /** The kind of each name that this cell declares, which is undefined until its declaration is reached. */
  const kinds = new Map<string, Declared["kind"] | undefined>([...values].map((name) => [name, undefined]));
  const isMutable = (name: string): boolean =>
    kinds.has(name) ? kinds.get(name) === "let" : variables.isMutable(name);
  const isConstant = (name: string): boolean =>
    kinds.has(name) ? kinds.get(name) === "const" : variables.isDeclared(name) && !variables.isMutable(name);

  for (const [i, statement] of statements.entries()) {
    const found = analyses[i];
    guardStatements(edits, found);
    for (const { name, kind } of options.repeated ? [] : allDeclaredBy(statement, found)) {
      if (kind !== "type") kinds.set(name, kind);
    }
    const canHold = (name: string): boolean => isMutable(name) && !variables.captured.has(name);
    const holds = found.hasLoop && !options.debugging && !options.repeated;
    const held = holds ? holdVariables(edits, statement.span, found, canHold, keyOf) : [];
    for (const expression of i === statements.length - 1 ? resultsOf(statement) : []) {
      const [opener, closer] = options.repeated ? [` ${MARK}.sink = (`, ")"] : [" return [(", ")]"];
      edits.wrap(spanOf(expression), opener, closer);
    }
    if (!options.repeated) {
      declarations.rewrite(statement, found);
      for (const { span, names } of found.assignments) {
        for (const name of names.filter((name) => held.includes(name))) {
          edits.wrap(span, ` ${MARK}keep(`, `, ${held.indexOf(name)}, ${keyOf(name)})`);
        }
      }
      explainConstants(edits, found, isConstant);
    }
    guardExpressions(edits, found);
    for (const span of found.dynamicImports) edits.replace(span, `${MARK}.import`);
    for (const span of found.importMetas) edits.replace(span, `${MARK}.meta`);
  }

  // swc renames a local that shares its name with an undeclared one, which would show in errors and the debugger. So
  // the names are declared for it, in a statement that is removed from its output.
  const free = new Set<string>();
  for (const { name, span, shorthand } of references) {
    if (span.start < 0) continue;
    const key = keyOf(name);
    if (key !== name && !declarations.settled.has(span)) edits.replace(span, shorthand ? `${name}: ${key}` : key);
    if (!variables.isBuiltIn(key) && !/^(arguments|SuppressedError|this)$/.test(key)) free.add(key);
  }

  const output = new MappedText();
  output.write(`"use strict";\nvar ${[`${MARK}free`, ...free].join(", ")};\n`);
  output.write(`async function ${MARK}cell(${MARK}, ${MARK}keep, ${MARK}left) {`);
  declarations.writePrologue(output);
  output.write(options.repeated ? `while (${MARK}left-- > 0) {\n` : "\n");
  edits.render(output, { start: source.startsWith("#!") ? source.search(/$/m) : 0, end: source.length });
  output.write(options.repeated ? "\n}}" : "\n}");
  const assigned = analyses.flatMap((found) => found.assignments.flatMap(({ names }) => names));
  const deferredKeys = references
    .filter(({ deferred, span }) => deferred && span.start >= 0)
    .map(({ name }) => keyOf(name));
  const isPlain = analyses.every((found) => found.isPlain);
  return { output, deferredKeys, isPlain, declared, assigned, used: [...new Set(references.map(({ name }) => name))] };
}

/** As in a console, a cell that could be an object or a block is an object. */
export function isObjectLiteral(source: string): boolean {
  return /^\s*\{[^]*\}\s*$/.test(source) && parses(`(${source})`) && !/\{\s*\w+\s*=[^=>]/y.test(source.trimStart());
}

function parseCell(source: string): Swc.ModuleItem[] {
  if (!isObjectLiteral(source)) return parse(source);
  const [statement] = parse(`(${source})`, -1) as Swc.ExpressionStatement[];
  const { expression } = statement.expression as Swc.ParenthesisExpression;
  return [{ ...statement, span: (expression as Swc.ObjectExpression).span, expression }];
}

/** The expressions that a statement can end with. A loop has none: its last turn's value is rarely wanted. */
function resultsOf(statement: Swc.ModuleItem | undefined): Swc.Expression[] {
  switch (statement?.type) {
    case "ExpressionStatement":
      return [statement.expression];
    case "BlockStatement":
      return resultsOf(statement.stmts.at(-1));
    case "IfStatement":
      return [statement.consequent, statement.alternate].flatMap(resultsOf);
    case "TryStatement":
      return [statement.block, statement.handler?.body].flatMap(resultsOf);
    default:
      return [];
  }
}

function allDeclaredBy(statement: Swc.ModuleItem, found: Analysis): Declared[] {
  const vars = found.hoistedVars.flatMap(({ declaration }) =>
    declaration.declarations.flatMap(({ id }) => namesIn(id)),
  );
  return [...vars.map((name): Declared => ({ name, kind: "let" })), ...declaredBy(statement)];
}

/**
 * Storing a fraction in a global allocates, which makes a summing loop ten times slower. So a statement with a loop
 * works on local copies of the variables that no function can see. Returns their names.
 */
function holdVariables(
  edits: Edits,
  statement: Range,
  found: Analysis,
  canHold: (name: string) => boolean,
  keyOf: (name: string) => string,
): string[] {
  const assigned = new Set(found.assignments.flatMap(({ names }) => names));
  const held = [...assigned].filter((name) => canHold(name) && !found.iterated.includes(name)).slice(0, MAX_HELD);
  if (held.length === 0 || found.references.some(({ name }) => name === "eval" || name === "Function")) return [];

  const locals = `let ${MARK}loan = ${MARK}.hold(${JSON.stringify(held)}), [${held.map(keyOf).join(", ")}] = ${MARK}loan;`;
  edits.wrap(statement, `{${locals} try {`, `} finally {${MARK}.release(${MARK}loan);}}`);
  // A line that starts with a bracket could not continue `n++`, but would continue a call.
  for (const span of found.expressionStatements) if (edits.source[span.end - 1] !== ";") edits.wrap(span, "", ";");
  return held;
}

/** Reports an assignment to a constant as such. V8 would call it a read-only property. */
function explainConstants(edits: Edits, found: Analysis, isConstant: (name: string) => boolean): void {
  for (const { span, names } of found.assignments) {
    // `??=`, `||=` and `&&=` may assign nothing.
    if (/^\S+\s*(\?\?|\|\||&&)=/.test(edits.source.slice(span.start, span.end))) continue;
    const name = names.find(isConstant);
    if (name) edits.wrap(span, ` ${MARK}.refuseAssignment(${JSON.stringify(name)})(`, ")");
  }
}
