import { expect } from "chai";
import { sampling, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, generator, inBothStyles, noise, withEachDispatchTwice } from "../support/tensors.js";

const LARGEST_DRAW = 1 - 2 ** -53;

/** The documented steps, done the obvious way in float64. */
function reference(logits, { topK, topP = 1, minP = 0, temperature = 1, vocabSize = logits.length, order }) {
  const ranked = [...logits.keys()].slice(0, vocabSize).sort((i, j) => logits[j] - logits[i] || i - j);
  const weight = (id, heat) => Math.exp((logits[id] - logits[ranked[0]]) / heat);
  const mass = (ids, heat) => ids.reduce((sum, id) => sum + weight(id, heat), 0);
  const best = ranked.slice(0, topK);
  const [pool, heat] = order === "temperature-first" ? [best, temperature] : [ranked, 1];
  const whole = mass(pool, heat);
  let before = 0;
  const tokenIds = best.filter((id) => {
    const kept = topP === 1 || before / whole < topP;
    before += weight(id, heat);
    return kept && weight(id, heat) >= minP;
  });
  const total = mass(tokenIds, temperature);
  return { tokenIds, probabilities: tokenIds.map((id) => weight(id, temperature) / total) };
}

/** A draw in the middle of the span of the token at `draw`, so that rounding cannot decide. */
function pick({ tokenIds, probabilities }, draw) {
  let [rank, running] = [0, probabilities[0]];
  while (running < draw) running += probabilities[++rank];
  return { token: tokenIds[rank], draw: running - probabilities[rank] / 2 };
}

