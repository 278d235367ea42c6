// Which accesses a build may leave unchecked. A wrong yes would let a stray one through.
import { expect } from "chai";
import { layOutArguments } from "#kernel/msl/argument-layout.js";
import { Flows } from "#kernel/msl/bounds/flows.js";
import { forwardAmong } from "#kernel/msl/bounds/forward.js";
import { repeatableAmong, steeringValues } from "#kernel/msl/bounds/repeatable.js";
import { Shader } from "#kernel/msl/shader.js";

/** The last subscript of `x` is the read. `n` and `p` are passed by value, and `m` in a buffer. */
function analyse(body, declarations = "") {
  const text = `struct P { float time; uint width, seed; }; ${declarations}
    kernel void k(device float* x, device uint* d, constant uint& n, constant uint& m, constant P& p,
      uint i [[thread_position_in_grid]]) { float s = 0; uint j = 0; ${body} }`;
  const shader = new Shader({ name: "", text, firstLine: 1, folder: "." });
  const [kernel, { code, declarations: all }] = [shader.signature("k"), shader.program];
  const start = code.where(code.all, (word, at) => word === "x" && code.text(at + 1) === "[").at(-1);
  const read = { start, end: code.after(start + 1), definition: all.find(({ end }) => end > start) };
  const layout = layOutArguments(kernel, ["buffer", "buffer", "value", "buffer", "value"]);
  return [[read], new Flows(shader.program, kernel), layout];
}

const isRepeatable = (body, declarations) => repeatableAmong(...analyse(body, declarations)).length === 1;
const isForward = (body, declarations) => forwardAmong(...analyse(body, declarations)).length === 1;

describe("an access is forward", () => {
  const helpers = "constant int back = -1; int previous(int j) { return j - 1; }";

  it("if sums and products of unsigned values make its offset, in any branch", () => {
    const bodies = ["s = x[i * n + p.width / 2];", "x += n; for (int k = 0; k < d[0] - 1; k++) s += x[min(k, 3)];"];
    expect(bodies.filter((body) => !isForward(body, helpers))).to.deep.equal([]);
  });

  it("unless anything on the way may be negative", () => {
    const indices = ["i - 1", "~i", "back", "previous(i)", "int(p.time)", "int(d[0])", "int(m)"];
    const moves = ["x--;", "x -= 1;", "x = x + -1;", "j = i - 1;", "--j;", "int k = -1; j += k;"];
    const bodies = [...indices.map((index) => `s = x[${index}];`), ...moves.map((move) => `${move} s = x[j];`)];
    expect(bodies.filter((body) => isForward(body, helpers))).to.deep.equal([]);
    const get = "float get(device float* x, int j) { return x[j]; }";
    const calls = ["s = get(x + i, 1);", "s = get(x + i, -1);", "s = get(x - 1, 0);"];
    expect(calls.map((call) => isForward(call, get))).to.deep.equal([true, false, false]);
    expect(isForward("s = get(x);", get.replace("int j", "int j = -1"))).to.equal(false);
  });
});

describe("a read is repeatable", () => {
  it("if the grid and values decide it", () => {
    const bodies = [
      "s = x[i + n];",
      "if (i >= n) return; for (uint k = 0; k < n; k++) s += x[i * n + k];",
      "x += i; j = min(j + 2, n); s = x[j];",
      "if (d[0]) s = 1; s += x[i];",
      "if (x[i] > 0) d[i] = 1;",
      "s = d[0] + (i < n ? x[i] : 0);",
      "for (; j < d[0]; j++) if (j == 9) break; s = x[i];",
    ];
    expect(bodies.filter((body) => !isRepeatable(body))).to.deep.equal([]);
  });

  it("in a helper, if that holds for each of its calls", () => {
    const helpers = `float get(device float* x, uint j) { return x[j]; }
      float row(device float* y, constant P& p, uint j) { return get(y + p.width, j); }`;
    const inHelper = (body) => isRepeatable(body, helpers);
    expect(["s = get(x + n, i) + row(x, p, 2);"].map(inHelper)).to.deep.equal([true]);
    const others = [
      "s = get(x, i) + get(x, d[0]);",
      "s = row(x + d[0], p, i);",
      "if (d[0]) s = row(x, p, i);",
      "s = row(x, *(constant P*)d, i);",
      "auto f = get; s = f(x, d[0]);",
    ];
    expect(others.filter(inHelper)).to.deep.equal([]);
  });

  it("while the values that steer it stay the same", () => {
    const steering = (body) =>
      steeringValues(...analyse(body)).map(({ parameter, field, offset, type }) => [
        field ?? parameter,
        offset,
        type.size,
      ]);
    expect(steering("s = p.time * n + x[i * p.width] + p.seed;")).to.deep.equal([["width", 8, 4]]);
    expect(steering("if (i >= n) return; if (p.time > 1) j++; s = x[j];")).to.deep.equal([
      ["n", 0, 4],
      ["time", 4, 4],
    ]);
    expect(steering("P copy = p; s = x[i];")).to.deep.equal([]);
  });

  it("unless memory chooses its address", () => {
    const bodies = [
      "s = x[d[i]];",
      "s = x[*d];",
      "s = x[m];",
      "uint k = d[i], l = k + 1; s = x[l];",
      "for (int k = 0; k < 2; k++) { s += x[j]; j = d[0]; }",
      "x += d[0]; s = x[i];",
      "x = x + *d; s = x[i];",
      "if (d[0]) j++; s = x[j];",
      "d[0] && (j = 5); s = x[j];",
      "while (d[j]) j++; s = x[j];",
      "uint own[1]; own[0] = d[0]; s = x[own[0]];",
      "uint2 v = 0; v.y = d[0]; s = x[v.y];",
      "thread uint& r = j; r = d[0]; s = x[j];",
      "thread uint* q = &j; *q = d[0]; s = x[j];",
      "threadgroup uint t; t = d[0]; s = x[t];",
      "auto q = d + i; s = x[q[0]];",
      "auto& q = x; q += d[0]; s = x[0];",
      "set(j, d); s = x[j];",
      "modf(float(d[0]), s); s = x[uint(s)];",
      "uint own[1] = {d[0]}; for (uint k : own) s = x[k];",
      "[&] { j = d[0]; }(); s = x[j];",
      "switch (d[0]) { case 1: j = 9; } s = x[j];",
    ];
    const helper = "void set(thread uint& to, device uint* from) { to = *from; }";
    expect(bodies.filter((body) => isRepeatable(body, helper))).to.deep.equal([]);
    const setter = "struct Setter { Setter(thread uint& to, uint value) { to = value; } };";
    expect(isRepeatable("Setter setter(j, d[0]); s = x[j];", setter)).to.equal(false);
  });

  it("unless memory chooses whether it happens", () => {
    const bodies = [
      "if (d[0]) s = x[i];",
      "if (d[0]) s = 1; else s = x[i];",
      "if (i >= m) return; s = x[i];",
      "s = d[0] ? x[i] : 0;",
      "s = d[0] > 1 || x[i] > 0;",
      "for (; j < d[0]; j++) s += x[i];",
      "for (; j < n; j++) { s += x[j]; if (s > 9) break; }",
      "for (; j < n; j++) { s += x[j]; if (d[0]) return; }",
      "for (; j < n; j++) { if (d[0]) continue; s += x[j]; }",
      "do s += x[j++]; while (s < 9);",
      "if (uint k = d[0]) s = x[i];",
    ];
    expect(bodies.filter((body) => isRepeatable(body))).to.deep.equal([]);
  });
});
