import { message } from "./message.js";

const FLOAT32 = 65568;

/** A .mlmodel that multiplies its input `x` by this matrix to give `y`. */
export function linearModel(rows: readonly (readonly number[])[]): Uint8Array {
  const [inputs, outputs] = [rows[0].length, rows.length];
  const feature = (name: string, length: number): Uint8Array =>
    message([1, name], [3, message([5, message([1, length], [2, FLOAT32])])]);
  const weights = message([1, new Uint8Array(Float32Array.from(rows.flat()).buffer)]);
  const layer = message([1, "product"], [2, "x"], [3, "y"], [140, message([1, inputs], [2, outputs], [20, weights])]);
  const description = message([1, feature("x", inputs)], [10, feature("y", outputs)]);
  return message([1, 1], [2, description], [500, message([1, layer])]);
}
