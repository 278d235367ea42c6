// Prints a digest of each of many operations' results. Their sizes are odd, and large enough to be cut up in many ways.
import { createHash } from "node:crypto";
import { nn, tensor } from "metalbook";

tensor.seed(1);
const [x, y] = [tensor.randn([1031, 203]), tensor.randn([1031, 203])];
const image = tensor.randn([1, 21, 67, 53]);
const heads = tensor.randn([3, 131, 40]);

/** The gradients of layers that each take another of the CPU's passes. */
function convolutionGradients() {
  const shapes = [
    [32, 21, 3, 3],
    [128, 32, 3, 3],
    [128, 128, 3, 3],
    [128, 1, 3, 3],
  ];
  const gradients = tensor.grad(([first, packed, unpacked, depthwise]) => {
    const wide = nn.conv2d(nn.batchNorm(nn.conv2d(image, first, { stride: 2 })), packed);
    return nn.conv2d(nn.conv2d(wide, unpacked), depthwise, { groups: 128 }).square().sum();
  })(shapes.map((shape) => tensor.randn(shape)));
  return tensor.concat(gradients.map((gradient) => gradient.flatten()));
}

const operations = {
  products: () => x.mul(y).add(x.mul(x)).sub(y.mul(0.3).mul(y)),
  functions: () => nn.gelu(x).add(x.sin().mul(y.tanh())).add(x.abs().pow(y).log1p()),
  broadcast: () =>
    x
      .flatten()
      .slice([0, 7 * 29_000])
      .reshape([-1, 7])
      .mul(y.slice(0, [0, 7]))
      .add(x.slice(1, [0, 7]))
      .exp(),
  transposed: () => x.transpose().mul(y.transpose()).add(x.transpose().square()),
  rows: () => x.mul(y).sum(1),
  columns: () => x.var(0),
  running: () => x.flatten().cumsum(),
  softmax: () => x.softmax(),
  norm: () => nn.layerNorm(x, { weight: y.slice(0), bias: y.slice(1) }),
  scatter: () => y.scatter(tensor.randint(0, 9, [1031]), x, 0, { add: true }),
  random: () => tensor.randn([200_003], { seed: 2 }),
  matmul: () => x.transpose().matmul(y),
  halves: () => x.astype("float16").matmul(y.astype("float16").slice([0, 333]).transpose()),
  vector: () => x.matmul(y.slice(0)),
  row: () => y.slice(0).matmul(x.reshape([203, -1])),
  strided: () => nn.conv2d(image, tensor.randn([100, 21, 3, 5]), { stride: [1, 2], padding: 1 }),
  depthwise: () => nn.conv2d(image, tensor.randn([21, 1, 3, 3]), { groups: 21, padding: 1 }),
  convolutionGradients,
  pooled: () => nn.avgPool2d(image, 3, { stride: 2 }),
  fft: () => tensor.fft.fft(x, { n: 192 }),
  realFft: () => tensor.fft.irfft(tensor.fft.rfft(x, { n: 192 })),
  recurrent: () => new nn.LSTM(x.shape[1], 70).forward(x.slice([0, 52]).reshape([4, 13, -1]))[0],
  svd: () => tensor.linalg.svd(x.reshape([-1, 29]).astype("float64")).u,
  attention: () => nn.attention(heads, heads, heads, { causal: true }),
};

const digest = (result) => createHash("sha1").update(result.data()).digest("hex");
console.log(JSON.stringify(Object.entries(operations).map(([name, compute]) => `${name} ${digest(compute())}`)));
