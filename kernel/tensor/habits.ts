// What arrays, PyTorch, NumPy and pandas have and a tensor has not. JavaScript would give undefined, or do nothing.

import { onMissingProperty, plainName, type MissingPropertyHandler } from "../base/missing-properties.js";
import { READ_CSV } from "../base/tables.js";

const ARRAY_METHODS = "map forEach reduce find findIndex indexOf includes join some every keys entries";

const [PRESENT, WHOLE_ROWS] = ["t.select(t.isNaN().not())", "t.select(t.isFinite().all(1))"];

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
  ...Object.fromEntries(
    ["Mean", "Median", "Sum", "Min", "Max", "Std", "Var"].flatMap((capitalised) => {
      const name = capitalised.toLowerCase();
      const advice = `${PRESENT}.${name}(), or for a table's whole rows, ${WHOLE_ROWS}.${name}(0)`;
      return [name, capitalised].map((spelling) => [`nan${spelling}`, advice]);
    }),
  ),
  dropna: `${PRESENT}, or for a table's whole rows, ${WHOLE_ROWS}`,
  fillna: "tensor.where(t.isNaN(), value, t)",
  ...Object.fromEntries(["isna", "isnull"].map((name) => [name, "t.isNaN()"])),
  ...Object.fromEntries(["notna", "notnull"].map((name) => [name, "t.isNaN().not()"])),
  interpolate: "tensor.interp(x, x.select(t.isFinite()), t.select(t.isFinite())), where x is tensor.arange(t.length)",
  rolling:
    "t.gather(tensor.arange(t.length - n + 1).expandDims(1).add(tensor.arange(n))).mean(1), for the mean of each n",
  describe: "display(t) for its range, mean and spread, and t.quantile([0.25, 0.5, 0.75])",
  value_counts: "t.unique({ returnCounts: true })",
  toFixed: "t.item().toFixed(digits)",
  unfold: "t.gather(starts.expandDims(1).add(offsets), axis)",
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

export const STFT = "rfft(frames.mul(window)), where frames is x.gather(starts.expandDims(1).add(offsets))";

/** What brackets make of an index, of a range such as "0:2", of a list of indices, or of a tensor. */
const INDEX = /^[-\d:[]|^(\.\.\.|Tensor |(NaN|undefined|null|true|false)\b)/;

function refuseLoop(): never {
  throw new TypeError(
    "A tensor cannot be looped over or spread. Use t.toArray() for nested arrays, t.data() for a flat typed array, " +
      "or t.slice(i) for each row. sort, max and min give only the values: argsort, argmax and argmin give the indices.",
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

/** Answers a name that a namespace lacks with what to write, if `instead` has it, or it is one of ours misspelt. */
export function adviseOnNamespace(name: string, namespace: object, instead: Readonly<Record<string, string>>): void {
  const own = Object.keys(namespace).map((key) => [key, `${name}.${key}(…)`]);
  const advice = new Map([...Object.entries(instead), ...own].map(([key, text]) => [plainName(key), text]));
  onMissingProperty(
    { prototype: namespace },
    {
      get(key) {
        const text = typeof key === "string" && !key.startsWith("_") && advice.get(plainName(key));
        if (text) throw new TypeError(`${name} has no "${key}". Write ${text}.`);
      },
      set() {},
    },
  );
}

/** Other code looks for these on any value, to learn what it is. */
const PROBED = new Set(["constructor", "toString", "toJSON", "toArray", "dispose", "data", "item", "slice"]);

/** For NumPy's functions that are methods here, or are in one of `namespaces`, or are not here at all. */
export function functionAdvice(methods: object, namespaces: Readonly<Record<string, object>>): Record<string, string> {
  const ofMethods = Object.entries(Object.getOwnPropertyDescriptors(methods))
    .filter(([key, { value }]) => typeof value === "function" && !PROBED.has(key))
    .map(([key]) => [key, `t.${key}(…), which is a tensor's method`]);
  const ofNamespaces = Object.entries(namespaces).flatMap(([name, namespace]) =>
    Object.keys(namespace).map((key) => [key, `tensor.${name}.${key}(…)`]),
  );
  const shared = Object.entries(INSTEAD).filter(([key]) => /^(nan|(percentile|dot|clamp|argwhere|take)$)/.test(key));
  const correlate = (kernel: string, options: string): string =>
    `nn.conv1d(a.reshape(1, 1, -1), ${kernel}.reshape(1, 1, -1), ${options}).flatten()`;
  const hann = "tensor.arange(n).mul(Math.PI / n).sin().square(), with n − 1 as the divisor for a symmetric window";
  return {
    ...Object.fromEntries([...ofNamespaces, ...ofMethods, ...shared]),
    ...Object.fromEntries(["array", "asarray"].map((key) => [key, "tensor(data)"])),
    ...Object.fromEntries(["cat", "concatenate", "hstack"].map((key) => [key, "tensor.concat(parts, axis)"])),
    ...Object.fromEntries(["hanning", "hann_window"].map((key) => [key, hann])),
    ...Object.fromEntries(["loadtxt", "genfromtxt", "read_csv"].map((key) => [key, READ_CSV])),
    random: "tensor.rand(shape), tensor.randn(shape), tensor.randint(low, high, shape) or tensor.seed(n)",
    gradient: "t.diff(axis) for the differences of neighbours, or tensor.grad(f) for a function's gradient",
    manual_seed: "tensor.seed(n)",
    randperm: "tensor.permutation(count)",
    no_grad: "the code as it is: gradients are taken only inside tensor.grad, where t.detach() stops one",
    vstack: "tensor.stack(vectors), or tensor.concat(matrices)",
    column_stack: "tensor.stack(columns, 1)",
    polyfit: "tensor.linalg.lstsq(x.expandDims(1).pow([2, 1, 0]), y), for a degree of 2",
    convolve: `${correlate("v.flip(0)", "{ padding: v.size - 1 }")}, for the mode "full". Without padding it is "valid"`,
    correlate: `${correlate("v", "{ padding: 0 }")}, for the mode "valid"`,
    stft: `tensor.fft.${STFT}`,
  };
}
