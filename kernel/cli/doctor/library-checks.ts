// A short form of test/conformance, for tensors and models. The sizes are those at which a vendor's library takes over.
import { join } from "node:path";
import { coreml, nn, sampling, tensor } from "../../index.js";
import { type Checks, expectEach, expectList, pattern, patterned, sum, withFiles } from "./check.js";
import { linearModel } from "./linear-model.js";

export const LIBRARY_CHECKS: Checks = {
  "elementwise operations and sums"() {
    const sums = patterned(100, 300).astype("bfloat16").astype("float16").astype("float32").tanh().sum(1);
    expectEach(sums.data(), 100, (row) => sum(300, (at) => Math.tanh(pattern(300 * row + at))));
  },

  matmul() {
    const product = patterned(128, 96).matmul(patterned(112, 96).transpose());
    const expected = (at: number): number =>
      sum(96, (k) => pattern(96 * Math.floor(at / 112) + k) * pattern(96 * (at % 112) + k));
    expectEach(product.data(), 128 * 112, expected);
  },

  convolution() {
    const result = nn.conv2d(patterned(1, 16, 65, 66), patterned(16, 16, 2, 3));
    const expected = (at: number): number => {
      const [filter, y, x] = [at >> 12, (at >> 6) & 63, at & 63];
      const pixel = (k: number): number => (Math.floor(k / 6) * 65 + y + (Math.floor(k / 3) % 2)) * 66 + x + (k % 3);
      return sum(96, (k) => pattern(pixel(k)) * pattern(96 * filter + k));
    };
    expectEach(result.data(), 16 << 12, expected);
  },

  "pooling and normalisation"() {
    const image = patterned(1, 1, 1024, 1024);
    const corner = (at: number): number => (at >> 9) * 2048 + (at & 511) * 2;
    const greatest = (at: number): number => Math.max(...[0, 1, 1024, 1025].map((step) => pattern(corner(at) + step)));
    expectEach(nn.maxPool2d(image, 2).data(), 1 << 18, greatest);
    const scales = Array.from({ length: 1024 }, (_, row) => sum(1024, (k) => pattern(1024 * row + k) ** 2) / 1024);
    expectEach(nn.rmsNorm(image).data(), 1 << 20, (at) => pattern(at) / Math.sqrt(scales[at >> 10] + 1e-6));
  },

  attention() {
    const x = patterned(1, 1, 256, 16);
    const expected = (at: number): number => {
      const query = at >> 4;
      const weight = (key: number): number =>
        Math.exp(sum(16, (k) => pattern(16 * query + k) * pattern(16 * key + k)) / 4);
      return sum(query + 1, (key) => weight(key) * pattern(16 * key + (at & 15))) / sum(query + 1, weight);
    };
    expectEach(nn.attention(x, x, x, { causal: true }).data().slice(0, 512), 512, expected);
  },

  sampling() {
    const logits = tensor([0.1, 0.5, 0.15, 0.25].map(Math.log));
    const { tokenIds, probabilities, token } = sampling.distribution(logits, { topK: 2, draw: 0.7 });
    expectList([...tokenIds, ...probabilities, token], [1, 3, 2 / 3, 1 / 3, 3]);
  },

  "Core ML"() {
    const rows = [
      [1, 2, 3],
      [0, -1, 4],
    ];
    return withFiles({ "linear.mlmodel": linearModel(rows) }, "models", async (folder) => {
      using model = await coreml.load(join(folder, "linear.mlmodel"));
      expectList(model.predict({ x: [1, 2, 3] }).y.data(), [14, 10]);
    });
  },
};
