import { nn, type Tensor } from "metalbook";
import type { Draw, Input } from "../draw.js";
import { python, recipe, type Recipe, type Recipes } from "../recipe.js";

/** [rows, features]. */
function tokens(draw: Draw): [number, number] {
  const features = draw.length(8, Math.min(draw.size / 2, 8192));
  return [Math.ceil(draw.size / features), features];
}

/** [batch, channels, …], with so many spatial axes. */
function images(draw: Draw, axes: number = 2, size: number = draw.size): number[] {
  const channels = draw.length(3, Math.min(size / 4 ** axes, 512));
  const longest = [4096, 224, 48][axes - 1];
  const side = draw.length(4, Math.min((size / channels) ** (1 / axes), longest));
  return [Math.ceil(size / channels / side ** axes), channels, ...Array<number>(axes).fill(side)];
}

/** Weights that keep a result near 1. */
const weights = (draw: Draw, shape: number[], inputs: number): Input =>
  draw.dense(shape, [-(inputs ** -0.5), inputs ** -0.5]);

function convolution(name: "conv1d" | "conv2d" | "conv3d", axes: number, isDepthwise: boolean = false): Recipe {
  return (draw) => {
    const shape = images(draw, axes, draw.size / (isDepthwise ? 1 : 4));
    const [side, stride] = [draw.pick(isDepthwise ? [3, 3, 5, 7] : [1, 3, 3, 3, 5]), draw.pick([1, 1, 2])];
    const [groups, padding] = [isDepthwise ? shape[1] : 1, side >> 1];
    const filters = isDepthwise ? groups : draw.length(Math.max(shape[1] / 2, 8), Math.max(shape[1] * 2, 64));
    const weight = [filters, shape[1] / groups, ...Array<number>(axes).fill(side)];
    return {
      inputs: [draw.main(shape), weights(draw, weight, weight[1] * side ** axes), draw.dense([filters])],
      ours: (a, b, bias) => nn[name](a, b, { bias, stride, padding, groups }),
      theirs: `F.${name}(a, b, c, ${stride}, ${padding}, 1, ${groups})`,
    };
  };
}

const pooling =
  (name: "maxPool2d" | "avgPool2d", theirs: string): Recipe =>
  (draw) => {
    const [side, stride, padding] = draw.pick([
      [2, 2, 0],
      [3, 2, 1],
      [3, 1, 1],
    ]);
    return {
      inputs: [draw.main(images(draw))],
      ours: (a) => nn[name](a, side, { stride, padding }),
      theirs: `F.${theirs}(a, ${side}, ${stride}, ${padding})`,
    };
  };

const resizing =
  (modes: readonly ("nearest" | "bilinear" | "bicubic")[], antialias: boolean): Recipe =>
  (draw) => {
    const [mode, factor] = [draw.pick(modes), draw.pick(antialias ? [0.3, 0.6] : [2, 2, 1.5, 0.6])];
    const shape = images(draw, 2, draw.size / Math.max(factor, 1) ** 2);
    const size = shape.slice(2).map((length) => Math.ceil(length * factor));
    return {
      inputs: [draw.main(shape)],
      ours: (a) => nn.interpolate(a, { size, mode, antialias }),
      theirs: `F.interpolate(a, ${python(size)}, mode='${mode}', antialias=${python(antialias)})`,
    };
  };

const loss =
  (ours: (a: Tensor, b: Tensor) => Tensor, theirs: string): Recipe =>
  (draw) => {
    const shape = draw.shape();
    return { inputs: [draw.main(shape), { ...draw.dense(shape, [0.01, 1]), isConstant: true }], ours, theirs };
  };

const recurrent = (name: "LSTM" | "GRU"): Recipe =>
  recipe({ differs: true }, (draw) => {
    const size = Math.min(draw.size / 8, 2 ** 22);
    const hidden = draw.length(8, Math.min(size / 8, 512));
    const steps = draw.length(4, Math.min(size / hidden, 200));
    let layer: InstanceType<typeof nn.LSTM | typeof nn.GRU> | undefined;
    return {
      inputs: [draw.main([steps, Math.min(Math.ceil(size / hidden / steps), 256), hidden])],
      ours: (a) =>
        (layer ??= new nn[name](hidden, hidden, { dtype: a.dtype as "float32", device: a.device })).forward(a)[0],
      setup: `layer = torch.nn.${name}(${hidden}, ${hidden}).to(a).requires_grad_(False)\nlayer.flatten_parameters()`,
      theirs: "layer(a)[0]",
    };
  });

