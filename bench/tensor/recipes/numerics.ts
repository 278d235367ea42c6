// Factorisations are in float64 on both sides, since ours always are.
import { sampling, tensor, type Tensor } from "metalbook";
import type { Draw } from "../draw.js";
import { FLAT, python, recipe, SINGLE, type Recipe, type Recipes, type Traits, type Work } from "../recipe.js";

const { fft, linalg } = tensor;
const DOUBLE: Traits = { dtypes: ["float64"] };

/** One matrix, or else a stack of small ones. */
function squares(draw: Draw): number[] {
  const size = Math.min(draw.size / 8, 2 ** 18);
  const side = draw.pick([
    draw.length(Math.sqrt(size) * 0.9, Math.sqrt(size)),
    draw.length(2, Math.min(Math.sqrt(size), 32)),
  ]);
  const count = Math.floor(size / side ** 2);
  return [...(count > 1 ? [count] : []), ...Array<number>(2).fill(Math.max(side, 2))];
}

function tall(draw: Draw): number[] {
  const size = Math.min(draw.size / 4, 2 ** 20);
  const columns = draw.length(2, Math.min(Math.sqrt(size / 2), 256));
  return [Math.max(Math.ceil(size / columns), 2 * columns), columns];
}

const POSITIVE_DEFINITE: Work["prepare"] = {
  ours: (a) =>
    a
      .matmul(a.swapAxes(-1, -2))
      .div(a.shape[-1])
      .add(tensor.eye(a.shape[-1], { dtype: a.dtype, device: a.device })),
  theirs: "a @ a.mT / a.shape[-1] + torch.eye(a.shape[-1]).to(a)",
};

const ofSquares = (ours: (a: Tensor) => Tensor, theirs: string, differs: boolean = false): Recipe =>
  recipe({ ...DOUBLE, differs }, (draw) => ({
    inputs: [draw.dense(squares(draw))],
    prepare: POSITIVE_DEFINITE,
    ours,
    theirs,
  }));

const ofTall = (ours: (a: Tensor) => Tensor, theirs: string, differs: boolean = false): Recipe =>
  recipe({ ...DOUBLE, differs }, (draw) => ({ inputs: [draw.main(tall(draw))], ours, theirs }));

export const factorisations: Recipes = {
  solve: recipe(DOUBLE, (draw) => {
    const shape = squares(draw);
    return {
      inputs: [draw.dense(shape), draw.dense(shape.with(-1, draw.between(1, shape.at(-1)!)))],
      prepare: POSITIVE_DEFINITE,
      ours: (a, b) => linalg.solve(a, b),
      theirs: "torch.linalg.solve(a, b)",
    };
  }),
  inv: ofSquares((a) => linalg.inv(a), "torch.linalg.inv(a)"),
  slogdet: ofSquares((a) => linalg.slogdet(a).logAbsDet, "torch.linalg.slogdet(a)[1]"),
  cholesky: ofSquares((a) => linalg.cholesky(a), "torch.linalg.cholesky(a)"),
  eigh: ofSquares((a) => linalg.eigh(a).vectors, "torch.linalg.eigh(a)[1]", true),
  qr: ofTall((a) => linalg.qr(a).q, "torch.linalg.qr(a)[0]", true),
  svd: ofTall((a) => linalg.svd(a).u, "torch.linalg.svd(a, full_matrices=False)[0]", true),
  // PyTorch's gradient makes a square matrix with as many rows.
  pinv: recipe(DOUBLE, (draw) => {
    const [rows, columns] = tall(draw);
    const inputs = [draw.main([Math.min(rows, 8192), columns])];
    return { inputs, ours: (a) => linalg.pinv(a), theirs: "torch.linalg.pinv(a)" };
  }),
  lstsq: recipe(DOUBLE, (draw) => {
    const shape = tall(draw);
    return {
      inputs: [draw.main(shape), draw.dense([shape[0], draw.between(1, 4)])],
      ours: (a, b) => linalg.lstsq(a, b),
      theirs: "torch.linalg.lstsq(a, b)[0]",
    };
  }),
};

export const transforms: Recipes = {
  fft: recipe({ ...SINGLE, ...FLAT }, (draw) => {
    const [shape, axis] = draw.along(draw.size / 2);
    return {
      inputs: [draw.dense(shape)],
      prepare: { ours: (a) => tensor.complex(a, a.flip(0)), theirs: "torch.complex(a, a.flip(0))" },
      ours: (a) => fft.fft(a, { axis }),
      theirs: `torch.fft.fft(a, dim=${axis})`,
    };
  }),
  rfft: recipe(SINGLE, (draw) => {
    const [shape, axis] = draw.along(draw.size / 2);
    return {
      inputs: [draw.main(shape)],
      ours: (a) => fft.rfft(a, { axis }).abs(),
      theirs: `torch.fft.rfft(a, dim=${axis}).abs()`,
    };
  }),
  irfft: recipe({ ...SINGLE, ...FLAT }, (draw) => ({
    inputs: [draw.dense(draw.shape(2, draw.size / 2))],
    prepare: { ours: (a) => fft.rfft(a), theirs: "torch.fft.rfft(a)" },
    ours: (a) => fft.irfft(a),
    theirs: "torch.fft.irfft(a)",
  })),
};

const RANDOM: Traits = { ...FLAT, differs: true };

/** The input only says where, and in which dtype. */
const maker = (name: "rand" | "randn" | "ones"): Recipe =>
  recipe(RANDOM, (draw) => {
    const shape = draw.shape();
    return {
      inputs: [draw.dense([1])],
      ours: ({ dtype, device }) => tensor[name](shape, { dtype: dtype as "float32", device }),
      theirs: `torch.${name}(${python(shape)}, dtype=torch.${draw.dtype}, device=device)`,
    };
  });

export const makers: Recipes = {
  ones: maker("ones"),
  rand: maker("rand"),
  randn: maker("randn"),
  randint: recipe({ ...RANDOM, dtypes: ["int32"] }, (draw) => {
    const [shape, high] = [draw.shape(), draw.between(2, 50_000)];
    return {
      inputs: [draw.dense([1])],
      ours: ({ device }) => tensor.randint(0, high, shape, { device }),
      theirs: `torch.randint(0, ${high}, ${python(shape)}, dtype=torch.int32, device=device)`,
    };
  }),
  permutation: recipe({ ...RANDOM, dtypes: ["int32"] }, ({ size }) => ({
    inputs: [{ shape: [1], dtype: "int32" }],
    ours: ({ device }) => tensor.permutation(size, { device }),
    theirs: `torch.randperm(${size}, dtype=torch.int32, device=device)`,
  })),
  arange: recipe({ ...FLAT, dtypes: ["int32", "int64"] }, ({ size, dtype }) => ({
    inputs: [{ shape: [1], dtype }],
    ours: ({ device }) => tensor.arange(0, size, 1, { dtype, device }),
    theirs: `torch.arange(${size}, dtype=torch.${dtype}, device=device)`,
  })),
  sample: recipe({ ...RANDOM, ...SINGLE }, (draw) => {
    const [length, topK] = [
      draw.length(Math.min(draw.size, 1000), Math.min(draw.size, 150_000)),
      draw.pick([20, undefined]),
    ];
    return {
      inputs: [draw.dense([Math.min(Math.ceil(draw.size / length), 256), length])],
      ours: (a) => sampling.sample(a, { topK, topP: 0.9 }),
      theirs: `sample(a, ${topK ?? "None"}, 0.9)`,
    };
  }),
};
