import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { metal } from "metalbook";
import { likelyForm } from "#kernel/device/arguments.js";
import { layOutArguments } from "#kernel/msl/argument-layout.js";
import { Shader } from "#kernel/msl/shader.js";
import { Translation } from "#kernel/msl/translate/translation.js";
import { range, thrownBy } from "../support/shaders.js";

const kernel = (body, before = "") =>
  `${before}\nkernel void k(device float* o, uint i [[thread_position_in_grid]]) { ${body} }`;
const repeated = (count, make) => range(count, make).join("");
const nested = (count, open, inner, close) => open.repeat(count) + inner + close.repeat(count);

function expectLimit(source, message, options) {
  const error = thrownBy(() => metal.compile(source, options));
  expect(error.name).to.equal("ShaderError");
  expect(error.message).to.include(message);
}

describe("a shader past a limit is refused, with the limit", () => {
  const doubling = (count, first) =>
    `#define M0 ${first}\n${repeated(count, (n) => `#define M${n + 1} M${n} M${n}\n`)}`;
  const twice = (operation) => kernel(nested(40, "D(", "x", ")"), `#define C(a) ${operation}\n#define D(a) C(a)`);
  for (const [message, source] of [
    ["brackets nest more than 256 deep", () => kernel(`o[0] = ${nested(5000, "(", "1", ")")};`)],
    ["statements nest more than 1000 deep", () => kernel(`${"if (i) o[0] = 1; else ".repeat(1100)};`)],
    ["more than 10000 operators", () => kernel(`o[0] = ${"i + ".repeat(11_000)} 1;`)],
    ["more than 1000 assignments, conditionals or casts", () => kernel(`o[0] = ${"(int)(float)".repeat(600)} i;`)],
    ["more than 50000 statements", () => kernel("M10", doubling(10, ";".repeat(50)))],
    ["a token of more than 65536 characters", () => twice("a##a")],
    ["a token of more than 65536 characters", () => twice("#a")],
    [
      "more than 1000 'auto' variables",
      () =>
        kernel(
          `auto p0 = o; ${repeated(1100, (n) => `auto p${n + 1} = p${n};`)} atomic_exchange_explicit(p1100, 1, 0);`,
        ),
    ],
  ]) {
    it(message, () => expectLimit(source(), message));
  }

  it("#include nests more than 100 deep", () => {
    const folder = mkdtempSync(join(tmpdir(), "metalbook-"));
    try {
      writeFileSync(join(folder, "again.h"), '#include "again.h"\n#include "again.h"');
      expectLimit('#include "again.h"', "#include nests more than 100 deep", { includePaths: [folder] });
    } finally {
      rmSync(folder, { recursive: true });
    }
  });

  it("but a table of 70,000 numbers is within them", () => {
    const text = kernel(
      `const float table[] = {${"1,".repeat(70_000)}}; threadgroup_barrier(mem_flags::mem_none); o[0] = table[i];`,
    );
    const shader = new Shader({ name: "shader", text, firstLine: 1, folder: "." });
    const signature = shader.signature("k");
    const layout = layOutArguments(signature, signature.arguments.map(likelyForm));
    const lines = new Translation(shader).kernelInPhases(
      { kernel: signature, layout, constants: new Map(), guarded: true },
      true,
    );
    expect(lines.filter((line) => line.text === "1")).to.have.length(70_000);
  });
});
