import { nn, tensor } from "metalbook";
import type { Draw } from "../draw.js";
import { recipe, SINGLE, type Recipe, type Recipes } from "../recipe.js";

/** The rows, depth and columns of a product, none more than 16 times another. */
function sides(draw: Draw, size: number = draw.size / 2): number[] {
  const side = Math.sqrt(size);
  return [0, 1, 2].map(() => draw.length(Math.max(side / 8, 2), side * 2));
}

const matmul: Recipe = (draw) => {
  const [rows, depth, columns] = sides(draw);
  const inputs = [draw.main([rows, depth]), draw.dense([depth, columns], [-0.1, 0.1])];
  return { inputs, ours: (a, b) => a.matmul(b), theirs: "a @ b", numpy: "a @ b" };
};

export const products: Recipes = {
  matmul,
  "float32 matmul": recipe(SINGLE, matmul),
  "float64 matmul": recipe({ dtypes: ["float64"] }, matmul),
  linear: (draw) => {
    const [rows, depth, columns] = sides(draw);
    return {
      inputs: [draw.main([rows, depth]), draw.dense([columns, depth], [-0.1, 0.1]), draw.dense([columns])],
      ours: (a, b, bias) => nn.linear(a, b, { bias }),
      theirs: "F.linear(a, b, c)",
      numpy: "a @ b.T + c",
    };
  },
  "matmul of stacks": (draw) => {
    const count = draw.length(2, Math.sqrt(draw.size));
    const [rows, depth, columns] = sides(draw, draw.size / count);
    const inputs = [draw.main([count, rows, depth]), draw.dense([count, depth, columns], [-0.1, 0.1])];
    return { inputs, ours: (a, b) => a.matmul(b), theirs: "a @ b", numpy: "a @ b" };
  },
  "matmul by a vector": (draw) => {
    const shape = draw.shape(2);
    const inputs = [draw.main(shape), draw.dense([shape[1]], [-0.1, 0.1])];
    return { inputs, ours: (a, b) => a.matmul(b), theirs: "a @ b", numpy: "a @ b" };
  },
  "matmul of a table": (draw) => {
    const columns = draw.length(2, Math.min(Math.sqrt(draw.size), 64));
    const shape = [Math.ceil(draw.size / columns), columns];
    const inputs = [draw.main(shape, [-0.1, 0.1]), draw.dense(shape)];
    return { inputs, ours: (a, b) => a.transpose().matmul(b), theirs: "a.T @ b", numpy: "a.T @ b" };
  },
  einsum: (draw) => {
    const count = draw.length(2, 32);
    const [rows, depth, columns] = sides(draw, draw.size / count);
    return {
      inputs: [draw.main([rows, count, depth]), draw.dense([columns, count, depth], [-0.1, 0.1])],
      ours: (a, b) => tensor.einsum("ihd,jhd->hij", a, b),
      theirs: "torch.einsum('ihd,jhd->hij', a, b)",
    };
  },
  outer: (draw) => ({
    inputs: draw.shape(2).map((length) => draw.main([length])),
    ours: (a, b) => tensor.outer(a, b),
    theirs: "torch.outer(a, b)",
  }),
};
