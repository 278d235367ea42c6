// Each reduction in the kernel's own body, and then in each kind of helper.
import { metal, tensor } from "metalbook";
import { rounded } from "../shaders/measure.js";
import { BARRIER, PRELUDE, inTurns } from "./timing.js";

const LENGTH = 2 ** 22;

// Each leaves its result in `value`.
const BODIES = {
  "Tree reduction": `s[t] = value; ${BARRIER}
    for (uint step = 128; step > 0; step /= 2) { if (t < step) s[t] += s[t + step]; ${BARRIER} }
    value = s[0];`,
  "SIMD reduction": `value = simd_sum(value); if (t % 32 == 0) s[t / 32] = value; ${BARRIER}
    value = simd_sum(t % 32 < 8 ? s[t % 32] : 0);`,
  Scan: `s[t] = value; ${BARRIER}
    for (uint step = 1; step < 256; step *= 2) { if (t >= step) value += s[t - step]; ${BARRIER} s[t] = value; ${BARRIER} }`,
  Shuffles: "for (ushort step = 16; step > 0; step /= 2) value = max(value, simd_shuffle_xor(value, step));",
};

const parameters = (type: string): string => `${type} value, threadgroup ${type}* s, uint t`;
const CALL = "value = reduce(value, s, t);";

// Each gives what stands before the kernel, and what in it.
const FORMS: Record<string, (body: string) => [string, string]> = {
  inline: (body) => ["", body],
  helper: (body) => [`float reduce(${parameters("float")}) { ${body} return value; }`, CALL],
  template: (body) => [`template <typename T> T reduce(${parameters("T")}) { ${body} return value; }`, CALL],
  method: (body) => [
    `struct Group { threadgroup float* s; uint t; float reduce(float value) { ${body} return value; } };`,
    "Group all{s, t}; value = all.reduce(value);",
  ],
  "in a lambda": (body) => ["", `auto reduce = [&](float value) { ${body} return value; }; value = reduce(value);`],
  "beside a lambda": (body) => ["", `auto same = [](float x) { return x; }; value = same(value); ${body}`],
};

export function helpers(): object {
  const [a, out] = [tensor.rand([LENGTH], { seed: 1 }), metal.device.buffer(4 * (LENGTH / 256))];
  const rows = Object.entries(BODIES).map(([name, body]) => {
    const works = Object.values(FORMS).map((form) => {
      const [before, inside] = form(body);
      const source = `${PRELUDE}${before}
        kernel void k(device float* out, device const float* a, uint i [[thread_position_in_grid]],
            uint t [[thread_index_in_threadgroup]], uint group [[threadgroup_position_in_grid]]) {
          threadgroup float s[256];
          float value = a[i];
          ${inside}
          if (t == 255) out[group] = value;
        }`;
      const kernel = metal.compile(source).kernel("k");
      return () => kernel.dispatch({ out, a }, { threads: LENGTH, threadgroup: 256 });
    });
    if (new Set(works.map((work) => (work(), out.read(Float32Array).join()))).size > 1)
      throw new Error(`${name}: the results differ.`);
    const [inline, ...others] = inTurns(works);
    const ratios = others.map((time, at) => [Object.keys(FORMS)[at + 1], rounded(time / inline)]);
    return [name, { "inline, ms": rounded(inline), ...Object.fromEntries(ratios) }];
  });
  return Object.fromEntries(rows);
}