export const networks: Recipes = {
  conv: convolution("conv2d", 2),
  conv1d: convolution("conv1d", 1),
  conv3d: convolution("conv3d", 3),
  "depthwise conv": convolution("conv2d", 2, true),
  "transposed conv": (draw) => {
    const shape = images(draw, 2, draw.size / 8);
    const filters = draw.length(Math.max(shape[1] / 2, 3), shape[1]);
    return {
      inputs: [draw.main(shape), weights(draw, [shape[1], filters, 4, 4], 4 * shape[1])],
      ours: (a, b) => nn.convTranspose2d(a, b, { stride: 2, padding: 1 }),
      theirs: "F.conv_transpose2d(a, b, None, 2, 1)",
    };
  },
  "max pool": pooling("maxPool2d", "max_pool2d"),
  "average pool": pooling("avgPool2d", "avg_pool2d"),
  "adaptive pool": (draw) => {
    const side = draw.pick([1, 1, 3]);
    return {
      inputs: [draw.main(images(draw))],
      ours: (a) => nn.adaptiveAvgPool2d(a, side),
      theirs: `F.adaptive_avg_pool2d(a, ${side})`,
    };
  },
  interpolate: resizing(["nearest", "bilinear", "bilinear", "bicubic"], false),
  "interpolate with antialias": recipe({ dtypes: ["float32"] }, resizing(["bilinear", "bicubic"], true)),
  norm: (draw) => {
    const shape = tokens(draw);
    return {
      inputs: [draw.main(shape), draw.dense([shape[1]]), draw.dense([shape[1]])],
      ours: (a, weight, bias) => nn.layerNorm(a, { weight, bias }),
      theirs: `F.layer_norm(a, (${shape[1]},), b, c)`,
    };
  },
  rmsNorm: (draw) => {
    const shape = tokens(draw);
    return {
      inputs: [draw.main(shape), draw.dense([shape[1]])],
      ours: (a, weight) => nn.rmsNorm(a, { weight }),
      theirs: `F.rms_norm(a, (${shape[1]},), b, 1e-6)`,
    };
  },
  "batch norm": (draw) => {
    const shape = images(draw);
    return {
      inputs: [draw.main(shape), draw.dense([shape[1]]), draw.dense([shape[1]])],
      ours: (a, weight, bias) => nn.batchNorm(a, { weight, bias }),
      theirs: "F.batch_norm(a, None, None, b, c, True)",
    };
  },
  groupNorm: (draw) => {
    const drawn = images(draw);
    const shape = drawn.with(1, 4 * Math.ceil(drawn[1] / 4));
    return {
      inputs: [draw.main(shape), draw.dense([shape[1]]), draw.dense([shape[1]])],
      ours: (a, weight, bias) => nn.groupNorm(a, 4, { weight, bias }),
      theirs: "F.group_norm(a, 4, b, c)",
    };
  },
  attention: (draw) => {
    const [features, heads, causal] = [draw.pick([16, 32, 64, 64, 80, 128]), draw.length(1, 16), draw.share() < 0.5];
    const rows = draw.size / 4 / features / heads;
    const positions = draw.length(4, Math.min(rows, 2048));
    const shape = [Math.ceil(rows / positions), heads, positions, features];
    return {
      inputs: [draw.dense(shape), draw.dense(shape), draw.dense(shape)],
      ours: (a, b, c) => nn.attention(a, b, c, { causal }),
      theirs: `F.scaled_dot_product_attention(a, b, c, is_causal=${python(causal)})`,
    };
  },
  rope: (draw) => {
    const features = draw.pick([32, 64, 128]);
    const shape = [...draw.shape(2, draw.size / features), features];
    return {
      inputs: [draw.main(shape)],
      ours: (a) => nn.rope(a),
      setup:
        `turns = torch.outer(torch.arange(${shape[1]}.), 1e4 ** -torch.arange(0, 1, 2 / ${features})).tile(2)\n` +
        "cos, sin = turns.cos().to(a), turns.sin().to(a)",
      theirs: `a * cos + torch.cat([-a[..., ${features / 2}:], a[..., :${features / 2}]], -1) * sin`,
    };
  },
  dropout: recipe({ differs: true }, (draw) => ({
    inputs: [draw.main(draw.shape())],
    ours: (a) => nn.dropout(a, 0.1),
    theirs: "F.dropout(a, 0.1)",
  })),
  crossEntropy: (draw) => {
    const classes = draw.length(2, Math.min(draw.size / 2, 100_000));
    const rows = Math.ceil(draw.size / classes);
    return {
      inputs: [draw.main([rows, classes]), draw.indices([rows], classes)],
      ours: (a, b) => nn.crossEntropy(a, b),
      theirs: "F.cross_entropy(a, b)",
    };
  },
  mseLoss: loss((a, b) => nn.mseLoss(a, b), "F.mse_loss(a, b)"),
  l1Loss: loss((a, b) => nn.l1Loss(a, b), "F.l1_loss(a, b)"),
  huberLoss: loss((a, b) => nn.huberLoss(a, b), "F.huber_loss(a, b)"),
  binaryCrossEntropy: loss((a, b) => nn.binaryCrossEntropy(a, b), "F.binary_cross_entropy_with_logits(a, b)"),
  klDiv: loss((a, b) => nn.klDiv(a, b, { reduction: "batchmean" }), "F.kl_div(a, b, reduction='batchmean')"),
  recurrent: recurrent("LSTM"),
  GRU: recurrent("GRU"),
};
