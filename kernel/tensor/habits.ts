// What arrays, PyTorch and NumPy have and a tensor has not. JavaScript would give undefined, or do nothing.

import type { MissingPropertyHandler } from "../base/missing-properties.js";

const ARRAY_METHODS = "map forEach reduce find findIndex indexOf includes join some every keys entries";

/** What to write for each name. */
const INSTEAD: Readonly<Record<string, string>> = {
  ...Object.fromEntries(ARRAY_METHODS.split(" ").map((name) => [name, `t.toArray().${name}(…)`])),
  filter: "t.select(mask), as in t.select(t.gt(0))",
  at: "t.slice(i), and item() for its number",
  get: "t.slice(i, j).item()",
  set: "t = t.sliceUpdate(value, i)",
  fill: "tensor.fullLike(t, value)",
  push: "t = tensor.concat([t, more])",
  concat: "tensor.concat([a, b], axis)",
  reverse: "t.flip(0)",
  flat: "t.flatten()",
  values: "t.toArray() for the numbers. max, min and sort give the values themselves",
  indices: "t.argmax(axis), t.argmin(axis) or t.argsort(axis)",
  logits: "t itself: a model's forward gives its logits",
  last_hidden_state: "t itself: an encoder's forward gives its hidden states",
  hidden_states: "nn.inspect(model, () => model.forward(ids)) for each layer's output",
  attentions: "nn.inspect(model, () => model.forward(ids)) for each layer's pattern",
  T: "t.transpose()",
  t: "t.transpose()",
  mT: "t.swapAxes(-1, -2)",
  permute: "t.transpose([2, 0, 1])",
  swapaxes: "t.swapAxes(a, b)",
  view: "t.reshape(shape)",
  ravel: "t.flatten()",
  unsqueeze: "t.expandDims(axis)",
  expand: "t.broadcastTo(shape)",
  chunk: "t.split(count, axis)",
  ndim: "t.shape.length",
  dim: "t.shape.length",
  rank: "t.shape.length",
  numel: "t.size",
  tolist: "t.toArray()",
  numpy: "t.data() or t.toArray()",
  clone: "tensor(t)",
  copy: "tensor(t)",
  cpu: 't.to("cpu")',
  cuda: 't.to("cuda")',
  float: 't.astype("float32")',
  double: 't.astype("float64")',
  conjugate: "t.conj()",
  half: 't.astype("float16")',
  int: 't.astype("int32")',
  long: 't.astype("int64")',
  bool: 't.astype("bool")',
  clamp: "t.clip(least, most)",
  dot: "a.matmul(b)",
  mm: "a.matmul(b)",
  take: "t.gather(indices, axis)",
  index_select: "t.gather(indices, axis)",
  contiguous: "t alone: any tensor can be reshaped",
  topk: "t.topK(k, axis)",
  where: "tensor.where(condition, a, b)",
  masked_select: "t.select(mask)",
  compress: "t.select(mask, axis)",
  argwhere: "tensor.stack(t.nonzero(), 1)",
  isinf: "t.isInf()",
  isnan: "t.isNaN()",
  nan_to_num: "t.nanToNum()",
  percentile: "t.quantile(percent / 100, axis)",
  nanmedian: "t.select(t.isNaN().not()).median()",
  diag: "tensor.diag(t) or t.diagonal()",
  outer: "tensor.outer(a, b)",
  bincount: "tensor.bincount(t)",
  ...Object.fromEntries(["histogram", "histc"].map((name) => [name, "tensor.histogram(t, { bins })"])),
  ...Object.fromEntries(["searchsorted", "searchSorted"].map((name) => [name, "tensor.searchSorted(t, values)"])),
  ...Object.fromEntries(["allclose", "allClose"].map((name) => [name, "tensor.allClose(a, b)"])),
  ...Object.fromEntries(["isclose", "isClose"].map((name) => [name, "tensor.isClose(a, b)"])),
  cov: "tensor.cov(t)",
  corrcoef: "tensor.corrcoef(t)",
  masked_fill: "tensor.where(mask, value, t)",
  ...Object.fromEntries(
    ["grad", "backward", "requires_grad", "requires_grad_", "requiresGrad"].map((name) => [name, "tensor.grad(f)(t)"]),
  ),
};

/** What brackets make of an index, of a range such as "0:2", of a list of indices, or of a tensor. */
const INDEX = /^[-\d:[]|^(\.\.\.|Tensor |(NaN|undefined|null|true|false)\b)/;

function refuseLoop(): never {
  throw new TypeError(
    "A tensor cannot be looped over or spread. Use t.toArray() for nested arrays, t.data() for a flat typed array, " +
      "or t.slice(i) for each row.",
  );
}

function isIndex(key: string | symbol): key is string {
  return typeof key === "string" && INDEX.test(key);
}

function checkName(key: string | symbol): void {
  if (typeof key === "string" && Object.hasOwn(INSTEAD, key)) {
    throw new TypeError(`A tensor has no "${key}". Write ${INSTEAD[key]}.`);
  }
}

export const HABITS: MissingPropertyHandler = {
  get(key) {
    if (isIndex(key)) {
      throw new TypeError(
        "A tensor cannot be indexed with brackets. Write t.slice(1) for t[1], t.slice([0, 2]) for t[0:2], " +
          "t.gather(indices), or t.select(mask). Then item() gives a number, and toArray() an array.",
      );
    }
    checkName(key);
    return key === Symbol.iterator ? refuseLoop : undefined;
  },
  set(key) {
    if (isIndex(key))
      throw new TypeError("A tensor cannot be assigned to with brackets. Write t = t.sliceUpdate(9, 0) for t[0] = 9.");
    checkName(key);
  },
  // Array's methods skip an index that is absent, and would find the tensor empty.
  has: (key) => typeof key === "string" && /^\d+$/.test(key),
};
