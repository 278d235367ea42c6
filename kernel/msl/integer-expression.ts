/** Thrown for what is not an integer constant expression, with the index of the word at fault. */
export class NotConstant extends Error {
  constructor(
    message: string,
    readonly at: number,
  ) {
    super(message);
  }
}

interface Value {
  readonly number: bigint;
  readonly unsigned: boolean;
}

type Operator = readonly [precedence: number, apply: (a: bigint, b: bigint) => bigint | boolean];

const operators = new Map<string, Operator>([
  ["||", [1, (a, b) => a !== 0n || b !== 0n]],
  ["&&", [2, (a, b) => a !== 0n && b !== 0n]],
  ["|", [3, (a, b) => a | b]],
  ["^", [4, (a, b) => a ^ b]],
  ["&", [5, (a, b) => a & b]],
  ["==", [6, (a, b) => a === b]],
  ["!=", [6, (a, b) => a !== b]],
  ["<", [7, (a, b) => a < b]],
  [">", [7, (a, b) => a > b]],
  ["<=", [7, (a, b) => a <= b]],
  [">=", [7, (a, b) => a >= b]],
  ["<<", [8, (a, b) => a << (b & 63n)]],
  [">>", [8, (a, b) => a >> (b & 63n)]],
  ["+", [9, (a, b) => a + b]],
  ["-", [9, (a, b) => a - b]],
  ["*", [10, (a, b) => a * b]],
  ["/", [10, (a, b) => (b === 0n ? 0n : a / b)]],
  ["%", [10, (a, b) => (b === 0n ? 0n : a % b)]],
]);

const maxDepth = 256;

function wrap(result: bigint | boolean, unsigned = false): Value {
  if (typeof result === "boolean") return { number: result ? 1n : 0n, unsigned: false };
  return { number: unsigned ? BigInt.asUintN(64, result) : BigInt.asIntN(64, result), unsigned };
}

function literal(word: string): Value | undefined {
  if (/^'[^\\]'$/.test(word)) return wrap(BigInt(word.charCodeAt(1)));
  if (word === "true" || word === "false") return wrap(word === "true");
  const match = /^(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)([ul]*)$/i.exec(word.replaceAll("'", ""));
  if (!match) return undefined;
  const number = BigInt(match[1].replace(/^0(?=\d)/, "0o"));
  return wrap(number, /u/i.test(match[2]) || number >= 1n << 63n);
}

/** Evaluates in 64 bits, as the preprocessor does. `valueOf` gives a name's value, if it has one. */
export function evaluateInteger(words: readonly string[], valueOf: (name: string) => bigint | undefined): bigint {
  let at = 0;

  function expect(word: string): void {
    if (words[at] !== word) throw new NotConstant(`expected '${word}'`, at);
    at++;
  }

  function unary(live: boolean, depth: number): Value {
    if (depth > maxDepth) throw new NotConstant(`the expression nests more than ${maxDepth} deep`, at);
    const word = words[at++] ?? "";
    if (word === "(") {
      const inner = conditional(live, depth + 1);
      expect(")");
      return inner;
    }
    if (/^[-+~!]$/.test(word)) {
      const { number, unsigned } = unary(live, depth + 1);
      return wrap(word === "!" ? number === 0n : word === "-" ? -number : word === "~" ? ~number : number, unsigned);
    }
    const value = literal(word);
    if (value) return value;
    const named = /^[\p{ID_Start}_$]/u.test(word) ? valueOf(word) : undefined;
    if (named === undefined) throw new NotConstant("expected an integer", at - 1);
    return wrap(named);
  }

  function binary(lowest: number, live: boolean, depth: number): Value {
    let left = unary(live, depth);
    for (let operator; (operator = operators.get(words[at])) && operator[0] >= lowest;) {
      const where = at++;
      const word = words[where];
      const decided = word === (left.number === 0n ? "&&" : "||");
      const right = binary(operator[0] + 1, live && !decided, depth + 1);
      if (live && right.number === 0n && (word === "/" || word === "%"))
        throw new NotConstant("division by zero", where);
      const unsigned = left.unsigned || (right.unsigned && word !== "<<" && word !== ">>");
      left = wrap(operator[1](wrap(left.number, unsigned).number, wrap(right.number, unsigned).number), unsigned);
    }
    return left;
  }

  function conditional(live: boolean, depth: number): Value {
    const condition = binary(1, live, depth);
    if (words[at] !== "?") return condition;
    at++;
    const holds = condition.number !== 0n;
    const first = conditional(live && holds, depth + 1);
    expect(":");
    const second = conditional(live && !holds, depth + 1);
    return wrap((holds ? first : second).number, first.unsigned || second.unsigned);
  }

  const { number } = conditional(true, 0);
  if (at < words.length) throw new NotConstant(`unexpected '${words[at]}'`, at);
  return number;
}
