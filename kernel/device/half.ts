// Node 20 has no Float16Array, and no Node has a bfloat16 one.

type HalfDType = "float16" | "bfloat16";

const FORMATS = {
  float16: { fractionBits: 10, bias: 15, infinity: 0x7c00 },
  bfloat16: { fractionBits: 7, bias: 127, infinity: 0x7f80 },
};

const POWERS_OF_TWO = Float64Array.from({ length: 512 }, (_, index) => 2 ** (index - 256));
const double = new Float64Array(1);
const doubleWords = new Uint32Array(double.buffer);

/** The bits of the nearest 16-bit float, ties to even, rounding once. */
export function encodeHalf(value: number, dtype: HalfDType): number {
  const { fractionBits, bias, infinity } = FORMATS[dtype];
  if (Number.isNaN(value)) return infinity | (1 << (fractionBits - 1));
  double[0] = value;
  const sign = (doubleWords[1] >>> 16) & 0x8000;
  const exponent = Math.max(((doubleWords[1] >>> 20) & 0x7ff) - 1023, 1 - bias);
  if (exponent > bias) return sign | infinity;
  // Adding 2^52 leaves no bits for a fraction, so the hardware does the rounding.
  const significand = Math.abs(value) * POWERS_OF_TWO[256 + fractionBits - exponent] + 2 ** 52 - 2 ** 52;
  // The significand's leading one, and any carry out of it, add into the exponent.
  return sign | (((exponent + bias - 1) << fractionBits) + significand);
}

export function decodeHalf(bits: number, dtype: HalfDType): number {
  const { fractionBits, bias, infinity } = FORMATS[dtype];
  const sign = bits & 0x8000 ? -1 : 1;
  const magnitude = bits & 0x7fff;
  if (magnitude >= infinity) return magnitude === infinity ? sign * Infinity : NaN;
  const exponent = Math.max(magnitude >> fractionBits, 1);
  return sign * (magnitude - ((exponent - 1) << fractionBits)) * POWERS_OF_TWO[256 + exponent - bias - fractionBits];
}
