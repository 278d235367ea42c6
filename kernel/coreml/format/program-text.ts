// Parses model.mil, the text in which a compiled model holds its ML program.

import { ELEMENT_TYPES, makeLiteral } from "./program.js";
import type { Binding, Block, Declared, Literal, Operation, Program, ValueType } from "./program.js";

const MAX_NESTING = 64;
const SPACE = /\s*/y;
const TOKEN = /->|[-+]?\d[\w.]*(?:(?<=[pe])[-+]\d+)?|[-+]?[A-Za-z_][\w@]*|\S/y;
const HEX_FLOAT = /^([-+]?)0x([\da-f]+)(?:\.([\da-f]*))?p([-+]?\d+)$/i;
const WORDS = new Map([
  ["true", 1],
  ["false", 0],
  ["inf", Infinity],
  ["-inf", -Infinity],
  ["nan", NaN],
  ["-nan", NaN],
]);
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };
const isName = (token: string): boolean => /^[A-Za-z_]/.test(token);

class Parser {
  /** The next token; empty at the end. */
  #token = "";
  #start = 0;
  #end = 0;
  #depth = 0;

  constructor(private readonly text: string) {
    this.#take();
  }

  program(): Program {
    this.#expect("program");
    this.#skipBracketed();
    if (this.#token === "[") this.#skipBracketed();
    this.#expect("{");
    const functions = new Map<string, Block>();
    while (!this.#accept("}")) {
      this.#expect("func");
      const name = this.#name();
      this.#list("<", ">", () => this.#name());
      functions.set(name, this.#block());
      this.#expect(";");
    }
    if (this.#token !== "") throw this.#fault("the end of the file");
    return functions;
  }

  #block(): Block {
    const inputs = this.#list("(", ")", () => this.#declared());
    if (this.#token === "[") this.#skipBracketed();
    this.#expect("{");
    const operations: Operation[] = [];
    while (!this.#accept("}")) operations.push(this.#nested(() => this.#operation()));
    this.#expect("->");
    return { inputs, operations, outputs: this.#list("(", ")", () => this.#name()) };
  }

  #operation(): Operation {
    const outputs: Declared[] = [];
    if (this.#peek() !== "(") {
      do outputs.push(this.#declared());
      while (this.#accept(","));
      this.#expect("=");
    }
    const type = this.#name();
    const inputs = new Map(this.#list("(", ")", () => this.#argument()));
    if (this.#token === "[" && type.startsWith("const")) {
      for (const [name, bindings] of this.#list("[", "]", () => this.#argument())) {
        if (name !== "name") inputs.set(name, bindings);
      }
    } else if (this.#token === "[") this.#skipBracketed();
    const blocks: Block[] = [];
    while (!this.#accept(";")) {
      if (isName(this.#token)) this.#take();
      blocks.push(this.#block());
      this.#accept(",");
    }
    return { type, inputs, outputs, blocks };
  }

  #argument(): [string, Binding[]] {
    const name = this.#name();
    this.#expect("=");
    const binding = (): Binding => (["(", "<"].includes(this.#peek()) ? this.#literal() : this.#name());
    return [name, this.#token === "(" ? this.#list("(", ")", binding) : [binding()]];
  }

  #declared(): Declared {
    const type = this.#type();
    return { type, name: this.#name() };
  }

  #type(): ValueType {
    const word = this.#token;
    const element = ELEMENT_TYPES.find(({ text }) => text === word)?.type;
    if (!element && !["tensor", "state", "list", "dict", "tuple"].includes(word)) throw this.#fault("a supported type");
    this.#take();
    if (element) return { kind: "tensor", element, shape: [] };
    if (word === "dict" || word === "tuple") {
      this.#list("<", ">", () => this.#nested(() => this.#type()));
      return { kind: "other" };
    }
    this.#expect("<");
    let type: ValueType = { ...this.#nested(() => this.#type()), kind: word as ValueType["kind"] };
    const length = (): number => (this.#accept("?") ? -1 : this.#number());
    if (word !== "state") this.#expect(",");
    if (word === "tensor") type = { ...type, shape: this.#list("[", "]", length) };
    if (word === "list") length();
    this.#expect(">");
    return type;
  }

  #literal(): Literal {
    const type = this.#type();
    this.#expect("(");
    let literal: Literal;
    if (this.#accept("BLOBFILE")) {
      const fields = new Map(this.#list("(", ")", () => this.#nested(() => this.#argument())));
      const [file, offset] = ["path", "offset"].map((name) => {
        const field = fields.get(name)?.[0];
        return typeof field === "object" && "elements" in field.content ? field.content.elements[0] : undefined;
      });
      if (typeof file !== "string" || typeof offset !== "number") throw this.#fault("a path and an offset");
      literal = makeLiteral(type, { file, offset });
    } else {
      const elements: (number | string)[] = [];
      this.#elements(elements);
      literal = makeLiteral(type.kind === "list" ? { ...type, shape: [elements.length] } : type, { elements });
    }
    this.#expect(")");
    return literal;
  }

  #elements(into: (number | string)[]): void {
    if (this.#token === "[") this.#list("[", "]", () => this.#nested(() => this.#elements(into)));
    else if (this.#token.startsWith('"')) {
      into.push(
        this.#take()
          .slice(1, -1)
          .replace(/\\(.)/gs, (_, escaped) => ESCAPES[escaped] ?? escaped),
      );
    } else into.push(this.#number());
  }

  #number(): number {
    const hex = HEX_FLOAT.exec(this.#token);
    let number = WORDS.get(this.#token) ?? Number(this.#token || NaN);
    if (hex) {
      const [, sign, whole, fraction = "", exponent] = hex;
      number = (parseInt(sign + whole + fraction, 16) / 16 ** fraction.length) * 2 ** Number(exponent);
    }
    if (Number.isNaN(number) && !WORDS.has(this.#token)) throw this.#fault("a number");
    this.#take();
    return number;
  }

  #name(): string {
    if (!isName(this.#token)) throw this.#fault("a name");
    return this.#take();
  }

  #list<T>(open: string, close: string, item: () => T): T[] {
    this.#expect(open);
    const items: T[] = [];
    if (this.#accept(close)) return items;
    do items.push(item());
    while (this.#accept(","));
    this.#expect(close);
    return items;
  }

  #skipBracketed(): void {
    if (!["(", "["].includes(this.#token)) throw this.#fault("a bracket");
    let depth = 0;
    do {
      if (this.#token === "") throw this.#fault("a closing bracket");
      const token = this.#take();
      depth += token === "(" || token === "[" ? 1 : token === ")" || token === "]" ? -1 : 0;
    } while (depth > 0);
  }

  #nested<T>(parse: () => T): T {
    if (++this.#depth > MAX_NESTING) throw this.#fault(`at most ${MAX_NESTING} levels of nesting`);
    const result = parse();
    this.#depth--;
    return result;
  }

  /** The first character after the next token. */
  #peek(): string {
    return this.text.charAt(this.#afterSpace());
  }

  #afterSpace(): number {
    SPACE.lastIndex = this.#end;
    SPACE.test(this.text);
    return SPACE.lastIndex;
  }

  #take(): string {
    const { text } = this;
    const taken = this.#token;
    let end = (this.#start = TOKEN.lastIndex = this.#afterSpace());
    if (text[end] === '"') {
      for (end++; end < text.length && text[end] !== '"'; end++) if (text[end] === "\\") end++;
      end++;
    } else if (TOKEN.test(text)) end = TOKEN.lastIndex;
    this.#end = Math.min(end, text.length);
    this.#token = end > text.length ? "" : text.slice(this.#start, end);
    return taken;
  }

  #accept(token: string): boolean {
    const found = this.#token === token;
    if (found) this.#take();
    return found;
  }

  #expect(token: string): void {
    if (!this.#accept(token)) throw this.#fault(`"${token}"`);
  }

  #fault(expected: string): Error {
    const line = this.text.slice(0, this.#start).split("\n").length;
    if (this.#token === "") return new Error(`model.mil is truncated: it ends on line ${line}, before ${expected}`);
    return new Error(
      `line ${line} of model.mil has ${JSON.stringify(this.#token.slice(0, 40))} in place of ${expected}`,
    );
  }
}

export function parseProgram(text: string): Program {
  return new Parser(text).program();
}
