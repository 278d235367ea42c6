// Work that only moves elements. Where ours gives a view, evaluating it copies, and so the peer copies too.
import { tensor } from "metalbook";
import type { Draw } from "../draw.js";
import { FLAT, python, recipe, type Recipe, type Recipes } from "../recipe.js";

const before = (axis: number): string => ":, ".repeat(axis);
const nulls = (axis: number): null[] => Array(axis).fill(null);

const joined =
  (name: "concat" | "stack"): Recipe =>
  (draw) => {
    const count = draw.pick([2, 2, 3, 8]);
    const [shape, axis] = draw.along(draw.size / count);
    return {
      inputs: Array.from({ length: count }, () => draw.main(shape)),
      ours: (...parts) => tensor[name](parts, axis),
      theirs: `torch.${name}([${[..."abcdefgh"].slice(0, count).join(", ")}], ${axis})`,
    };
  };

export const shapes: Recipes = {
  concat: joined("concat"),
  stack: joined("stack"),
  transpose: (draw) => {
    const shape = draw.shape(draw.pick([2, 2, 3, 4]));
    const shuffled = draw.shuffled([...shape.keys()]);
    const order = shuffled.every((axis, at) => axis === at) ? shuffled.toReversed() : shuffled;
    return {
      inputs: [draw.dense(shape)],
      ours: (a) => a.transpose(order).reshape([-1]),
      theirs: `a.permute(${python(order)}).reshape(-1)`,
    };
  },
  slice: (draw) => {
    const [[shape, axis], step] = [draw.along(), draw.pick([1, 1, 2])];
    return {
      inputs: [draw.main(shape)],
      ours: (a) => a.slice(...nulls(axis), [1, null, step]),
      theirs: `a[${before(axis)}1::${step}].clone()`,
    };
  },
  sliceUpdate: (draw) => {
    const [shape, axis] = draw.along();
    const length = draw.between(1, shape[axis] / 2);
    return {
      inputs: [draw.main(shape), draw.dense(shape.with(axis, length))],
      ours: (a, b) => a.sliceUpdate(b, ...nulls(axis), [1, 1 + length]),
      theirs: `a.slice_scatter(b, ${axis}, 1, ${1 + length})`,
    };
  },
  pad: (draw) => {
    const [shape, width] = [draw.shape(), draw.between(1, 4)];
    const widths = shape.map((_, axis): [number, number] => (axis < shape.length - 2 ? [0, 0] : [width, width]));
    return {
      inputs: [draw.main(shape)],
      ours: (a) => a.pad(widths),
      theirs: `F.pad(a, ${python(widths.toReversed().flat())})`,
    };
  },
  "pad by edges": (draw) => ({
    inputs: [draw.main(draw.shape(3))],
    ours: (a) =>
      a.pad(
        [
          [0, 0],
          [2, 2],
          [2, 2],
        ],
        { mode: "edge" },
      ),
    theirs: "F.pad(a, [2, 2, 2, 2], 'replicate')",
  }),
  flip: (draw) => {
    const [shape, axis] = draw.along();
    return { inputs: [draw.main(shape)], ours: (a) => a.flip(axis), theirs: `a.flip(${axis})` };
  },
  roll: (draw) => {
    const [shape, axis] = draw.along();
    const shift = draw.between(1, shape[axis] - 1);
    return { inputs: [draw.main(shape)], ours: (a) => a.roll(shift, axis), theirs: `a.roll(${shift}, ${axis})` };
  },
  tile: (draw) => {
    const [shape, axis] = draw.along(draw.size / 3);
    const counts = shape.map(() => 1).with(axis, 3);
    return { inputs: [draw.main(shape)], ours: (a) => a.tile(counts), theirs: `a.tile(${python(counts)})` };
  },
  repeat: (draw) => {
    const [shape, axis] = draw.along(draw.size / 3);
    return { inputs: [draw.main(shape)], ours: (a) => a.repeat(3, axis), theirs: `a.repeat_interleave(3, ${axis})` };
  },
  tril: (draw) => ({ inputs: [draw.main(draw.shape(draw.pick([2, 3])))], ours: (a) => a.tril(), theirs: "a.tril()" }),
};

/** A table, and about as many indices along its axis as it is long. One in three has far fewer rows than indices. */
function indexed(draw: Draw): { table: number[]; picked: number[]; axis: number } {
  const [picked, axis] = draw.along();
  const length = picked[axis];
  return { table: picked.with(axis, draw.pick([length, length, draw.length(2, Math.min(length, 64))])), picked, axis };
}

export const indexing: Recipes = {
  checkIndices: (draw) => {
    const [features, ids] = [draw.length(8, Math.min(draw.size / 4, 1024)), draw.length(10, 50_000)];
    const rows = Math.min(ids, Math.ceil((2 * draw.size) / features));
    return {
      inputs: [draw.dense([rows, features]), draw.indices(draw.shape(2, draw.size / features), rows)],
      ours: (a, b) => a.gather(b),
      theirs: "F.embedding(b, a)",
    };
  },
  gather: (draw) => {
    const { table, picked, axis } = indexed(draw);
    const inputs = [draw.main(table), draw.indices([picked[axis]], table[axis])];
    return { inputs, ours: (a, b) => a.gather(b, axis), theirs: `a.index_select(${axis}, b)` };
  },
  takeAlongAxis: (draw) => {
    const { table, picked, axis } = indexed(draw);
    const inputs = [draw.main(table), draw.indices(picked, table[axis])];
    return { inputs, ours: (a, b) => a.takeAlongAxis(b, axis), theirs: `a.gather(${axis}, b)` };
  },
  scatter: (draw) => {
    const { table, picked, axis } = indexed(draw);
    return {
      inputs: [draw.main(table), draw.indices([picked[axis]], table[axis]), draw.dense(picked)],
      ours: (a, b, c) => a.scatter(b, c, axis, { add: true }),
      theirs: `a.index_add(${axis}, b, c)`,
    };
  },
  putAlongAxis: (draw) => {
    const { table, picked, axis } = indexed(draw);
    return {
      inputs: [draw.main(table), draw.indices(picked, table[axis]), draw.dense(picked)],
      ours: (a, b, c) => a.putAlongAxis(b, c, axis, { add: true }),
      theirs: `a.scatter_add(${axis}, b, c)`,
    };
  },
  countNonzero: (draw) => {
    const shape = draw.shape();
    return { inputs: [draw.main(shape), draw.mask(shape)], ours: (a, b) => a.select(b), theirs: "a[b]" };
  },
  nonzero: recipe({ ...FLAT, dtypes: ["bool"] }, (draw) => ({
    inputs: [draw.main(draw.shape(), [0, 2])],
    ours: (a) => a.nonzero(),
    theirs: "a.nonzero(as_tuple=True)",
  })),
  oneHot: recipe({ ...FLAT, dtypes: ["int64"] }, (draw) => {
    const classes = draw.length(2, Math.min(draw.size / 4, 1000));
    return {
      inputs: [draw.indices(draw.shape(1, draw.size / classes), classes)],
      ours: (a) => tensor.oneHot(a, classes, { dtype: "int64" }),
      theirs: `F.one_hot(a, ${classes})`,
    };
  }),
};
