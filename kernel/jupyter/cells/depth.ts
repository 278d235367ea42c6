// swc's parser recurses on the native stack, and an overflow there ends the process. So the depth of the syntax tree is
// first estimated from the tokens alone, without recursion.

export const TOO_DEEP =
  "The code is too deep to compile. The limits are 500 levels of nesting, and 2,000 links in a chain of operators, " +
  "calls or `else if`s. Split it into several statements.";

/**
 * Allows 500 levels of nesting, each with an operator or two. swc then needs under 3 MB of stack, and a worker has 4.
 */
const BUDGET = 2100;
/** In proportion to the stack that each takes, in swc and then in V8. */
const Cost = { level: 3, branch: 1, access: 0.5, operator: 0.4, union: 0.3 } as const;
/** From the tightest binding to the loosest. A token ends the chains of the tiers below its own. */
const Tier = { operand: 0, product: 1, sum: 2, comparison: 3, logic: 4, choice: 5, statement: 6, all: 7 } as const;

const words = (list: string): Set<string> => new Set(list.split(" "));
const PREFIXES = words("! ~ + - ++ -- await new typeof void delete keyof readonly infer");
const HEADS = words("if for while with do");
const BEFORE_OPERANDS = words("return throw case of ... @");
const OPERATORS = new Map(
  (
    [
      [Tier.product, "* / % **"],
      [Tier.sum, "+ -"],
      [Tier.comparison, "> <= << == != === !== & | ^ in instanceof as satisfies"],
      [Tier.logic, "&& || ??"],
    ] as const
  ).flatMap(([tier, list]) => list.split(" ").map((operator) => [operator, tier] as const)),
);
/** Operators that may stand between `<` and `>` in a type. Any other shows that the `<` was a comparison. */
const TYPE_OPERATORS = words("| &");
const CLOSERS = words(") ] }");

