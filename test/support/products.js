// A linear layer and its gradients in plain JavaScript. On small whole numbers every order of summing gives the same bits.
import { generator } from "./tensors.js";

export function wholeNumbers(length, seed) {
  const next = generator(seed);
  return Float32Array.from({ length }, () => Math.floor(next() * 7) - 3);
}

const MANTISSA_BITS = { float32: 24, float16: 11, bfloat16: 8 };

/** To the nearest, with ties to even. */
export function roundTo(dtype, x) {
  if (x === 0) return 0;
  const unit = 2 ** (Math.floor(Math.log2(Math.abs(x))) + 1 - MANTISSA_BITS[dtype]);
  const nearest = Math.round(x / unit);
  return (nearest - x / unit === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest) * unit;
}

/** Of x [rows, inputs] and w [outputs, inputs]: y = relu(x wᵀ + b), and the gradients of the sum of y × g. */
export function layerInJs({ x, w, b, g }, [rows, inputs, outputs], dtype) {
  const [y, yRoundedTwice, ofX, ofW, ofB] = [g, g, x, w, b].map(({ length }) => new Float64Array(length));
  for (let row = 0; row < rows; row++) {
    for (let output = 0; output < outputs; output++) {
      let total = b[output];
      for (let k = 0; k < inputs; k++) total += x[row * inputs + k] * w[output * inputs + k];
      if (total <= 0) continue;
      const slope = g[row * outputs + output];
      y[row * outputs + output] = roundTo(dtype, total);
      yRoundedTwice[row * outputs + output] = roundTo(dtype, roundTo(dtype, total - b[output]) + b[output]);
      ofB[output] += slope;
      for (let k = 0; k < inputs; k++) {
        ofX[row * inputs + k] += slope * w[output * inputs + k];
        ofW[output * inputs + k] += slope * x[row * inputs + k];
      }
    }
  }
  return { y, yRoundedTwice, ofX: ofX.map((each) => roundTo(dtype, each)), ofW, ofB };
}
