// The variables of a kernel: where each is visible, mentioned and changed.
import { parameterSpans } from "../reflect/kernels.js";
import type { KernelSignature } from "../shader.js";
import type { Code, Span } from "../syntax/code.js";
import { hasAddressTaken, isStep, isStoredTo, operandAround } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Statement, declaredBy } from "../syntax/statements.js";
import { type Declarator, type Variables, hasSpecifier, parseParameter } from "../syntax/variables.js";
import { swizzle, textureType } from "../syntax/vocabulary.js";
import { isThreadgroupVariable } from "../translate/address-spaces.js";

export interface Local {
  readonly id: number;
  readonly name: string;
  readonly specifiers: Span;
  readonly type: Span;
  readonly declarator: Declarator;
  /** The block or loop to whose end it is visible. */
  readonly owner: Statement;
  /** Absent for a parameter. */
  readonly statement: Statement | undefined;
  /** The attribute of a built-in parameter. */
  readonly attribute: string | undefined;
  readonly hidesAnother: boolean;
  /** A reference or a threadgroup variable: what changes is memory, and not the variable. */
  readonly isAlias: boolean;
  readonly isConst: boolean;
  readonly mentions: number[];
  readonly writes: number[];
  /** A pointer or a reference to it may exist. */
  exposed: boolean;
}

const withOutputs = /^(modf|frexp|sincos)$/;

export function initializerOf({ declarator }: Local): Span {
  return { start: declarator.initializer, end: declarator.end };
}

/** What a reference names may change at any store, unless it is in the constant address space. An array is only an address. */
export function mayChangeUnseen(code: Code, { isAlias, declarator, specifiers }: Local): boolean {
  return isAlias && declarator.extents.length === 0 && !code.words(specifiers).includes("constant");
}

export class Locals {
  readonly all: Local[] = [];
  private readonly code: Code;
  private readonly byToken = new Map<number, Local>();
  private readonly byStatement = new Map<Statement, Local[]>();
  /** The template parameters that are functions. */
  private readonly givenFunctions: ReadonlySet<string>;
  private readonly parents = new Map<Statement, Statement>();

  constructor(
    private readonly program: Program,
    { definition, parameters }: Pick<KernelSignature, "definition" | "parameters">,
  ) {
    const code = (this.code = program.code);
    const body = program.bodyOf(definition);
    const isFunction = (text: string, at: number): boolean => text === "*" && code.text(at - 1) === "(";
    const stars = code.where({ start: definition.start, end: definition.head }, isFunction);
    this.givenFunctions = new Set(stars.map((at) => code.text(at + 1)));
    const visible = new Map<string, Local>();
    parameterSpans(code, definition).forEach((span, i) => {
      const { declarator, ...parts } = parseParameter(code, span)!;
      const attribute = parameters[i]?.kind === "built-in" ? parameters[i].attribute : undefined;
      if (declarator.name >= 0)
        this.declare(
          { ...parts, declarators: [] },
          declarator,
          { owner: body, statement: undefined, attribute },
          visible,
        );
    });
    this.visit(body, visible);
  }

  at(token: number): Local | undefined {
    return this.byToken.get(token);
  }

  declaredIn(statement: Statement): readonly Local[] {
    return this.byStatement.get(statement) ?? [];
  }

  mentionedIn(span: Span): Local[] {
    return [...new Set(this.code.where(span, (_, at) => this.byToken.has(at)).map((at) => this.byToken.get(at)!))];
  }

  /** The statements round one, from the inside out. */
  ancestorsOf(statement: Statement): Statement[] {
    const ancestors: Statement[] = [];
    for (let next = this.parents.get(statement); next; next = this.parents.get(next)) ancestors.push(next);
    return ancestors;
  }

  private declare(
    variables: Variables,
    declarator: Declarator,
    place: Pick<Local, "owner" | "statement" | "attribute">,
    visible: Map<string, Local>,
  ): Local {
    const { code } = this;
    const name = code.text(declarator.name);
    const has = (word: string): boolean => hasSpecifier(code, variables, word);
    const isShared = place.statement !== undefined && isThreadgroupVariable(code, variables);
    const local: Local = {
      ...place,
      id: this.all.length,
      name,
      specifiers: variables.specifiers,
      type: variables.type,
      declarator,
      hidesAnother: visible.has(name),
      isAlias: declarator.reference || isShared || (!place.statement && declarator.extents.length > 0),
      isConst:
        has("constexpr") ||
        (declarator.pointers > 0 ? code.text(declarator.name - 1) === "const" : has("const") || has("constant")),
      mentions: [],
      writes: [],
      exposed: false,
    };
    this.all.push(local);
    visible.set(name, local);
    return local;
  }

