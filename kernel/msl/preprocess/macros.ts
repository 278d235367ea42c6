import { fail, locate } from "../shader-error.js";
import type { Token, TokenKind } from "../token.js";
import { lexText } from "./lexer.js";

interface Macro {
  /** Absent for a macro that takes no parentheses. */
  readonly parameters?: readonly string[];
  readonly variadic: boolean;
  readonly body: readonly Token[];
}

/** The macros that produced a token, which therefore may not expand it again. */
interface Ancestry {
  readonly macro: string;
  readonly parent: Ancestry | undefined;
}

interface Pending extends Token {
  readonly ancestry?: Ancestry;
}

const maxTokens = 8_000_000;
const longestToken = 1 << 16;
const maxNesting = 256;
const dynamicMacros = ["__LINE__", "__FILE__", "__COUNTER__"];

function descendsFrom(token: Pending, macro: string): boolean {
  let depth = 0;
  for (let link = token.ancestry; link; link = link.parent) {
    if (link.macro === macro) return true;
    if (++depth > maxNesting * 4) fail(token, `macros expand more than ${maxNesting * 4} deep`);
  }
  return false;
}

function derive(kind: TokenKind, text: string, spaced: boolean, { file, offset }: Token, ancestry?: Ancestry): Pending {
  return { kind, text, file, offset, spaced, startsLine: false, ancestry };
}

export function spell(tokens: readonly Token[]): string {
  return tokens.map((token, i) => (i > 0 && token.spaced ? " " : "") + token.text).join("");
}

function withinLimit(text: string, place: Token): string {
  return text.length > longestToken
    ? fail(place, `a macro makes a token of more than ${longestToken} characters`)
    : text;
}

function paste(left: Token, right: Token, ancestry: Ancestry): Pending {
  const text = withinLimit(left.text + right.text, left);
  const joined = text.startsWith("/*") ? [] : lexText(text, "");
  if (joined.length !== 1) fail(left, `pasting '${left.text}' and '${right.text}' does not give one token`);
  return derive(joined[0].kind, text, left.spaced, left, ancestry);
}

export class Macros {
  private readonly table = new Map<string, Macro>();
  private handled = 0;
  private counter = 0;

  has(name: string): boolean {
    return this.table.has(name) || dynamicMacros.includes(name);
  }

  undefine(name: string): void {
    this.table.delete(name);
  }

  /** `rest` is what follows the name on a `#define` line. */
  define(name: Token, rest: readonly Token[]): void {
    if (rest[0]?.text !== "(" || rest[0].spaced) {
      this.table.set(name.text, { variadic: false, body: rest });
      return;
    }
    const close = rest.findIndex((token) => token.text === ")");
    const list = rest.slice(1, close).map((token) => token.text);
    const shape = rest.slice(1, close).map((token) => (token.kind === "identifier" ? "n" : token.text));
    if (close < 0 || !/^((n,)*(n|n?\.\.\.))?$/.test(shape.join(""))) {
      fail(rest[0], `the parameters of macro '${name.text}' must be names between commas, closed by ')'`);
    }
    const variadic = list.at(-1) === "...";
    const parameters = list.filter((word) => word !== "," && word !== "...");
    if (variadic && shape.at(-2) !== "n") parameters.push("__VA_ARGS__");
    this.table.set(name.text, { parameters, variadic, body: rest.slice(close + 1) });
  }

  expand(tokens: readonly Token[], nesting = 0): Token[] {
    const input: Pending[] = tokens.toReversed();
    const output: Token[] = [];
    for (let token; (token = input.pop());) {
      this.charge(1, token);
      const macro = token.kind === "identifier" ? this.table.get(token.text) : undefined;
      if (!macro || descendsFrom(token, token.text) || (macro.parameters && input.at(-1)?.text !== "(")) {
        output.push(token.text.startsWith("__") ? this.dynamic(token) : token);
        continue;
      }
      if (nesting > maxNesting) fail(token, `macro calls nest more than ${maxNesting} deep`);
      const { values, close } = macro.parameters
        ? this.takeArguments(token, macro, input)
        : { values: [], close: token };
      // A call that reaches past the end of an expansion is no longer inside that expansion.
      const ancestry = { macro: token.text, parent: close.ancestry };
      const replacement = this.substitute(token, macro, values, ancestry, nesting);
      for (let i = replacement.length; i-- > 0;) input.push(replacement[i]);
    }
    return output;
  }

