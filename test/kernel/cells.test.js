import { runInThisContext } from "node:vm";
import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

describe("cells", () => {
  const kernel = useKernel();
  const gives = (title, cells, expected) =>
    it(title, async () => expect(await kernel().evaluate(...cells)).to.equal(expected));

  describe("TypeScript", () => {
    gives(
      "enums, which merge",
      ["enum E { a, b = a + 5 }; enum E { c = 9 }; const enum C { x = 3 }", "[E.b, E[9], C.x]"],
      "[ 5, 'c', 3 ]",
    );
    gives(
      "namespaces, which merge with a function",
      [
        "function N() { return 1 }; namespace N { export const a = 2 }; namespace N.I { export const b = 3 }",
        "N() + N.a + N.I.b",
      ],
      "6",
    );
    gives(
      "decorators",
      [
        `const tagged = (base: any, context: ClassDecoratorContext) => class extends base { tag = context.name };
         const doubled = (method: any) => function (this: any) { return 2 * method.call(this) };
         @tagged export class Box { static made = 0; accessor size = 4; @doubled area() { return this.size } }`,
        "[(new Box() as any).tag, new Box().area(), Box.made]",
      ],
      "[ 'Box', 8, 0 ]",
    );
    gives(
      "abstract classes and parameter properties",
      ["abstract class A { constructor(public x: number) {} }", "class B extends A {}; new B(3)"],
      "B { x: 3 }",
    );
    gives(
      "using, which disposes at the end of the cell",
      [
        `const order: string[] = [];
         using first = { [Symbol.dispose]() { order.push("first") } };
         await using second = { async [Symbol.asyncDispose]() { order.push("second") } };
         order.push("body")`,
        "order",
      ],
      "[ 'body', 'second', 'first' ]",
    );
    gives(
      "destructuring",
      ["const { a = 1, b: [c, ...d], ...e }: any = await { b: [2, 3], f: 4 }", "[a, c, d, e]"],
      "[ 1, 2, [ 3 ], { f: 4 } ]",
    );
    gives(
      "hoisting",
      ["const early = [later(), v]; function later() { return 1 }; if (true) { var v = 2 }", "[early, v]"],
      "[ [ 1, undefined ], 2 ]",
    );
    gives(
      "overloads and ambient declarations",
      ["declare const g: 1; function id(x: 1): 1; function id(x: any) { return x }; id(1)"],
      "1",
    );
    gives(
      "exports, as if they were not there",
      ["export const x1 = 1; export default function x2() { return 2 }; export { x1 as y }", "x1 + x2()"],
      "3",
    );
    it("compiles a cell whose only TypeScript is one small mark", async () => {
      for (const code of [
        "((x?) => 1)()",
        "Number<string>(1)",
        "new Array<number>(1).length",
        "String.raw<string>`1`.length",
        "Number?.<string>(1)",
        "(function (this) { return 1 })()",
        "({ m<T>() { return 1 } }).m()",
        "({ get g(): number { return 1 } }).g",
        "{ function over(); function over() { return 1 }; over() }",
        "{ declare const absent; 1 }",
        "try { throw 1 } catch (error: unknown) { error }",
        "[1][0]!",
      ]) {
        expect(await kernel().evaluate(code), code).to.equal("1");
      }
    });
    gives("a regular expression's v flag", ["/[\\p{L}--[a-z]]/v.test('a')"], "false");
    gives("a cell that is an object", ["{ a: 1, b: [2] }"], "{ a: 1, b: [ 2 ] }");
    gives("the result of a last block", ["{ const inner = 2; inner * 2 }"], "4");
    gives("the result of a last if", ["if (0) 'a'; else if (1) { 'b' } else 'c'"], "'b'");
    gives("the result of a last try", ["try { null.x } catch { 'caught' } finally { 'not this' }"], "'caught'");
    gives("no result from a last loop", ["for (const i of [1]) i"], undefined);
    gives(
      "decorators' metadata",
      ["@((_, { metadata }) => void (metadata.x = 1)) class M {}; M[Symbol.metadata].x"],
      "1",
    );
    gives("a promise, without the kernel's bookkeeping", ["[Promise.resolve(5)]"], "[ Promise { 5 } ]");
    it("shows a proxy that answers any key, without calling the answer", async () => {
      expect(await kernel().evaluate("new Proxy({ a: 1 }, { get: () => () => 'called' })")).to.include("{ a: 1 }");
    });
    gives("a cell that is a block", ["let inBlock", "{ inBlock = 4 }", "inBlock"], "4");
    gives("a promise as the result, unawaited", ["new Promise(() => {}).constructor.name"], "'Promise'");
    gives("text outside ASCII", ["const é = '😀'; const 名 = é + é", "名"], "'😀😀'");
    gives(
      "functions' names",
      ["const arrow = () => {}; let K = class {}; function r() { r() }", "[arrow.name, K.name, r.name]"],
      "[ 'arrow', 'K', 'r' ]",
    );
    gives(
      "a function whose text runs elsewhere",
      ["async function far() { return await 7 }", "await require('vm').runInNewContext(`(${far})()`)"],
      "7",
    );
  });

  it("runs microtasks in Node's order", async () => {
    const program = `const order = [];
      const later = async () => { await null; await Promise.resolve() };
      async function* two() { yield 1; yield 2 }
      let clock = Promise.resolve();
      for (let tick = 0; tick < 30; tick++) clock = clock.then(() => order.push(tick));
      await Promise.resolve()
      order.push("a")
      await later(); order.push("b");
      try { await Promise.reject(0) } catch { order.push("c") } finally { order.push("d") }
      outer: for await (const n of two()) { order.push("e"); continue outer }
      for await (const n of [clock.then.call(later(), () => 0)]) order.push("f")
      await clock;`;
    const expected = await runInThisContext(`(async () => { ${program} return order.join() })()`);
    expect(await kernel().evaluate(`${program} order.join()`)).to.equal(`'${expected}'`);
  });

  describe("declarations", () => {
    gives("a const declared again", ["const n = 1", "const n = 2; n"], "2");
    gives("a closure sees an assignment", ["let z = 1; const f = () => z", "z = 5; f()"], "5");
    gives(
      "a recursive function sees its replacement",
      ["function down(n) { return n ? down(n - 1) : 'old' }; const old = down", "const down = () => 'new'; old(1)"],
      "'new'",
    );
    gives(
      "a function may use what a later cell declares",
      ["const useLater = () => notYet", "const notYet = 8; useLater()"],
      "8",
    );

    gives(
      "even under a name that Node has, or that packages probe for, and which they still see as it was",
      [
        "const peek = () => [history, navigator], grow = () => { history = [...history, 2] }; const mark = () => performance",
        "let history = [1]; const navigator = 'n', performance = 7; grow()",
        "[peek(), history, mark(), require('vm').runInThisContext('[typeof history, typeof performance.now]')].flat(2).join()",
      ],
      "'1,2,n,1,2,7,undefined,function'",
    );

    it("lets any kind replace any other, and closures follow", async () => {
      const kinds = {
        "const it = 1": "number",
        "let it = ''": "string",
        "var it = true": "boolean",
        "function it() {}": "function",
        "enum it { a }": "object",
        "class it {}": "function",
        "import { sep as it } from 'node:path'": "string",
      };
      await kernel().evaluate("const typeOfIt = () => typeof it");
      for (const first of Object.keys(kinds)) {
        for (const [second, type] of Object.entries(kinds)) {
          expect(await kernel().evaluate(first, `${second}; typeOfIt()`), `${first} → ${second}`).to.equal(`'${type}'`);
        }
      }
    });

    it("keeps a const constant", async () => {
      await kernel().evaluate("let fixed = 0; const change = () => fixed++", "const fixed = 1");
      expect((await kernel().execute("fixed = 2")).reply.evalue).to.include("constant variable 'fixed'");
      expect((await kernel().execute("change()")).reply.ename).to.equal("TypeError");
      expect((await kernel().execute("for (let i = 0; i < 2; i++) fixed += i")).reply.ename).to.equal("TypeError");
      expect(await kernel().evaluate("fixed ??= 3")).to.equal("1");
    });

    it("keeps the old value when a declaration throws, and runs it again", async () => {
      await kernel().evaluate("const model = 'old'");
      expect((await kernel().execute("const before = 1; const model = JSON.parse('{')")).reply.status).to.equal(
        "error",
      );
      expect(await kernel().evaluate("[before, model]")).to.equal("[ 1, 'old' ]");
      expect(await kernel().evaluate("const model = 'new'; model")).to.equal("'new'");
    });

    gives(
      "a loop's variables, as generated code sees them",
      [
        "let live = 0; const got = []; for (const i of [1, 2]) { live += i; got.push(new Function('return live')()) }; got",
      ],
      "[ 1, 3 ]",
    );

    it("keeps what a loop had reached when it threw", async () => {
      await kernel().execute(
        "let sum = 0, last; for (let i = 1; ; i++) { sum += i / 2; last = `${i}`; if (i === 4) throw 0 }",
      );
      expect(await kernel().evaluate("[sum, last]")).to.equal("[ 5, '4' ]");
    });

    gives(
      "instanceof and deep equality, with values from Node",
      [
        `import assert from "node:assert";
         assert.deepStrictEqual(require("os").tmpdir().split("\\0"), [require("os").tmpdir()]);
         assert.deepStrictEqual(structuredClone({ a: new Map([[1, [2]]]) }), { a: new Map([[1, [2]]]) });
         const failure = await require("fs/promises").readFile("/no/such/file").catch((error) => error);
         [Buffer.alloc(1) instanceof Uint8Array, failure instanceof Error]`,
      ],
      "[ true, true ]",
    );
  });

  describe("errors", () => {
    it("shows what was thrown, as an output and in the reply", async () => {
      for (const [code, ename, evalue] of [
        ['throw new RangeError("x")', "RangeError", "x"],
        ['throw "oops"', "Uncaught", "oops"],
        ["throw null", "Uncaught", "null"],
        ["class Mine extends Error {}; throw new Mine('y')", "Mine", "y"],
      ]) {
        const cell = await kernel().execute(code);
        expect(cell.reply).to.include({ status: "error", ename, evalue });
        expect(cell.ofType("error")[0]).to.include({ ename, evalue });
        expect(cell.traceback).to.include(evalue);
      }
    });

    it("speaks of an awaited value in the user's terms", async () => {
      expect((await kernel().execute("(await {}).go()")).reply.evalue).to.equal("(await …).go is not a function");
    });

    it("survives a thrown value that cannot be described", async () => {
      const cell = await kernel().execute("throw Object.defineProperty(new Error(), 'message', { get() { throw 1 } })");
      expect(cell.reply.status).to.equal("error");
    });

    it("names each cell and its TypeScript line, and nothing of ours", async () => {
      const definition = await kernel().execute(
        "interface Skipped {\n  a: 1;\n}\nasync function fail(x: number) {\n  await null;\n  const y: number = x; throw new Error(`é ${y}`);\n}",
      );
      const { traceback, reply } = await kernel().execute("enum Pad { a }\n\nconst outcome = await fail(1);");
      expect(traceback.split("\n")).to.eql([
        "Error: é 1",
        `  at fail (In [${definition.reply.execution_count}]:6:30)`,
        "     6 |   const y: number = x; throw new Error(`é ${y}`);",
        "       |                              ^",
        `  at In [${reply.execution_count}]:3:17`,
        "     3 | const outcome = await fail(1);",
        "       |                 ^",
      ]);
    });

    it("gives a caught error's stack the true position too", async () => {
      const { result, reply } = await kernel().execute("type T = 1;\n\nnew Error('e').stack!.split('\\n')[1].trim()");
      expect(result).to.equal(`'at In [${reply.execution_count}]:3:1'`);
    });

    it("shows causes, and folds a runaway recursion", async () => {
      const caused = await kernel().execute("throw new Error('outer', { cause: new TypeError('inner') })");
      expect(caused.traceback).to.include("Caused by TypeError: inner");
      const { traceback } = await kernel().execute("function deep(): number { return deep() + 1 }; deep()");
      expect(traceback).to.include("Maximum call stack");
      expect(traceback.split("\n").length).to.be.below(12);
    });

    it("points at a syntax error, and runs none of the cell", async () => {
      for (const [code, line] of [
        ["console.log(1);\nconst a = ;", "2 | const a = ;"],
        ["console.log(1);\n\n/(/", "3 | /(/"],
        ["console.log(1);\nfunction q() { let a; let a }", "2 | function q"],
      ]) {
        const cell = await kernel().execute(code);
        expect([cell.reply.ename, cell.stdout]).to.eql(["SyntaxError", ""]);
        expect(cell.traceback).to.include(line);
      }
    });

    it("shows uncaught exceptions and unhandled rejections, and goes on", async () => {
      const rejected = await kernel().execute("void Promise.reject(1)");
      expect(rejected.stderr).to.equal("Unhandled rejection:\nUncaught: 1\n");
      const thrown = await kernel().execute(
        "process.removeAllListeners('uncaughtException'); void setTimeout(() => { throw new Error('late') })",
      );
      await thrown.until(() => thrown.stderr.includes("Error: late"));
      expect(await kernel().evaluate("2")).to.equal("2");
    });

    it("fails the cell on process.exit, and keeps the session", async () => {
      await kernel().evaluate("const survivor = 1");
      for (const code of [
        "process.exit(3); console.log('ran')",
        "await new Promise(() => setTimeout(() => process.exit(3)))",
      ]) {
        const cell = await kernel().execute(code);
        expect(cell.reply.evalue).to.include("process.exit(3)");
        expect(cell.text()).to.equal("");
      }
      expect(await kernel().evaluate("survivor")).to.equal("1");
    });
  });
});
