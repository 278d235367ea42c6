import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, generator, noise } from "../support/tensors.js";

const { fft, linalg } = tensor;
const double = (data, shape) => tensor(data, { dtype: "float64", shape });
const sumOf = (numbers) => numbers.reduce((sum, x) => sum + x, 0);

/** Real and imaginary parts in turn, by the definition. */
function transformOf(signal) {
  const wave = (shape, k) => sumOf(signal.map((x, j) => x * shape((-2 * Math.PI * j * k) / signal.length)));
  return signal.flatMap((_, k) => [wave(Math.cos, k), wave(Math.sin, k)]);
}

describe("float64", () => {
  onEveryDevice(() => {
    const xs = Array.from({ length: 1200 }, generator(7));

    it("keeps every digit through functions, sums and a compiled gradient", () => {
      const step = tensor.compile(tensor.valueAndGrad((x) => x.sin().mul(0.1).add(x.log1p()).sum()));
      for (const given of [xs, xs.map((x) => x * 3)]) {
        const [value, slopes] = step(double(given));
        expectClose([value.item()], [sumOf(given.map((x) => 0.1 * Math.sin(x) + Math.log1p(x)))], 1e-14);
        expectClose(
          slopes.data(),
          given.map((x) => 0.1 * Math.cos(x) + 1 / (1 + x)),
          1e-15,
        );
      }
    });

    it("multiplies matrices, and tells close numbers apart", () => {
      const dot = (r, c) => sumOf(Array.from({ length: 40 }, (_, k) => xs[40 * r + k] * xs[30 * k + c]));
      const expected = Array.from({ length: 900 }, (_, at) => dot(Math.floor(at / 30), at % 30));
      expectClose(
        double(xs, [30, 40])
          .matmul(double(xs, [40, 30]))
          .data(),
        expected,
        1e-14,
      );
      expect(
        double([1 + 2e-16, NaN, -1e300, 1, -0])
          .argsort()
          .toArray(),
      ).to.deep.equal([2, 4, 3, 0, 1]);
      expect(String(double([1 / 3, 1700000000.25]))).to.include("[0.33333333, 1700000000.25]");
    });

    it("is refused by what computes in float32, and by users' shaders", () => {
      expect(() => nn.layerNorm(double([[1, 2]]))).to.throw("layerNorm does not take float64");
      expect(() => fft.fft(double([1, 2]))).to.throw("fft does not take float64");
      expect(() => metal.compile("kernel void k(device double* a) { a[0] = 1; }")).to.throw("Metal has no 'double'");
    });
  }, ["cpu", "cuda"]);

  onEveryDevice(() => {
    it("is an error that says to use the cpu", () => {
      const onCpu = tensor([0.5], { dtype: "float64", device: "cpu" });
      for (const make of [() => double([1]), () => tensor([1]).astype("float64"), () => onCpu.to("metal")])
        expect(make).to.throw("Metal has no float64. Use the cpu");
      expect(tensor(onCpu, { dtype: "float32", device: "metal" }).item()).to.equal(0.5);
    });
  }, ["metal"]);
});

describe("complex numbers, FFTs and linear algebra", () => {
  onEveryDevice((device) => {
    it("computes with complex numbers, or says that it does not", () => {
      const z = tensor.complex([3, 0], [4, -2]);
      expect(z.mul(z).div(z.conj().abs()).add(1).sum().item()).to.satisfy(
        ({ re, im }) => Math.hypot(re + 1.4, im - 4.8) < 1e-6,
      );
      expect(String(z)).to.include("[3+4i, 0-2i]");
      for (const name of ["max", "sort", "sqrt", "cumsum"])
        expect(() => z[name]()).to.throw(`${name} does not take complex numbers`);
    });

    it("transforms any length", () => {
      for (const length of [24, 19]) {
        const signal = [...noise(length)];
        const spectrum = fft.fft(signal);
        expectClose(spectrum.data(), transformOf(signal), 3e-6);
        expectClose(fft.ifft(spectrum).real().data(), signal, 1e-6);
      }
      expectClose(fft.fftfreq(5, 0.1).data(), [0, 2, 4, -4, -2]);
    });

    it("transforms real signals as pairs, there and back", () => {
      const signals = tensor(noise(3 * 48), { shape: [3, 48] });
      const spectra = fft.rfft(signals);
      const expected = signals.toArray().flatMap((signal) => transformOf(signal).slice(0, 2 * 25));
      expectClose(spectra.data(), expected, 3e-6);
      expectClose(fft.irfft(spectra).data(), signals.data(), 1e-6);
    });

    it("solves on any device, also in a gradient, and names a singular matrix", () => {
      const [a, singular] = [
        [2, 1, 1, 3],
        [1, 2, 2, 4],
      ].map((data) => tensor(data, { shape: [2, 2] }));
      const [value, gradient] = tensor.valueAndGrad((b) => linalg.solve(a, b).sum())(tensor([3, 4]));
      expect([gradient.device, gradient.dtype]).to.deep.equal([device(), "float32"]);
      expectClose([value.item(), ...gradient.data()], [2, 0.4, 0.2]);
      expect(() => linalg.inv(singular)).to.throw("inv: the matrix is singular");
      const compiled = tensor.compile(linalg.inv);
      if (device().backend !== "cpu") return expect(() => compiled(a)).to.throw("outside tensor.compile");
      for (let call = 0; call < 2; call++) expectClose(compiled(a).data(), [0.6, -0.2, -0.2, 0.4]);
      expect(() => compiled(singular).data()).to.throw("inv: the matrix is singular");
    });
  });
});
