import { metal } from "metalbook";
import { rounded } from "../shaders/measure.js";
import { BARRIER, PRELUDE } from "./timing.js";

// Each gives its greatest count, and its nth statement.
const KINDS: Record<string, [number, (n: number) => string]> = {
  "SIMD calls in branches": [80, (n) => `if (v > ${n}.5f) v += simd_sum(v * ${n + 2});`],
  "Pairs of barriers": [400, (n) => `s[t] = v; ${BARRIER} v += s[(t + ${n + 1}) % 256]; ${BARRIER}`],
  "Chained variables": [4000, (n) => `float v${n + 1} = v${n} * 1.01f + ${n}.0f;`],
};

function secondsFor(count: number, statement: (n: number) => string): number {
  const body = Array.from({ length: count }, (_, n) => statement(n)).join("\n");
  // The random number keeps it out of the cache.
  const source = `${PRELUDE}kernel void k(device float* x, uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
    threadgroup float s[256];
    float v = x[i] + ${Math.random()}f, v0 = v;
    ${body}
    x[i] = ${body.includes("v0") ? `v${count}` : "v"};
  }`;
  const start = performance.now();
  metal.compile(source);
  return rounded((performance.now() - start) / 1000);
}

export function compileTimes(): object {
  const rows = Object.entries(KINDS).map(([name, [count, statement]]) => {
    const times = [8, 4, 2, 1].map((part) => [
      part > 1 ? `n / ${part}, s` : "n, s",
      secondsFor(count / part, statement),
    ]);
    return [name, { n: count, ...Object.fromEntries(times) }];
  });
  return Object.fromEntries(rows);
}
