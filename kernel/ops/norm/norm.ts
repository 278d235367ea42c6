// Normalisation. Statistics are always float32.

import { floatFor, type DType } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { definePrimitive } from "../../graph/primitive.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, mul, rsqrt, square, sub } from "../elementwise/elementwise.js";
import { mean } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";
import { autocastsToFloat32 } from "../../graph/precision.js";
import { mapRows, type RowPass } from "./rows.js";
import { formatShape, sameShape, sizeOf } from "../../graph/shape.js";

export interface Affine {
  readonly weight?: Value;
  readonly bias?: Value;
}

const scaleBy = (deviation: string): RowPass => ({
  term: `${deviation} * ${deviation}`,
  combine: "plus",
  name: "scale",
  result: "rsqrt(total / count + p.eps)",
});
const CENTERED: RowPass[] = [
  { term: "x", combine: "plus", name: "mean", result: "total / count" },
  scaleBy("(x - mean)"),
];
const UNCENTERED: RowPass[] = [scaleBy("x")];

interface Norm {
  readonly eps: number;
  readonly centered: boolean;
  readonly dtype: DType;
  readonly hasWeight: boolean;
}

function affineOf([, first, second]: readonly Value[], { hasWeight }: Norm): Affine {
  return hasWeight ? { weight: first, bias: second } : { bias: first };
}

/** Normalises the last axis. The input is followed by the weight and the bias, of those that there are. */
const normalizeRows = definePrimitive<Norm>({
  name: "norm",
  shape: ([{ shape }], { dtype }) => [{ dtype, shape }],
  gradient([given], { inputs, params, wanted: [wantsInput] }) {
    const [[x], gradient, { weight, bias }, { eps, centered }] = [inputs, given!, affineOf(inputs, params), params];
    const average = (value: Value): Value => mean(value, { axes: [x.shape.length - 1], keepDims: true });
    const deviation = centered ? sub(widen(x), average(widen(x))) : widen(x);
    const scale = rsqrt(add(average(square(deviation)), eps));
    const normal = mul(deviation, scale);
    const ofInput = (): Value => {
      const weighed = weight ? mul(widen(gradient), weight) : widen(gradient);
      const across = sub(weighed, mul(normal, average(mul(weighed, normal))));
      return mul(centered ? sub(across, average(weighed)) : across, scale);
    };
    return [
      wantsInput ? ofInput() : undefined,
      ...(weight ? [mul(normal, gradient)] : []),
      ...(bias ? [gradient] : []),
    ];
  },
  implementations: [
    (inputs, params) => {
      const [{ weight, bias }, { eps, centered, dtype }] = [affineOf(inputs, params), params];
      const normal = centered ? "(x - mean) * scale" : "x * scale";
      const program = {
        name: centered ? "layer_norm" : "rms_norm",
        passes: centered ? CENTERED : UNCENTERED,
        output: `${normal}${weight ? " * float(weight[i])" : ""}${bias ? " + float(bias[i])" : ""}`,
        columns: { weight, bias },
        scalars: { eps },
      };
      return [astype(mapRows(inputs[0], program, dtype), dtype)];
    },
  ],
});

/** Layer norm if `centered`, and otherwise RMS norm, over the last `axes` axes. */
export function normalize(
  operation: string,
  x: Value,
  affine: Affine,
  axes: number,
  eps: number,
  centered: boolean,
): Value {
  const tail = x.shape.slice(x.shape.length - axes);
  const flat = (name: string, value: Value | undefined): Value | undefined => {
    if (!value) return undefined;
    checkSameDevice(operation, [x, value]);
    if (sameShape(value.shape, tail)) return reshape(value, [value.size]);
    throw new RangeError(
      `${operation}: ${name} has shape ${formatShape(value.shape)}, which is not how ${formatShape(x.shape)} ends.`,
    );
  };
  const flattened = { weight: flat("weight", affine.weight), bias: flat("bias", affine.bias) };
  const rows = reshape(x, [...x.shape.slice(0, x.shape.length - axes), sizeOf(tail)]);
  const dtype = autocastsToFloat32() ? "float32" : floatFor(x.dtype);
  const inputs = [rows, flattened.weight, flattened.bias].filter((input) => input !== undefined);
  return reshape(normalizeRows(inputs, { eps, centered, dtype, hasWeight: !!affine.weight })[0], x.shape);
}

export interface Moments {
  readonly mean: Value;
  readonly variance: Value;
}

export function applyAffine(normal: Value, { weight, bias }: Affine): Value {
  const scaled = weight ? mul(normal, weight) : normal;
  return bias ? add(scaled, bias) : scaled;
}

/** Elementwise, so it fuses with what follows. Everything but `x` broadcasts against it. */
export function standardize(x: Value, moments: Moments, { weight, bias }: Affine, eps: number): Value {
  const scale = applyAffine(rsqrt(add(widen(moments.variance), eps)), { weight });
  return astype(applyAffine(sub(widen(x), moments.mean), { weight: scale, bias }), floatFor(x.dtype));
}
