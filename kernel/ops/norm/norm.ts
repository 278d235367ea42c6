// Normalisation. Statistics are always float32.

import { floatFor, type DType } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { remembering } from "../../graph/eager.js";
import { definePrimitive, type Outline } from "../../graph/primitive.js";
import { isTracked } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";
import { astype, widen } from "../elementwise/apply.js";
import { add, mul, rsqrt, square, sub } from "../elementwise/elementwise.js";
import { mean, sum } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";
import { autocastsToFloat32 } from "../../graph/precision.js";
import type { RowFold, RowPass, RowProgram } from "./row-program.js";
import { canSumColumns, foldRows } from "./rows.js";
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
const meanOf = (name: string, term: string): RowFold => ({ term, combine: "plus", name, result: "total / count" });
const CENTERED: RowPass[] = [meanOf("mean", "x"), scaleBy("(x - mean)")];
const UNCENTERED: RowPass[] = [scaleBy("x")];

const normalOf = (centered: boolean): string => (centered ? "((x - mean) * scale)" : "(x * scale)");

type Operand = "x" | "weight" | "bias" | "scale" | "mean" | "gradient" | "earlier";
type Operands = { readonly x: Value } & { readonly [Name in Operand]?: Value };

interface Norm {
  readonly eps: number;
  readonly centered: boolean;
  /** Of the inputs, in order. */
  readonly names: readonly Operand[];
}

function listed(operands: Operands): [inputs: Value[], names: Operand[]] {
  const names = (Object.keys(operands) as Operand[]).filter((name) => operands[name]);
  return [names.map((name) => operands[name]!), names];
}

function named(inputs: readonly Value[], { names }: Norm): Operands {
  return Object.fromEntries(names.map((name, at) => [name, inputs[at]])) as Operands;
}

/** Normalises the last axis. Also gives each row's scale, and its mean if it is centered, which only the gradient reads. */
const normalizeRows = definePrimitive<Norm & { readonly dtype: DType; readonly saves: boolean }>({
  name: "norm",
  shape([{ shape }], { dtype, centered, saves }) {
    const statistic: Outline = { dtype: "float32", shape: shape.with(-1, 1) };
    return [{ dtype, shape }, ...(!saves ? [] : centered ? [statistic, statistic] : [statistic])];
  },
  gradient([gradient], { inputs, outputs: [, scale, center], params, wanted, takeEarlier }) {
    const { x, weight } = named(inputs, params);
    const earlier = wanted[0] ? takeEarlier(0) : undefined;
    const [operands, names] = listed({ x, gradient, weight, scale, mean: center, earlier });
    const sums = params.names.filter((name, at) => name !== "x" && wanted[at]);
    const [ofInput, ...others] = normGradient(operands, { eps: params.eps, centered: params.centered, names, sums });
    return params.names.map((name) => (name === "x" ? ofInput : others[sums.indexOf(name)]));
  },
  fuses: true,
  narrows: true,
  implementations: [
    (inputs, params, [{ dtype }]) => {
      const [operands, { eps, centered, saves }] = [named(inputs, params), params];
      const program: RowProgram = {
        name: centered ? "layer_norm" : "rms_norm",
        passes: centered ? CENTERED : UNCENTERED,
        output: `${normalOf(centered)}${operands.weight ? " * weight" : ""}${operands.bias ? " + bias" : ""}`,
        saved: !saves ? [] : centered ? ["scale", "mean"] : ["scale"],
        scalars: { eps },
      };
      const { output, saved } = foldRows(operands, program, dtype);
      return [output!, ...saved];
    },
  ],
});

/** The gradient of the input, plus `earlier`, and then those of the parameters that `sums` names. */
const normGradient = definePrimitive<Norm & { readonly sums: readonly Operand[] }>({
  name: "norm gradient",
  shape: ([{ dtype, shape }], { sums }) => [
    { dtype: floatFor(dtype), shape },
    ...sums.map((): Outline => ({ dtype: "float32", shape: shape.slice(-1) })),
  ],
  gradient: "fallback",
  fuses: true,
  narrows: true,
  implementations: [
    (inputs, params, [{ dtype, alsoAs }]) => {
      const [operands, { centered, sums }] = [named(inputs, params), params];
      if (sums.length > 0 && !canSumColumns(operands.x)) return undefined;
      const [normal, weighed] = [normalOf(centered), operands.weight ? "(gradient * weight)" : "gradient"];
      const across = `${weighed} - ${normal} * along${centered ? " - shift" : ""}`;
      const program: RowProgram = {
        name: centered ? "layer_norm_gradient" : "rms_norm_gradient",
        passes: [
          { ...meanOf("along", `${weighed} * ${normal}`), beside: centered ? meanOf("shift", weighed) : undefined },
        ],
        output: `(${across}) * scale${operands.earlier ? " + earlier" : ""}`,
        columnSums: sums.map((name) => (name === "weight" ? `gradient * ${normal}` : "gradient")),
      };
      const { output, columnSums, copies } = foldRows(operands, program, dtype, alsoAs);
      return [output!, ...columnSums, ...copies];
    },
    // The statistics are found again, so that a second derivative sees how they depend on the input.
    (inputs, params, [{ dtype }]) => {
      const [{ x, weight, gradient: given, earlier }, { eps, centered, sums }] = [named(inputs, params), params];
      const [gradient, last] = [widen(given!), x.shape.length - 1];
      const average = (value: Value): Value => mean(value, { axes: [last], keepDims: true });
      const deviation = centered ? sub(widen(x), average(widen(x))) : widen(x);
      const scale = rsqrt(add(average(square(deviation)), eps));
      const normal = mul(deviation, scale);
      const weighed = weight ? mul(gradient, weight) : gradient;
      const across = sub(weighed, mul(normal, average(mul(weighed, normal))));
      const ofInput = mul(centered ? sub(across, average(weighed)) : across, scale);
      const overRows = { axes: [...x.shape.keys()].slice(0, last) };
      return [
        astype(earlier ? add(ofInput, earlier) : ofInput, dtype),
        ...sums.map((name) => sum(name === "weight" ? mul(gradient, normal) : gradient, overRows)),
      ];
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
  const { weight, bias } = affine;
  const inputs = weight && bias ? [x, weight, bias] : weight || bias ? [x, weight ?? bias!] : [x];
  return rememberedNorm(inputs, [operation, axes, eps, centered, weight !== undefined])[0];
}

type Settings = readonly [operation: string, axes: number, eps: number, centered: boolean, hasWeight: boolean];

const rememberedNorm = remembering<Settings>(([x, first, second], settings) => [
  normalizeAxes(x, settings[4] ? { weight: first, bias: second } : { bias: first }, settings),
]);

function normalizeAxes(x: Value, affine: Affine, [operation, axes, eps, centered]: Settings): Value {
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
  const [inputs, names] = listed({ x: rows, ...flattened });
  return reshape(normalizeRows(inputs, { eps, centered, names, dtype, saves: inputs.some(isTracked) })[0], x.shape);
}

/** The input and the norm that give `value`, if that has not run, and is a full layer norm or RMS norm in one dtype. */
export function pendingNorm(
  value: Value,
): { x: Value; norm: { weight: Value; bias?: Value; eps: number } } | undefined {
  const call = normalizeRows.pending(value);
  if (!call) return undefined;
  const [{ x, weight, bias }, { eps, centered }] = [named(call.inputs, call.params), call.params];
  return weight && centered === !!bias && x.dtype === value.dtype ? { x, norm: { weight, bias, eps } } : undefined;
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
