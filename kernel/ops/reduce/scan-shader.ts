// Running totals. An axis is cut into chunks, whose own totals are scanned in turn to give each chunk its start.

import { DTYPES, type DType } from "../../graph/dtype.js";
import { evaluate, stored } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { sizeOf } from "../../graph/shape.js";
import type { Reducer } from "./shader.js";
import { Shader } from "../../graph/shaders/shader.js";

/** Short, so that a long float32 sum stays accurate. */
const CHUNK = 32;

/** Of a value that is not empty. */
export function scan(value: Value, axis: number, reducer: Reducer, dtype: DType): Value {
  const { computed: type } = DTYPES[reducer.dtype];
  const [outer, length, width] = [
    sizeOf(value.shape.slice(0, axis)),
    value.shape[axis],
    sizeOf(value.shape.slice(axis + 1)),
  ];
  const chunks = Math.ceil(length / CHUNK);

  const pass = (totalsOnly: boolean, starts: Value | undefined): Value => {
    const shader = new Shader(value.device, "scan");
    shader.input("elements", stored(value));
    shader.buffer("starts", `const ${type}`, starts ? evaluate(starts) : value.device.emptyBuffer);
    const result = totalsOnly
      ? shader.result("out", reducer.dtype, [outer, chunks, width])
      : shader.result("out", dtype, value.shape);
    shader.positions({ length, width, chunks, totals_only: Number(totalsOnly) });
    shader.scalar("identity", type, reducer.identity);
    const { index } = shader;
    const store = (at: string): string => `out[${at}] = ${DTYPES[result.dtype].stored}(total);`;
    const body = `
      ${index} line = id / uint(p.width), block = uint(line) / uint(p.chunks), first = (line - block * p.chunks) * ${CHUNK};
      ${index} at = (block * p.length + first) * p.width + (id - line * p.width);
      ${type} total = first > 0 && !p.totals_only ? starts[id - p.width] : p.identity;
      for (${index} r = first; r < first + ${CHUNK} && r < p.length; r++, at += p.width) {
        total = ${type}(${reducer.combine("total", `${type}(elements[at])`)});
        if (!p.totals_only) ${store("at")}
      }
      if (p.totals_only) ${store("id")}`;
    shader.runThreads(body, outer * chunks * width, CHUNK);
    return result;
  };
  return pass(false, chunks > 1 ? scan(pass(true, undefined), 1, reducer, reducer.dtype) : undefined);
}
