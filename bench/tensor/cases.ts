import { nn, sampling, type Tensor } from "metalbook";

export interface Input {
  readonly shape: readonly number[];
  readonly dtype: "float32" | "float16";
  readonly scale?: number;
  /** Transposes it, so that it lies in memory in another order than its axes'. */
  readonly order?: readonly number[];
}

export interface Case {
  readonly name: string;
  /** Normal random numbers. */
  readonly inputs: readonly Input[];
  ours(...inputs: Tensor[]): Tensor;
  /** Python, of `a`, `b` and `c`. */
  readonly theirs: string;
  /** Each call copies its result to the host. */
  readonly reads?: boolean;
}

const of = (dtype: Input["dtype"], ...shapes: number[][]): Input[] => shapes.map((shape) => ({ shape, dtype }));

/** Channels, filters, side, kernel and stride. */
const RESNET_CONVOLUTIONS = [
  [3, 64, 224, 7, 2],
  [64, 64, 56, 3, 1],
  [64, 256, 56, 1, 1],
  [128, 128, 56, 3, 2],
  [256, 256, 14, 3, 1],
  [1024, 256, 14, 1, 1],
  [512, 512, 7, 3, 1],
];

function convolution(batch: number, dtype: Input["dtype"], [channels, filters, side, size, stride]: number[]): Case {
  const padding = size >> 1;
  const name = `conv2d ${dtype} ${batch}×${channels}×${side}², ${filters} of ${size}²${stride > 1 ? `/${stride}` : ""}`;
  const theirs = `F.conv2d(a, b, None, ${stride}, ${padding})`;
  if (dtype === "float32") {
    const inputs = of(dtype, [batch, channels, side, side], [filters, channels, size, size]);
    return { name, inputs, ours: (a, b) => nn.conv2d(a, b, { stride, padding }), theirs };
  }
  // Tensor cores want the channels last.
  const stored = of(dtype, [batch, side, side, channels], [filters, size, size, channels]);
  const inputs = stored.map((input) => ({ ...input, order: [0, 3, 1, 2] }));
  return {
    name,
    inputs,
    ours: (a, b) => nn.conv2d(a.transpose(0, 2, 3, 1), b, { stride, padding, layout: "NHWC" }),
    theirs,
  };
}

function attention(dtype: Input["dtype"], shape: number[], causal: boolean): Case {
  return {
    name: `attention ${dtype} ${shape.join("×")}${causal ? ", causal" : ""}`,
    inputs: of(dtype, shape, shape, shape),
    ours: (a, b, c) => nn.attention(a, b, c, { causal }),
    theirs: `F.scaled_dot_product_attention(a, b, c, is_causal=${causal ? "True" : "False"})`,
  };
}

function matmul(dtype: Input["dtype"], side: number): Case {
  const shape = [side, side];
  return {
    name: `matmul ${dtype} ${side}³`,
    inputs: of(dtype, shape, shape),
    ours: (a, b) => a.matmul(b),
    theirs: "a @ b",
  };
}

function sample(batch: number, topK: number | undefined): Case {
  return {
    name: `sample ${topK ? `top-k ${topK}, ` : ""}top-p 0.9, ${batch}×128,256`,
    inputs: [{ shape: [batch, 128256], dtype: "float32", scale: 2 }],
    ours: (a) => sampling.sample(a, { topK, topP: 0.9 }),
    theirs: `sample(a, ${topK ?? "None"}, 0.9)`,
    reads: true,
  };
}

export function casesFor(isGpu: boolean): Case[] {
  const large = isGpu ? 2 ** 28 : 2 ** 24;
  const dtypes: Input["dtype"][] = isGpu ? ["float32", "float16"] : ["float32"];
  const rowShapes = [768, 4096].map((length) => [Math.floor(large / 4 / length), length]);
  const tokens = isGpu ? 8192 : 512;
  return [
    {
      name: `sigmoid(a*b + a) * b, 2^${Math.log2(large)}`,
      inputs: of("float32", [large], [large]),
      ours: (a, b) => a.mul(b).add(a).sigmoid().mul(b),
      theirs: "torch.sigmoid(a * b + a) * b",
    },
    { name: `sum 2^${Math.log2(large)}`, inputs: of("float32", [large]), ours: (a) => a.sum(), theirs: "a.sum()" },
    ...[0, 1].map((axis): Case => ({
      name: `sum ${large / 4096}×4096, axis ${axis}`,
      inputs: of("float32", [large / 4096, 4096]),
      ours: (a) => a.sum(axis),
      theirs: `a.sum(${axis})`,
    })),
    ...rowShapes.flatMap((shape): Case[] => [
      {
        name: `softmax ${shape.join("×")}`,
        inputs: of("float32", shape),
        ours: (a) => a.softmax(),
        theirs: "a.softmax(-1)",
      },
      {
        name: `layer norm ${shape.join("×")}`,
        inputs: of("float32", shape, [shape[1]], [shape[1]]),
        ours: (a, weight, bias) => nn.layerNorm(a, { weight, bias }),
        theirs: "F.layer_norm(a, b.shape, b, c)",
      },
    ]),
    ...dtypes.flatMap((dtype): Case[] => [
      ...(isGpu ? [2048, 4096] : [256, 2048]).map((side) => matmul(dtype, side)),
      {
        name: `linear ${dtype} ${tokens}×768 to 3072`,
        inputs: of(dtype, [tokens, 768], [3072, 768]),
        ours: (a, b) => nn.linear(a, b),
        theirs: "F.linear(a, b)",
      },
      ...RESNET_CONVOLUTIONS.map((sizes) => convolution(isGpu ? 64 : 8, dtype, sizes)),
      attention(dtype, isGpu ? [16, 12, 1024, 64] : [1, 12, 512, 64], false),
      attention(dtype, isGpu ? [4, 16, 2048, 128] : [1, 8, 1024, 128], true),
    ]),
    ...[50, undefined].flatMap((topK) => [1, 64].map((batch) => sample(batch, topK))),
    {
      name: "tiny add, each one launched",
      inputs: of("float32", [16], [16]),
      ours: (a, b) => a.add(b),
      theirs: "a + b",
    },
  ];
}
