// A random program, cut into cells at random, must do what V8 does with it in one piece.
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import fc from "fast-check";
import { useKernel } from "../support/kernel-client.js";

/** Each gets a fresh name, two variables to read, and one to assign. `«…»` is TypeScript's part. */
const DECLARATIONS = {
  mutable: [
    (n, a) => `let ${n}«: any» = ${a} + 1`,
    (n, a) => `let ${n}«!: number»\n${n} = ${a}`,
    (n, a, b) => `let [${n} = ${b}, ...${n}Rest]«: any[]» = [${a} > 2 ? undefined : 7, 1]`,
    (n, a) => `«export »var ${n}«: number» = (${a}, 2), ${n}Too`,
    (n, a) => `for (var ${n}«: number» = 0; ${n} < 3; ${n}++) trace.push(${a})`,
    (n, a) => `for (var { length: ${n} } of ["é", "😀" + ${a}]) trace.push(${n})`,
    (n, a) => `if (${a} > 1) var ${n} = 1; else ${n} = 2`,
  ],
  constant: [
    (n, a, b) => `const ${n} = (${a}« as number») * 0.5 - ${b}«!»`,
    (n, a) => `«export »const ${n} = await Promise.resolve«<number>»(${a})`,
    (n, a, b) => `const { ${n} = ${a}, deep: [${n}Deep] }«: any» = { deep: [${b}] }`,
    (n, a) => `const ${n} = ${n}Get(); function ${n}Get«<T>»()«: number» { return ${a} }`,
    (n, a, _, m) =>
      `const ${n}Bump = () => ${m}++, ${n} = ${a}; for (let i = 0; i < 2; i++) { ${m} += 1.5; trace.push(${n}Bump()) }`,
    (n, a) => `class ${n}Box «implements Object »{ «private »static v = ${a} }\nconst ${n} = ${n}Box["v"]`,
  ],
};
const STATEMENTS = [
  (a, b, m) => `${m} = ${a} - ${b}`,
  (a, b) => `trace.push({ ${a} }, \`é\${${b}}\`)`,
  (a, _, m) => `;({ ${m} } = { ${m}: ${a} })`,
  (a, _, m) => `for (let i = 0; i < 3; i++) { ${m} += i / 4\ntrace.push(${m}--, ${a}) }`,
  (a, _, m) => `outer: while (true) { do { [${m}] = [${a} + 1]; break outer } while (0) }`,
  (a, _, m) => `for (${m} of [${a}, 3]) ${m} *= 2`,
  (a, _, m) => `for await (const v of [${a}, Promise.resolve(2)]) ${m} += await v`,
  (a, _, m) => `try { for (;;) { ${m} = "t" + ${a}; throw ${m}.length } } catch (e) { ${m} = e }`,
  (a, _, m) =>
    `try { for (;;) ${m} = await Promise.reject(${a}) } catch (e) { ${m} = await e } finally { trace.push(0) }`,
  (a, _, m) => `if (${a}) try { await 0 } finally { ${m}++ } else await ${a}«!»`,
  (a, b) => `{ let ${a} = 9; trace.push(${a}, ((${b}) => ${b})(4)) }`,
  (a) => `«interface ${a}Shape { ${a}: number }; »trace.push(typeof ${a})`,
];
const SEPARATORS = [";", "\n", ";\n\n", " // 😀\n", "; /* é */ ", "\r\n"];
/** Names that Node or packages use, which a cell keeps elsewhere. */
const TAKEN_NAMES = ["process", "window", "URL"];

const choices = fc.array(
  fc.record({
    kind: fc.nat(3),
    form: fc.nat(),
    a: fc.nat(),
    b: fc.nat(),
    m: fc.nat(),
    separator: fc.constantFrom(...SEPARATORS),
    cut: fc.boolean(),
  }),
  { minLength: 4, maxLength: 12 },
);
const pick = (list, index) => list[index % list.length];

let programs = 0;
function cellsOf(steps) {
  const prefix = `v${programs++}_`;
  const mutable = [`${prefix}é`, pick(TAKEN_NAMES, steps.length)];
  const all = [...mutable];
  const cells = [`const trace«: unknown[]» = []; let ${mutable[0]} = 1, ${mutable[1]} = 2;`];
  for (const [i, { kind, form, separator, cut, ...picks }] of steps.entries()) {
    const operands = [pick(all, picks.a), pick(all, picks.b), pick(mutable, picks.m)];
    const forms = [DECLARATIONS.mutable, DECLARATIONS.constant][kind];
    const statement = forms ? pick(forms, form)(prefix + i, ...operands) : pick(STATEMENTS, form)(...operands);
    if (forms) all.push(prefix + i);
    if (kind === 0) mutable.push(prefix + i);
    cells.push((cut ? "" : cells.pop()) + statement + separator);
  }
  return [...cells, `console.log(JSON.stringify([trace, ${all}]))`];
}
const typescript = (code) => code.replace(/[«»]/g, "");
const javascript = (code) => code.replace(/«.*?»/g, "");

describe("the cell rewriter", () => {
  const kernel = useKernel();

  it("keeps a program's meaning", async () => {
    const property = fc.asyncProperty(choices, async (steps) => {
      const cells = cellsOf(steps);
      let expected;
      await runInNewContext(`"use strict"; (async () => { ${javascript(cells.join("\n;"))} })()`, {
        console: { log: (text) => (expected = text) },
      });
      await kernel().evaluate(...cells.slice(0, -1).map(typescript));
      expect((await kernel().execute(cells.at(-1))).stdout, cells.join("\n→\n")).to.equal(`${expected}\n`);
    });
    await fc.assert(property, { seed: 11, numRuns: Number(process.env.RUNS ?? 150) });
  });

  it("keeps every position", async () => {
    const property = fc.asyncProperty(choices, async (steps) => {
      const language = steps[0].cut ? typescript : javascript;
      const before = `${language(cellsOf(steps).slice(0, -1).join(""))}; throw `;
      const lines = before.split("\n");
      const { traceback } = await kernel().execute(`${before}new Error()`);
      expect(traceback, before).to.include(`]:${lines.length}:${lines.at(-1).length + 1}\n`);
    });
    await fc.assert(property, { seed: 12, numRuns: 40 });
  });
});