  private visit(statement: Statement, visible: Map<string, Local>): void {
    const { code } = this;
    const { kind, header, children } = statement;
    const inner = kind === "simple" ? visible : new Map(visible);
    const variables = declaredBy(code, statement);
    const declarators = variables && !hasSpecifier(code, variables, "typedef") ? variables.declarators : [];
    const owner = kind === "for" ? statement : this.parents.get(statement)!;
    const declared: Local[] = [];
    let next = (header ?? statement).start;
    for (const declarator of declarators) {
      this.resolve({ start: next, end: declarator.name }, inner);
      const local = this.declare(variables!, declarator, { owner, statement, attribute: undefined }, inner);
      declared.push(local);
      this.resolve({ start: declarator.name + 1, end: (next = declarator.end) }, inner);
      if (declarator.reference) this.exposeRoot(initializerOf(local));
    }
    this.byStatement.set(statement, declared);
    if (kind !== "block") this.resolve({ start: next, end: (header ?? statement).end }, inner);
    for (const child of children) {
      this.parents.set(child, statement);
      this.visit(child, kind === "block" ? inner : new Map(inner));
    }
  }

  private resolve(span: Span, visible: Map<string, Local>): void {
    const { code } = this;
    for (const at of code.where(span, (text) => visible.has(text))) {
      if (code.isMemberName(at) || code.text(at - 1) === "::" || code.text(at + 1) === "::") continue;
      const local = visible.get(code.text(at))!;
      this.byToken.set(at, local);
      local.mentions.push(at);
      if (!local.isAlias) this.noteUse(local, at);
    }
  }

  private noteUse(local: Local, at: number): void {
    const { code } = this;
    const { pointers, extents } = local.declarator;
    const operand = operandAround(code, at);
    const isPointer = pointers > 0 && extents.length === 0;
    if (isPointer && /^(\[|->)$/.test(code.text(at + 1))) return;
    const goesThrough = code.text(operand.start - 1) === "*" && !isStep(code.text(operand.end));
    if (!local.isConst && ((isStoredTo(code, at) && !goesThrough) || this.isOutputArgument(operand)))
      local.writes.push(at);

    let end = at + 1;
    for (let rank = extents.length; rank > 0 && !local.exposed; rank--, end = code.after(end))
      local.exposed = code.text(end) !== "[";
    // A method, or a field that is an array, could give out its address. A texture's methods do not.
    const isTexture = code.words(local.type).some((word) => textureType.test(word));
    const hasFields = code.text(end) === "." && !isTexture && !swizzle.test(code.text(end + 1));
    const isFunctor = code.text(end) === "(" && pointers === 0;
    local.exposed ||= hasFields || isFunctor || hasAddressTaken(code, operand.start);
  }

  private exposeRoot(initializer: Span): void {
    const [root] = this.mentionedIn(initializer);
    if (root && !root.isAlias && root.declarator.pointers === 0) root.exposed = true;
  }

  /** Whether the operand is handed whole to a function that takes a reference which it may write through. */
  private isOutputArgument({ start, end }: Span): boolean {
    const { code, program } = this;
    if (!/^[(,]$/.test(code.text(start - 1)) || !/^[),]$/.test(code.text(end))) return false;
    let close = end;
    while (code.text(close) === ",") close = this.nextSeparator(close);
    if (code.text(close) !== ")") return false;
    const open = code.partner(close);
    const callee = code.text(open - 1) === ">" ? code.partner(open - 1) - 1 : open - 1;
    const name = code.text(callee);
    if (this.byToken.has(callee) || this.givenFunctions.has(name)) return true;
    const position = code.split(code.inside(open)).findIndex((argument) => argument.start === start);
    const takesReference = (parameters: number): boolean => {
      const words = code.words(code.split(code.inside(parameters))[position] ?? { start: 0, end: 0 });
      return words.some((word) => word[0] === "&") && !words.some((word) => word === "const" || word === "constant");
    };
    if (withOutputs.test(name) && position === 1) return true;
    return program.named(name).some(({ kind, parameters }) => kind === "function" && takesReference(parameters));
  }

  /** The comma, semicolon or closing bracket after the one at `at`. */
  private nextSeparator(at: number): number {
    do at = this.code.after(at);
    while (!/^[,;)\]}]?$/.test(this.code.text(at)));
    return at;
  }
}
