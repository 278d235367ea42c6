// Between complex numbers and their parts. As in PyTorch, the gradient of z is ∂L/∂re + i ∂L/∂im.

import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { checkTaken, floatFor } from "../../graph/dtype.js";
import { tape } from "../../graph/tape.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, where } from "./apply.js";
import { abs, atan2, div, eq, mul } from "./elementwise.js";
import { OF_COMPLEX } from "./functions.js";
import { detach } from "../shapes/views.js";

const JOIN = defineCode(([re, im]) => `float2(${re}, ${im})`);
const REAL = defineCode(([z]) => `${z}.x`);
const IMAGINARY = defineCode(([z]) => `${z}.y`);
const MAGNITUDE = defineCode(([z]) => `complex_magnitude(${z})`, OF_COMPLEX);

export function complex(re: Value, im: Value): Value {
  for (const { dtype } of [re, im]) checkTaken("complex", dtype);
  return tape(compute("complex", JOIN, "complex64", [re, im], "float32"), [re, im], [real, imag]);
}

export function real(z: Value): Value {
  if (z.dtype !== "complex64") return z;
  return tape(compute("real", REAL, "float32", [z]), [z], [(gradient) => astype(gradient, z.dtype)]);
}

export function imag(z: Value): Value {
  if (z.dtype !== "complex64") return constant(z.device, z.dtype, z.shape, 0);
  const rule = (gradient: Value): Value => complex(constant(z.device, "float32", [], 0), gradient);
  return tape(compute("imag", IMAGINARY, "float32", [z]), [z], [rule]);
}

/** |z|, of any dtype. */
export function magnitude(z: Value): Value {
  if (z.dtype !== "complex64") return abs(z);
  const rule = (gradient: Value, size: Value): Value => mul(div(z, where(eq(size, 0), 1, size)), gradient);
  return tape(compute("abs", MAGNITUDE, "float32", [z]), [z], [rule]);
}

/** From −π to π. Its gradient at 0 is 0. */
export function angle(z: Value): Value {
  const [re, im] = [real(z), imag(z)].map((part) => astype(part, floatFor(part.dtype)));
  const isZero = eq(z, 0);
  return atan2(where(isZero, detach(im), im), where(isZero, detach(re), re));
}