const SPACE = /\s+|\/\/.*|\/\*[^]*?(?:\*\/|$)/y;
const TOKEN =
  /\.?\d[\w.]*|[#\p{ID_Continue}$\\]+|\.\.\.|\?\.(?!\d)|=>|[=!]==?|<=|\+\+|--|(?:\*\*|<<|&&|\|\||\?\?|[-+*/%&|^])=?|[^]/uy;
const ASSIGNMENT = /^(\*\*|<<|&&|\|\||\?\?|[-+*/%&|^])?=$/;
const REGULAR_EXPRESSION = /\/(?:[^\\/[\n]|\\.|\[(?:[^\\\]\n]|\\.)*\])+\//y;

/** What lies between a pair of brackets. */
class Level {
  /** For each tier, the cost of the chain that is open, and of the deepest part that it has joined. */
  readonly #chains = [0, 0, 0, 0, 0, 0, 0, 0];
  readonly #parts = [0, 0, 0, 0, 0, 0, 0, 0];
  /** `?`s that wait for their `:`, and `do`s for their `while`. */
  questions = 0;
  dos = 0;
  hasExtends = false;

  constructor(
    readonly opener: string,
    readonly isHead: boolean,
  ) {}

  /** Returns the depth of the tier's chain. */
  link(tier: number, cost: number): number {
    for (let lower = 0; lower < tier; lower++) {
      this.#parts[lower + 1] = Math.max(this.#parts[lower + 1], this.#chains[lower] + this.#parts[lower]);
      this.#chains[lower] = this.#parts[lower] = 0;
    }
    return (this.#chains[tier] += cost) + this.#parts[tier];
  }

  hold(depth: number): void {
    this.#parts[Tier.operand] = Math.max(this.#parts[Tier.operand], depth);
  }
}

class Gauge {
  readonly #source: string;
  readonly #outer: Level[] = [];
  #level = new Level("", false);
  #index = 0;
  #previous = "";
  #beforePrevious = "";
  /** Each dot in `namespace a.b.c` opens a level. */
  #isInNamespaceName = false;
  #isAfterOperand = false;
  #isTooDeep = false;

  constructor(source: string) {
    this.#source = source;
  }

  findExcess(): number | undefined {
    while (this.#index < this.#source.length) {
      let isNewLine = false;
      for (let space; (space = this.#match(SPACE));) isNewLine ||= space.includes("\n");
      const start = this.#index;
      const previous = this.#previous;
      this.#take(this.#match(TOKEN) ?? "", isNewLine);
      this.#beforePrevious = previous;
      if (this.#isTooDeep) return start;
    }
    // The parser goes all the way in before it finds that a bracket is never closed.
    while (this.#outer.length > 0) this.#close();
    this.#link(Tier.all, 0);
    return this.#isTooDeep ? this.#source.trimEnd().length - 1 : undefined;
  }

  #take(given: string, isNewLine: boolean): void {
    const previous = this.#previous;
    // A property may be spelt as a keyword, and `void` may be a type.
    const isProperty = (previous === "." || previous === "?.") && /^\w/.test(given);
    const isName = isProperty || (given === "void" && (previous === ":" || previous === "=>"));
    const token = (this.#previous = isName ? "name" : given);
    if (token !== "." && !isProperty) this.#isInNamespaceName = previous === "namespace" || previous === "module";
    const endsDo = token === "while" && this.#level.dos > 0;
    if (!endsDo && this.#startsStatement(token, previous, isNewLine)) this.#endStatement();
    const wasAfterOperand = this.#isAfterOperand;
    this.#isAfterOperand = false;

    if (token === "(" || token === "[" || token === "`") {
      if (wasAfterOperand && token === "(") this.#leaveAngles();
      if (wasAfterOperand) this.#link(Tier.operand, Cost.access);
      if (token === "`") this.#readTemplate();
      else this.#open(token, HEADS.has(previous) && previous !== "do");
    } else if (token === "{" || token === "<") {
      if (token === "<") this.#link(Tier.comparison, wasAfterOperand && previous !== ">" ? Cost.operator : Cost.level);
      this.#open(token, false);
    } else if (CLOSERS.has(token)) {
      this.#leaveAngles();
      const { opener, isHead } = this.#level;
      if (opener) this.#close();
      if (opener === "${") this.#readTemplate();
      else this.#isAfterOperand = !isHead;
    } else if (token === ">" && this.#level.opener === "<") {
      this.#close();
      this.#isAfterOperand = true;
    } else if (token === "," || token === ";" || token === "else") {
      if (token !== ",") this.#leaveAngles();
      this.#link(Tier.statement, 0);
    } else if (token === "." || token === "?.") {
      this.#link(Tier.operand, this.#isInNamespaceName ? Cost.level : Cost.access);
    } else if (HEADS.has(token)) {
      // The `while (…)` that ends a `do` loop has no body after it.
      if (endsDo) this.#previous = "name";
      this.#level.dos += Number(token === "do") - Number(endsDo);
      this.#link(Tier.statement, endsDo ? 0 : token === "if" && previous === "else" ? Cost.branch : Cost.level);
    } else if (!this.#takeOperator(token, wasAfterOperand, isNewLine)) {
      if (token === '"' || token === "'") this.#skipUntil(token, "\n");
      this.#isAfterOperand = !BEFORE_OPERANDS.has(token);
    }
  }

  #takeOperator(token: string, wasAfterOperand: boolean, isNewLine: boolean): boolean {
    if (token[0] === "/" && !wasAfterOperand && this.#skipRegularExpression(token)) return false;
    if (wasAfterOperand && !isNewLine && /^(!|\+\+|--)$/.test(token)) {
      this.#link(Tier.operand, Cost.access);
      this.#isAfterOperand = true;
    } else if (PREFIXES.has(token) && !(wasAfterOperand && OPERATORS.has(token))) {
      this.#link(Tier.operand, Cost.level);
    } else if (OPERATORS.has(token)) {
      if (!TYPE_OPERATORS.has(token)) this.#leaveAngles();
      this.#link(OPERATORS.get(token)!, token === "|" ? Cost.union : Cost.operator);
    } else if (token === "?") {
      if (!this.#level.hasExtends) this.#leaveAngles();
      this.#level.questions++;
      this.#link(Tier.choice, Cost.branch);
    } else if (token === ":") {
      const isAnswer = this.#level.questions > 0;
      const isLabel = this.#beforePrevious === ":";
      this.#level.questions -= Number(isAnswer);
      this.#link(Tier.choice, isAnswer ? 0 : isLabel ? Cost.level : Cost.branch);
    } else if (token === "=>" || token === "yield" || token === "extends") {
      this.#level.hasExtends ||= token === "extends";
      this.#link(Tier.choice, Cost.level);
    } else if (ASSIGNMENT.test(token)) {
      this.#link(Tier.choice, Cost.branch);
    } else {
      return false;
    }
    return true;
  }

  /** A semicolon may be left out before a word on a new line, and after a block. */
  #startsStatement(token: string, previous: string, isNewLine: boolean): boolean {
    if (token === "else" || token === "catch" || token === "finally") return false;
    if (previous === ";" || token === "case") return true;
    if (!this.#isAfterOperand || !(isNewLine || previous === "}")) return false;
    return /^([\p{ID_Continue}$#@"'{~]|\.\d|\+\+|--|!$)/u.test(token) && token !== "extends" && !OPERATORS.has(token);
  }

  #link(tier: number, cost: number): void {
    if (this.#level.link(tier, cost) > BUDGET) this.#isTooDeep = true;
  }

  #endStatement(): void {
    this.#leaveAngles();
    this.#link(Tier.all, 0);
    this.#level.questions = 0;
  }

  #open(opener: string, isHead: boolean): void {
    if (this.#outer.push(this.#level) * Cost.level > BUDGET) this.#isTooDeep = true;
    this.#level = new Level(opener, isHead);
  }

  #close(): void {
    const depth = this.#level.link(Tier.all, Cost.level);
    this.#level = this.#outer.pop()!;
    this.#level.hold(depth);
    this.#link(Tier.operand, 0);
  }

  #leaveAngles(): void {
    while (this.#level.opener === "<") this.#close();
  }

  /** Reads to the template's end, or into its next substitution. */
  #readTemplate(): void {
    if (this.#skipUntil("`", "${") === "${") this.#open("${", false);
    else this.#isAfterOperand = true;
    this.#previous = "`";
  }

  /** A loop, since a regular expression would overflow on a long string with many escapes. */
  #skipUntil(first: string, second: string): string | undefined {
    const source = this.#source;
    for (; this.#index < source.length; this.#index++) {
      const character = source[this.#index];
      if (character === "\\") this.#index += source.startsWith("\r\n", this.#index + 1) ? 2 : 1;
      if (character !== first && !(character === second[0] && source.startsWith(second, this.#index))) continue;
      const ending = character === first ? first : second;
      this.#index += ending.length;
      return ending;
    }
    return undefined;
  }

  #skipRegularExpression(token: string): boolean {
    this.#index -= token.length;
    if (this.#match(REGULAR_EXPRESSION)) return true;
    this.#index += token.length;
    return false;
  }

  #match(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#index;
    const text = pattern.exec(this.#source)?.[0];
    this.#index += text?.length ?? 0;
    return text;
  }
}

/** The index at which the code becomes too deep to parse, if it does. */
export function findExcessDepth(source: string): number | undefined {
  return source.length * Cost.level < BUDGET ? undefined : new Gauge(source).findExcess();
}
