// Factorisations of awkward matrices, checked in plain JavaScript by what defines them. They run on the cpu for any device.
import { expect } from "chai";
import { tensor } from "metalbook";
import { generator } from "../support/tensors.js";

const { linalg } = tensor;
const next = generator(Number(process.env.METALBOOK_SEED ?? 18));
const table = (rows, columns, at) =>
  Array.from({ length: rows }, (_, r) => Array.from({ length: columns }, (_, c) => at(r, c)));
const random = (rows, columns) => table(rows, columns, () => 2 * next() - 1);
const eye = (size) => table(size, size, (r, c) => Number(r === c));
const transposed = (a) => table(a[0].length, a.length, (r, c) => a[c][r]);
const times = (a, b) => table(a.length, b[0].length, (r, c) => a[r].reduce((sum, x, k) => sum + x * b[k][c], 0));
const scaled = (a, factors) => a.map((row) => row.map((x, c) => x * factors[c]));
const largest = (a) => a.flat().reduce((most, x) => Math.max(most, Math.abs(x)), 0);
const double = (a) => tensor(a, { dtype: "float64", device: "cpu" });
const arrays = (record) => Object.values(record).map((each) => each.toArray());

function expectNear(what, a, b, size = largest(b)) {
  expect(largest(table(b.length, b[0].length, (r, c) => a[r][c] - b[r][c])), what).to.be.at.most(1e-12 * size);
}

const expectOrthonormal = (what, q) => expectNear(what, times(transposed(q), q), eye(q[0].length));

const AWKWARD = {
  random,
  zeros: (m, n) => table(m, n, () => 0),
  ones: (m, n) => table(m, n, () => 1),
  "of rank 2": (m, n) => times(random(m, 2), random(2, n)),
  sparse: (m, n) => table(m, n, () => Number(next() < 0.1)),
  shifting: (m, n) => table(m, n, (r, c) => Number(c === r + 1)),
  Hilbert: (m, n) => table(m, n, (r, c) => 1 / (r + c + 1)),
  graded: (m, n) => table(m, n, (r, c) => next() * 1e-6 ** (m - r + c)),
  huge: (m, n) => table(m, n, () => next() * 1e300),
  tiny: (m, n) => table(m, n, () => next() * 1e-290),
};
const SHAPES = [1, 2, 3, 9, 34].flatMap((m) => [1, 3, 9, 35].map((n) => [m, n]));

describe("tensor.linalg", () => {
  for (const [kind, make] of Object.entries(AWKWARD)) {
    it(`factorises matrices that are ${kind}`, () => {
      for (const [m, n] of SHAPES) {
        const a = make(m, n);
        const [u, s, vh] = arrays(linalg.svd(double(a)));
        expectNear(`svd ${m} × ${n}`, times(scaled(u, s), vh), a);
        expect(s).to.deep.equal(s.map(Math.abs).sort((x, y) => y - x));
        const [q, r] = arrays(linalg.qr(double(a)));
        expectNear(`qr ${m} × ${n}`, times(q, r), a);
        const size = Math.min(m, n);
        const lower = table(size, size, (i, j) => a[i][j]);
        const [values, vectors] = arrays(linalg.eigh(double(lower)));
        const symmetric = table(size, size, (i, j) => a[Math.max(i, j)][Math.min(i, j)]);
        expectNear(`eigh ${size}`, times(scaled(vectors, values), transposed(vectors)), symmetric);
        for (const basis of [u, transposed(vh), q, vectors]) expectOrthonormal(`a basis of ${m} × ${n}`, basis);
      }
    });
  }

  it("leaves a least-squares residual that no column explains", () => {
    for (const rows of [2, 3, 4, 5, 6, 1100]) {
      for (const sides of [1, 2, 4]) {
        const [a, b] = [random(rows, 3), random(rows, sides)];
        const x = linalg.lstsq(double(a), b).toArray();
        expectNear(`${rows} rows`, times(transposed(a), times(a, x)), times(transposed(a), b));
      }
    }
    expectNear("the shortest", [linalg.lstsq(double(table(5, 2, () => 1)), [2, 2, 2, 2, 2]).toArray()], [[1, 1]]);
    expect(linalg.pinv(double(scaled(eye(2), [1, 1e-4])), { rcond: 1e-3 }).toArray()).to.deep.equal(
      scaled(eye(2), [1, 0]),
    );
  });

  it("names the matrix that is at fault, but takes one in any units", () => {
    const counting = table(3, 3, (r, c) => 3 * r + c + 1);
    expect(() => linalg.inv(counting)).to.throw("inv: the matrix is singular");
    expect(() => linalg.solve([[eye(3)], [counting]], [1, 2, 3])).to.throw("the matrix at [1, 0] is singular");
    expect(() => linalg.cholesky(counting)).to.throw("not positive definite");
    const gap = table(1100, 2, (r) => (r === 1099 ? NaN : r));
    expect(() => linalg.svd([random(1100, 2), gap])).to.throw("svd: the matrix at [1] is not finite");
    expect(() => linalg.qr([[1, Infinity]])).to.throw("not finite");
    for (const name of ["det", "eigh", "cholesky", "pinv"]) expect(() => linalg[name]([[NaN]])).to.throw("not finite");
    for (const [rows, odd] of [
      [1, NaN],
      [2, -Infinity],
      [3, NaN],
      [1100, Infinity],
    ]) {
      const sides = [random(rows, 1), table(rows, 1, (r) => (r === 0 ? odd : r))];
      expect(() => linalg.lstsq(random(rows, 2), sides)).to.throw(/right-hand side at \[1\] is not finite.*select/);
    }
    expect(() => linalg.solve(random(3, 2), [1, 2, 3])).to.throw("use lstsq");
    expect(() => linalg.eig).to.throw("eigh");
    expect(linalg.det(double(scaled(eye(3), [2 ** 1000, 2 ** 1000, 2 ** -1000]))).item()).to.equal(2 ** 1000);
    expect(linalg.solve(double(scaled(eye(2), [2 ** -200, 1])), [1, 1]).toArray()).to.deep.equal([2 ** 200, 1]);
    expect(linalg.matrixRank(counting).item()).to.equal(2);
  });

  it("tells a singular matrix from an ill-conditioned one, though rounding leaves no pivot at zero", () => {
    const whole = (m, n) => table(m, n, () => Math.floor(19 * next()) - 9);
    for (let size = 2; size < 60; size += 3) {
      expect(() => linalg.inv(double(times(whole(size, size - 1), whole(size - 1, size))))).to.throw("singular");
    }
    const nearlyFlat = table(200, 200, (r, c) => Math.exp(-(((r - c) / 50) ** 2)) + (r === c ? 1e-10 : 0));
    for (const a of [nearlyFlat, AWKWARD.Hilbert(10, 10)]) {
      const b = times(a, random(a.length, 1));
      expectNear("the residual", times(a, linalg.solve(double(a), b).toArray()), b);
    }
  });

  it("differentiates the determinant of a singular matrix", () => {
    const gradient = tensor.grad(linalg.det)(double(table(2, 2, (r, c) => (r + 1) * (c + 1))));
    expectNear("cofactors", [gradient.data()], [[4, -2, -2, 1]]);
  });
});
