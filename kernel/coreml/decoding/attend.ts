// Attention for the few queries of a decoding step, which reads a cache in place and in its own dtype.

import { attendByShader, FEW_QUERIES, MAX_HEAD_LENGTH } from "../../nn/shaders/attention.js";
import { DTYPES, isFloat } from "../../tensor/dtype.js";
import { asStrided } from "../../tensor/graph/evaluate.js";
import type { Value } from "../../tensor/graph/value.js";
import { broadcastTo } from "../../tensor/ops/views.js";
import { callRoutine, cpuRoutine, routineBackend } from "../../tensor/routines/routine.js";
import { styleOf } from "../../tensor/shaders/style.js";

/** The widest vector of any CPU, in floats. */
const VECTOR = 16;

/** Undefined unless all are [batch, heads, rows, columns] of one dtype, and the queries are few. */
export function attendFew(queries: Value, keys: Value, values: Value, given: Value | undefined): Value | undefined {
  const { device, dtype } = queries;
  const [[batch, heads, count, depth], [, keyHeads, keyCount, width]] = [queries.shape, values.shape];
  const matches = ({ dtype: own, shape, size }: Value): boolean =>
    own === dtype && shape.length === 4 && shape[0] === batch && size > 0;
  const fits =
    keys.shape[1] === keyHeads && keys.shape[2] === keyCount && keys.shape[3] === depth && heads % keyHeads === 0;
  if (!(matches(queries) && matches(keys) && matches(values) && fits && isFloat(dtype) && count <= FEW_QUERIES))
    return undefined;
  if (Math.max(depth, width) > MAX_HEAD_LENGTH || (given && !isFloat(given.dtype))) return undefined;
  const mask = given && broadcastTo(given, [batch, heads, count, keyCount], "attn_mask");
  const [shape, scale] = [[batch, heads, count, width], 1 / Math.sqrt(depth)];
  if (styleOf(device) === "cooperative")
    return attendByShader({ queries, keys, values, mask, scale, diagonal: undefined }, shape);

  const views = [queries, keys, values, mask ?? queries].map(asStrided);
  const isDense =
    depth % VECTOR === 0 && width % VECTOR === 0 && views.slice(0, 3).every(({ strides }) => strides[3] === 1);
  if (routineBackend(device) !== "cpu" || !isDense) return undefined;
  const defines = { ELEMENT: DTYPES[dtype].stored, MASKED: mask ? 1 : 0, MASK: DTYPES[mask?.dtype ?? dtype].stored };
  const integers = views.flatMap(({ offset, strides }) => [offset, strides[0], strides[1], strides[2]]);
  integers.push(views[3].strides[3], heads, heads / keyHeads, count, keyCount, depth, width);
  const inputs = views.map(({ base }) => base);
  return callRoutine(
    { ...cpuRoutine(device, "attend-cache", defines), inputs, integers, floats: [scale], tasks: batch * heads * count },
    dtype,
    shape,
  );
}
