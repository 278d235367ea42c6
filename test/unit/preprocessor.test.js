// Expected expansions follow the C++ standard's rules for the preprocessor.
import { expect } from "chai";
import { ShaderError } from "metalbook";
import { preprocess } from "#kernel/msl/preprocess/preprocessor.js";

const expand = (text, options = {}) =>
  preprocess({ name: "shader", text, firstLine: 1, folder: "." }, options)
    .map((token) => token.text)
    .join(" ");

describe("the preprocessor", () => {
  for (const [what, source, expected] of [
    ["expands arguments first", "#define N 4\n#define SQ(x) x * x\nSQ(N + 1)", "4 + 1 * 4 + 1"],
    ["does not expand a macro inside itself", "#define a b a\n#define b a\na", "a a"],
    ["rescans with what follows", "#define f(x) x g\n#define g(x) f(x)\nf(1)(2)(3)", "1 2 g ( 3 )"],
    ["leaves a function's name without arguments", "#define f(x) 1\nf + f ()", "f + 1"],
    ["stringizes", '#define S(x) #x\nS(  a  +  "b\\n" )', '"a + \\"b\\\\n\\""'],
    [
      "pastes before it expands",
      "#define N 1\n#define P(a, b) a##b\n#define Q(a, b) P(a, b)\nP(x, N) Q(x, N) P(, y)",
      "xN x1 y",
    ],
    [
      "takes any number of arguments",
      "#define L(f, ...) f(0, ##__VA_ARGS__)\nL(a) L(b, 1, (2, 3))",
      "a ( 0 ) b ( 0 , 1 , ( 2 , 3 ) )",
    ],
    ["joins lines and drops comments", "#define A 1 \\\r\n + /* two\nlines */ 2 // end\r\nA", "1 + 2"],
    [
      "chooses branches",
      "#if 0\n#error no\n#if 1\n'\n#endif\n#elif defined(X) || UNKNOWN + 2 > 1 << 0\nyes\n#else\nno\n#endif",
      "yes",
    ],
    [
      "computes in 64 bits, signed or not",
      "#if -1 > 0u && (1 << 40) / 2 == 0x8000000000 && (0 ? 1 / 0 : 1)\nyes\n#endif",
      "yes",
    ],
    ["forgets a macro", "#define A 1\n#undef A\n#ifndef A\nA __LINE__\n#endif", "A 4"],
    ["knows that it is Metal", "#if __METAL_VERSION__ >= 310 && __has_include(<metal_stdlib>)\nyes\n#endif", "yes"],
  ]) {
    it(what, () => expect(expand(source)).to.equal(expected));
  }

  it("keeps a define's text from adding directives", () => {
    expect(() => expand("N", { defines: { "N 1\n#error": 2 } })).to.throw(/name/);
    expect(expand("N M", { defines: { N: "1 + 2", M: true } })).to.match(/^1 \+ 2 (1|true)$/);
  });

  it("refuses what never closes or never ends", () => {
    const doubling = Array.from({ length: 40 }, (_, i) => `#define m${i + 1} m${i} m${i}\n`).join("");
    for (const [source, message] of [
      ["#if 1\nx", /#endif/],
      ["#endif", /#if/],
      ["/* open", /comment/],
      ["#define f(x) x\nf(1", /\)/],
      ["#define f(x, y) x\nf(1)", /2 arguments/],
      ["#if 1 / 0\n#endif", /zero|constant/],
      [`${doubling}m40`, /tokens|large/],
      [`#define f(x) x\n${"f(".repeat(5000)}${")".repeat(5000)}`, /deep/],
    ]) {
      expect(() => expand(source), source.slice(0, 40)).to.throw(ShaderError, message);
    }
  });
});