  private charge(count: number, token: Token): void {
    if ((this.handled += count) > maxTokens) fail(token, `the source expands to more than ${maxTokens} tokens`);
  }

  private dynamic(token: Token): Token {
    if (token.text === "__FILE__") return derive("string", JSON.stringify(token.file.name), token.spaced, token);
    if (token.text === "__LINE__") return derive("number", String(locate(token).line), token.spaced, token);
    if (token.text === "__COUNTER__") return derive("number", String(this.counter++), token.spaced, token);
    return token;
  }

  private takeArguments(name: Token, macro: Macro, input: Pending[]): { values: Pending[][]; close: Pending } {
    const expected = macro.parameters!.length;
    const values: Pending[][] = [[]];
    input.pop();
    for (let depth = 0; ;) {
      const token = input.pop() ?? fail(name, `the call of macro '${name.text}' has no closing ')'`);
      this.charge(1, name);
      if (token.text === ")" && depth === 0) {
        if (expected === 0 && values.length === 1 && values[0].length === 0) values.pop();
        if (macro.variadic && values.length === expected - 1) values.push([]);
        if (values.length === expected) return { values, close: token };
        fail(name, `macro '${name.text}' takes ${expected} arguments, but was given ${values.length}`);
      }
      depth += token.text === "(" ? 1 : token.text === ")" ? -1 : 0;
      if (token.text === "," && depth === 0 && !(macro.variadic && values.length === expected)) values.push([]);
      else values.at(-1)!.push(token);
    }
  }

  private substitute(call: Token, macro: Macro, values: Pending[][], ancestry: Ancestry, nesting: number): Pending[] {
    const parameters = macro.parameters ?? [];
    const body = macro.variadic ? resolveOptional(macro.body, values.at(-1)!.length > 0) : macro.body;
    const expanded: Pending[][] = [];
    const output: Pending[] = [];
    let leftWasEmpty = true;
    for (let i = 0; i < body.length; i++) {
      const pasting = body[i].text === "##" && i > 0 && i + 1 < body.length;
      if (pasting) i++;
      const token = body[i];
      const spaced = i === 0 ? call.spaced : token.spaced;
      const index = parameters.indexOf(token.text);
      let piece: Pending[];
      if (token.text === "#" && parameters.includes(body[i + 1]?.text)) {
        const text = withinLimit(spell(values[parameters.indexOf(body[++i].text)]), call);
        piece = [derive("string", `"${text.replace(/["\\]/g, "\\$&")}"`, spaced, call)];
      } else if (index < 0) {
        piece = [derive(token.kind, token.text, spaced, call, ancestry)];
      } else {
        const raw = pasting || body[i + 1]?.text === "##";
        const value: Pending[] = raw ? values[index] : (expanded[index] ??= this.expand(values[index], nesting + 1));
        piece = value.map((part, at) => {
          const blocked = part.kind === "identifier" && descendsFrom(part, part.text);
          const inherited = blocked ? { macro: part.text, parent: ancestry } : ancestry;
          return derive(part.kind, part.text, at === 0 ? spaced : part.spaced, part, inherited);
        });
      }
      this.charge(piece.length, call);
      const afterComma = pasting && macro.variadic && index === parameters.length - 1 && body[i - 2].text === ",";
      if (afterComma && piece.length === 0) output.pop();
      else if (pasting && !afterComma && !leftWasEmpty && piece.length > 0)
        piece[0] = paste(output.pop()!, piece[0], ancestry);
      leftWasEmpty = piece.length === 0 && (!pasting || leftWasEmpty || afterComma);
      for (const part of piece) output.push(part);
    }
    return output;
  }
}

/** Keeps or drops each `__VA_OPT__(...)`. */
function resolveOptional(body: readonly Token[], keep: boolean): Token[] {
  const result: Token[] = [];
  for (let i = 0, depth = 0; i < body.length; i++) {
    if (depth === 0 && body[i].text === "__VA_OPT__" && body[i + 1]?.text === "(") {
      depth = 1;
      i++;
    } else if (depth === 0) {
      result.push(body[i]);
    } else {
      depth += body[i].text === "(" ? 1 : body[i].text === ")" ? -1 : 0;
      if (keep && depth > 0) result.push(body[i]);
    }
  }
  return result;
}