onEveryDevice((device) => {
  const make = (data, options) => tensor(data, { device: device(), ...options });
  const sample = (logits, options) => sampling.sample(make(logits), options).toArray();
  const survivors = (logits, options) => sampling.distribution(make(logits), options).tokenIds;

  describe("sampling", () => {
    inBothStyles(() => {
      it("keeps the likeliest token under a tiny topP", () => {
        expect(sample([0, 3, 1], { topP: 1e-9, draw: LARGEST_DRAW })).to.equal(1);
        expect(sample([0, 3, 1], { topP: Number.MIN_VALUE, draw: LARGEST_DRAW })).to.equal(1);
      });

      it("keeps every token under a topP of 1, however unlikely", () => {
        expect(survivors([0.5, 0.25, 0.25].map(Math.log), { topP: 1 })).to.deep.equal([0, 1, 2]);
        expect(survivors([-200, 0], { topP: 1 })).to.deep.equal([1, 0]);
      });

      it("stops where the sum reaches topP or the draw exactly", () => {
        expect(survivors([0, 0, 0, 0], { topP: 0.5 })).to.deep.equal([0, 1]);
        expect(survivors(new Float32Array(10), { topP: 0.1 })).to.deep.equal([0]);
        expect([0.5, 0.500001].map((draw) => sample([0, 0, 0, 0], { draw }))).to.deep.equal([1, 2]);
      });

      it("keeps a token that is exactly minP times as likely as the likeliest, and says what cut the others", () => {
        const logits = [0.4, 0.2, 0.16, 0.12, 0.07, 0.05].map(Math.log);
        expect(survivors(logits, { minP: 0.5 })).to.deep.equal([0, 1]);
        expect(String(sampling.distribution(make(logits), { topK: 5, topP: 0.8, minP: 0.5 }))).to.match(
          /top-p 0.8 → min-p 0.5[^]*min-p: less than 50% .*\n#2.*\n#3.*\n── cut by top-p.*\n#4.*\n── cut by top-k.*\n#5/,
        );
      });

      it("names a row that has NaN or no possible token, when it is read, and goes on working", () => {
        const withNaN = sampling.sample(
          make([
            [0, 1],
            [1, NaN],
          ]),
        );
        const hopeless = sampling.sample(
          make([
            [-Infinity, -Infinity],
            [0, 1],
          ]),
        );
        expect(() => withNaN.toArray()).to.throw("row 1 of the logits contains NaN");
        expect(() => withNaN.reshape([2, 1]).toArray()).to.throw("row 1");
        expect(() => hopeless.toArray()).to.throw("row 0 of the logits is all −∞");
        expect(() => survivors([NaN, 1])).to.throw("row 0 of the logits contains NaN");
        expect(sample([0, 9, NaN], { topK: 1, vocabSize: 2 })).to.equal(1);
      });

      it("gives ties to the lower id", () => {
        for (const draw of [0, 0.5, LARGEST_DRAW]) expect(sample([2, 5, 5], { topK: 1, draw })).to.equal(1);
        expect(survivors([-0, 0, -0], { topK: 2 })).to.deep.equal([0, 1]);
      });

      it("repeats with a seed", () => {
        const [first, second, third] = [1, 1, 2].map((seed) => sample(Array(16).fill(noise(50)), { seed }));
        expect(first).to.deep.equal(second).and.not.deep.equal(third);
      });

      it("never picks an impossible token", () => {
        for (const draw of [0, LARGEST_DRAW]) {
          expect(sample([-Infinity, 0, -Infinity], { draw })).to.equal(1);
          expect(sample([3, Infinity, 1e38], { draw, temperature: 1e300 })).to.equal(1);
          expect(sample([0, 1e-3, -Infinity], { draw, temperature: 1e-300 })).to.equal(1);
        }
        expect(survivors([-Infinity, 0, -Infinity], { topK: 3 })).to.deep.equal([1]);
      });

      it("matches a float64 reference, in both orders", () => {
        const next = generator(99);
        const choose = (...options) => options[Math.floor(next() * options.length)];
        for (let trial = 0; trial < 40; trial++) {
          const [length, spread, grain] = [choose(1, 7, 1000, 4099), choose(1, 4, 12), choose(0, 0, 4)];
          const logits = noise(length, 1000 + trial).map((x) =>
            grain ? Math.round(x * spread * grain) / grain : x * spread,
          );
          const vocabSize = choose(length, Math.ceil(length * 0.9));
          const options = {
            vocabSize,
            topK: choose(undefined, Math.min(50, vocabSize), Math.ceil(vocabSize / 2)),
            topP: choose(1, 0.9, next()),
            minP: choose(0, 0, 0.001, 0.2, 1),
            temperature: choose(1, 0.3, 1.7),
            order: choose("temperature-last", "temperature-first"),
          };
          const expected = reference(logits, options);
          const { token, draw } = pick(expected, next());
          const actual = sampling.distribution(make(logits), { ...options, draw });
          expect(actual.tokenIds, JSON.stringify(options)).to.deep.equal(expected.tokenIds);
          expectClose(actual.probabilities, expected.probabilities, 1e-9);
          expect([actual.token, sample(logits, { ...options, draw })]).to.deep.equal([token, token]);
        }
      });

      it("handles large vocabularies that are all ties, mostly masked, or hold a bad row", () => {
        const flat = new Float32Array(40000);
        expect(sample(flat, { topK: 50, draw: 0.99 })).to.equal(49);
        expect(sample(flat, { topP: 0.5, draw: 0.5 })).to.equal(9999);
        const masked = flat
          .map(() => -Infinity)
          .with(39999, 0)
          .with(7, -1);
        const certain = noise(40000).with(30000, Infinity).with(5, Infinity);
        for (const options of [{ topK: 50 }, { topK: 5000 }, { topP: 0.99 }, { minP: 0.01 }]) {
          expect(survivors(masked, options)).to.deep.equal([39999, 7]);
          expect(sample([masked, certain], { ...options, draw: LARGEST_DRAW })).to.deep.equal([7, 30000]);
          expect(() => sample([flat, flat.with(20000, NaN)], options)).to.throw("row 1 of the logits contains NaN");
        }
      });

      it("samples each row of a batch of large half-precision vocabularies", () => {
        const rows = [1, 2, 3].map((seed) => noise(128256, seed).map((x) => x ** 3 * 14));
        const logits = make(rows, { dtype: "bfloat16" });
        for (const options of [
          { topK: 50, topP: 0.9 },
          { topP: 0.9, temperature: 0.8 },
        ]) {
          const expected = logits.toArray().map((row) => pick(reference(row, options), 0.7071).token);
          expect(sampling.sample(logits, { ...options, draw: 0.7071 }).toArray()).to.deep.equal(expected);
        }
      });
    });

    it("draws each token as often as its probability says", () => {
      const [logits, options, rows] = [[1, 0, 2, -1, 0.5, -3], { topK: 5, temperature: 1.5 }, 20000];
      const tokens = sample(Array(rows).fill(logits), { ...options, seed: 5 });
      const { tokenIds, probabilities } = reference(logits, options);
      const counts = tokenIds.map((id) => tokens.filter((token) => token === id).length);
      const chiSquared = counts.reduce(
        (sum, count, i) => sum + (count - rows * probabilities[i]) ** 2 / (rows * probabilities[i]),
        0,
      );
      expect(counts.reduce((sum, count) => sum + count)).to.equal(rows);
      // The 99.9th percentile with 4 degrees of freedom.
      expect(chiSquared).to.be.below(18.47);
    });

    it("gives no wrong token if an interrupt makes a shader run again", () => {
      const token = withEachDispatchTwice(device(), () => sampling.sample(make(noise(5000)), { topP: 0.9 }));
      expect(() => token.item()).to.throw("was interrupted");
    });

    it("remembers a bad row through a long loop that reads nothing", () => {
      const table = make([
        [0, 1],
        [1, 0],
      ]);
      let token = sampling.sample(make([NaN, 0]));
      for (let step = 0; step < 200; step++) token = sampling.sample(table.gather(token));
      expect(() => token.item()).to.throw("contains NaN");
    });

    it("names the option that is out of range", () => {
      const bad = {
        topK: [0, 4, 1.5],
        topP: [0, 1.01, NaN, "0.5"],
        minP: [-0.1, 1.01, NaN],
        temperature: [0, -1, Infinity],
        vocabSize: [0, 4],
        draw: [1, -0.1],
        seed: [0.5],
        order: ["first"],
        top_k: [1],
      };
      for (const [name, values] of Object.entries(bad)) {
        for (const value of values) expect(() => sample([1, 2, 3], { [name]: value })).to.throw(name);
      }
      expect(() => survivors([[1], [2]])).to.throw("one row");
    });
  });
});
