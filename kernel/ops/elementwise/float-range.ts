import { integerRange, isInteger, type FloatDType } from "../../graph/dtype.js";
import type { Explain } from "../../graph/checks.js";
import { checksFrom, newStatus } from "../../graph/commands.js";
import { stored } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { formatCount } from "../../base/numbers.js";
import { SERIAL_BATCH, Shader } from "../../graph/shaders/shader.js";
import { detach } from "../shapes/views.js";
import { definePrimitive } from "../../graph/primitive.js";

/** Each float holds every whole number up to this. */
export const WHOLE_LIMITS: Readonly<Record<FloatDType, number>> = {
  float64: 2 ** 53,
  float32: 2 ** 24,
  float16: 2048,
  bfloat16: 256,
};

/** Integers that are about to become floats unasked. One that is too large is reported when a result is read. */
export function checkedForFloat(operation: string, value: Value, float: FloatDType): Value {
  if (!isInteger(value.dtype) || integerRange(value.dtype)[1] <= WHOLE_LIMITS[float] || value.size === 0) return value;
  return checkFloatRange([value], { operation, float })[0];
}

const checkFloatRange = definePrimitive<{ readonly operation: string; readonly float: FloatDType }>({
  name: "checkFloatRange",
  shape: ([value]) => [value],
  gradient: "none",
  implementations: [([value], { operation, float }) => [checkByShader(operation, value, float)]],
});

function checkByShader(operation: string, value: Value, float: FloatDType): Value {
  const limit = WHOLE_LIMITS[float];
  const status = newStatus(value.device);
  const shader = new Shader(value.device, "check_float_range");
  shader.input("integers", stored(value));
  shader.buffer("status", "atomic_uint", status);
  shader.scalar("limit", "long", limit);
  shader.position("count", value.size);
  const isHeld =
    value.dtype === "uint64"
      ? "integers[i] <= ulong(p.limit)"
      : "ulong(long(integers[i])) + ulong(p.limit) <= ulong(2 * p.limit)";
  const [run, { index }] = [shader.serial ? SERIAL_BATCH : 1, shader];
  const body = `
    uint changed = 0;
    for (${index} i = id * ${index}(${run}), end = min(i + ${run}, p.count); i < end; i++) changed += ${isHeld} ? 0 : 1;
    if (changed != 0) atomic_store_explicit(status, 1u, memory_order_relaxed);`;
  shader.runThreads(body, Math.ceil(value.size / run), run);
  const message =
    `${operation}: the ${value.dtype} operand would become ${float}, which changes whole numbers past ` +
    `${formatCount(limit)}. Keep them by working in integers, as with astype("${value.dtype}") ` +
    `on the other operands, or round them with astype("${float}").`;
  const checked = detach(value);
  checked.checks = [...checked.checks, ...checksFrom(status, explainer(message))];
  return checked;
}

/** Made apart, so that the closure keeps no tensor alive. */
function explainer(message: string): Explain {
  return (status) => (status.read(Uint32Array)[0] ? message : undefined);
}
