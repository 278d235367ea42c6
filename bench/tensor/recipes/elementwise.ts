// A recipe for each elementwise operation in the table that is a method of Tensor or a function of nn.
import { elementwiseOperations, type ElementwiseEntry } from "#kernel/graph/operations.js";
import { nn, tensor, Tensor, type DType } from "metalbook";
import type { Input } from "../draw.js";
import { FLAT, recipe, type Recipe, type Recipes } from "../recipe.js";

/** Where PyTorch's name is not ours in lower case. */
const THEIR_NAMES: Record<string, string> = {
  floorDiv: "torch.floor_divide",
  mod: "torch.remainder",
  and: "torch.logical_and",
  or: "torch.logical_or",
  xor: "torch.logical_xor",
  not: "torch.logical_not",
  bitwiseAnd: "torch.bitwise_and",
  bitwiseOr: "torch.bitwise_or",
  bitwiseXor: "torch.bitwise_xor",
  leftShift: "torch.bitwise_left_shift",
  rightShift: "torch.bitwise_right_shift",
  leakyRelu: "F.leaky_relu",
};

const [POSITIVE, WITHIN_ONE] = [[0.5, 4] as const, [-0.9, 0.9] as const];
/** For the last operand. Normal numbers would give these NaNs, or results too large to compare. */
const RANGES: Record<string, Input["range"]> = {
  ...Object.fromEntries(
    ["div", "floorDiv", "mod", "reciprocal", "sqrt", "rsqrt", "log", "log2", "log10", "log1p"].map((name) => [
      name,
      POSITIVE,
    ]),
  ),
  ...Object.fromEntries(["asin", "acos", "atanh", "tan"].map((name) => [name, WITHIN_ONE])),
  acosh: [1.5, 4],
  leftShift: [0, 8],
  rightShift: [0, 8],
};

const DTYPES: Partial<Record<ElementwiseEntry["types"], DType[]>> = { bits: ["int32", "int64"], logical: ["bool"] };

type Call = (...inputs: Tensor[]) => Tensor;

function generated(name: string, { operands, types, hasGradient }: ElementwiseEntry): Recipe | undefined {
  const isMethod = Object.hasOwn(Tensor.prototype, name);
  if (!isMethod && !Object.hasOwn(nn, name)) return undefined;
  // The further operands of an activation are its settings.
  const isBinary = isMethod && operands === 2 && name !== "round";
  const theirs = `${THEIR_NAMES[name] ?? `${isMethod ? "torch" : "F"}.${name.toLowerCase()}`}(a${isBinary ? ", b" : ""})`;
  // Each has a function of its own, as a user's call has, so that V8 treats it alike.
  const call = isMethod ? `a.${name}(${isBinary ? "b" : ""})` : `nn.${name}(a)`;
  const ours = new Function("nn", `return (a, b) => ${call}`)(nn) as Call;
  const whole = types === "logical" ? ([0, 2] as const) : types === "bits" ? ([0, 1000] as const) : undefined;
  return recipe({ hasGradient, dtypes: DTYPES[types] }, (draw) => {
    const shape = draw.shape();
    if (!isBinary) return { inputs: [draw.main(shape, RANGES[name] ?? whole)], ours, theirs };
    const other = draw.pick([shape, shape, shape.slice(-1), shape.with(-1, 1)]);
    const first = draw.main(shape, name === "pow" ? POSITIVE : whole);
    return { inputs: [first, draw.dense(other, RANGES[name] ?? whole)], ours, theirs };
  });
}

const unary =
  (ours: Call, theirs: string, range?: Input["range"]): Recipe =>
  (draw) => ({
    inputs: [draw.main(draw.shape(), range)],
    ours,
    theirs,
  });

export const elementwise: Recipes = {
  ...Object.fromEntries(
    [...elementwiseOperations].map(([name, entry]) => [name, generated(name, entry)]).filter(([, found]) => found),
  ),
  clip: unary((a) => a.clip(-1, 1), "a.clamp(-1, 1)"),
  "add a number": unary((a) => a.add(0.5), "a + 0.5"),
  "pow of a number": unary((a) => a.pow(2), "a ** 2"),
  "gelu by tanh": unary((a) => nn.gelu(a, { approximate: "tanh" }), "F.gelu(a, approximate='tanh')"),
  nanToNum: unary((a) => a.nanToNum(), "a.nan_to_num()"),
  "a chain": unary((a) => a.mul(a).add(a).sigmoid().mul(a), "torch.sigmoid(a * a + a) * a"),
  "float64 arithmetic": recipe(
    { dtypes: ["float64"] },
    unary((a) => a.mul(a), "a * a"),
  ),
  "float64 exp": recipe(
    { dtypes: ["float64"] },
    unary((a) => a.exp(), "a.exp()"),
  ),
  "float64 log": recipe(
    { dtypes: ["float64"] },
    unary((a) => a.log(), "a.log()", POSITIVE),
  ),
  "integer arithmetic": recipe(
    { ...FLAT, dtypes: ["int32", "int64"] },
    unary((a) => a.mod(7), "a % 7", [0, 1000]),
  ),
  checkFloatRange: recipe({ ...FLAT, dtypes: ["int32", "int64"] }, (draw) => {
    const shape = draw.shape();
    return {
      inputs: [draw.main(shape, [0, 1000]), { shape, dtype: "float32" }],
      ours: (a, b) => a.add(b),
      theirs: "a + b",
    };
  }),
  astype: (draw) => {
    const dtype = draw.dtype === "float32" ? draw.pick(["float16", "bfloat16"] as const) : "float32";
    return { inputs: [draw.main(draw.shape())], ours: (a) => a.astype(dtype), theirs: `a.to(torch.${dtype})` };
  },
  where: (draw) => {
    const shape = draw.shape();
    const inputs = [draw.main(shape), draw.dense(shape), draw.mask(shape)];
    return { inputs, ours: (a, b, c) => tensor.where(c, a, b), theirs: "torch.where(c, a, b)" };
  },
};
