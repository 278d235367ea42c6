// The singular values of a square matrix, and its left and right singular vectors as rows, by Golub and Kahan's method:
// reflections make it bidiagonal, and implicit QR steps then make it diagonal.
#include "rotations.h"

namespace {

struct Bidiagonal {
  double *d, *e;
  Basis left, right;

  // With a zero on the diagonal at `k`, rotations of rows clear the element beside it.
  void clearRow(long k, long last) {
    double bulge = e[k];
    e[k] = 0;
    for (long j = k + 1; j <= last; j++) {
      const Rotation by = Rotation::of(d[j], bulge);
      d[j] = by.length;
      left.rotate(j, k, by);
      if (j == last) break;
      bulge = -by.sine * e[j];
      e[j] *= by.cosine;
    }
  }

  // With a zero at the end of the diagonal, rotations of columns clear the element above it.
  void clearColumn(long first, long last) {
    double bulge = e[last - 1];
    e[last - 1] = 0;
    for (long j = last - 1; j >= first; j--) {
      const Rotation by = Rotation::of(d[j], bulge);
      d[j] = by.length;
      right.rotate(j, last, by);
      if (j == first) break;
      bulge = -by.sine * e[j - 1];
      e[j - 1] *= by.cosine;
    }
  }

  void chaseBulge(long first, long last) {
    const double above = last - 1 > first ? e[last - 2] : 0, a = d[last - 1], b = e[last - 1];
    double x = d[first] * d[first] - shiftFor(a * a + above * above, a * b, d[last] * d[last] + b * b);
    double bulge = d[first] * e[first];
    for (long k = first; k < last; k++) {
      Rotation by = Rotation::of(x, bulge);
      right.rotate(k, k + 1, by);
      if (k > first) e[k - 1] = by.length;
      const double upper = by.cosine * e[k] - by.sine * d[k], lower = by.cosine * d[k + 1];
      by = Rotation::of(by.cosine * d[k] + by.sine * e[k], by.sine * d[k + 1]);
      left.rotate(k, k + 1, by);
      d[k] = by.length;
      x = e[k] = by.cosine * upper + by.sine * lower;
      d[k + 1] = by.cosine * lower - by.sine * upper;
      if (k + 1 == last) break;
      bulge = by.sine * e[k + 1];
      e[k + 1] *= by.cosine;
    }
  }

  void step(long first, long last) {
    const double tiny = epsilon * (largestOf(d + first, last - first + 1) + largestOf(e + first, last - first)) / 2;
    for (long k = first; k <= last; k++) {
      if (magnitude(d[k]) > tiny) continue;
      d[k] = 0;
      return k < last ? clearRow(k, last) : clearColumn(first, last);
    }
    chaseBulge(first, last);
  }
};

// Reflections of columns are left in the rows of `columns`, and those of rows in `a`.
void bidiagonalise(Rows a, Rows columns, long size, double* d, double* e, double* columnTaus, double* rowTaus,
                   double* sums) {
  for (long k = 0; k < size; k++) {
    const long rest = size - k - 1;
    const Rows block = a.from(k, k + 1);
    double* const v = columns[k] + k;
    for (long r = 0; r <= rest; r++) v[r] = a[k + r][k];
    const double tau = columnTaus[k] = findReflection(v, rest + 1);
    d[k] = v[0];
    if (rest == 0) break;
    for (long c = 0; c < rest; c++) sums[c] = block[0][c];
    for (long r = 1; r <= rest; r++) addScaled(sums, v[r], block[r], rest);
    addScaled(block[0], -tau, sums, rest);
    rowTaus[k] = findReflection(block[0], rest);
    e[k] = block[0][0];
    for (long r = 1; r <= rest; r++) {
      addScaled(block[r], -tau * v[r], sums, rest);
      reflect(block[0], rowTaus[k], block[r], rest);
    }
  }
}

Fault svd(const Problem& p, Matrix<double> given, Matrix<double>, double* const* outputs) {
  SCRATCH(Turn, turns, 2 * mostTurns);
  const long size = p.rows;
  const Rows left{outputs[0], size}, right{outputs[2], size}, a{outputs[3], size}, columns = a.from(size, 0);
  double *const values = outputs[1], *const beside = columns[size], *const work = columns[size + 3];
  double *const columnTaus = columns[size + 1], *const rowTaus = columns[size + 2];
  copy(given, size, size, a);
  if (!isFinite(a.start, size * size)) return Fault::notFinite;
  const double unit = normalise(a.start, size * size);
  bidiagonalise(a, columns, size, values, beside, columnTaus, rowTaus, work);
  Reflections{columns, columnTaus, size, size}.expand(left, work);
  expandBordered(a, rowTaus, size, right, work);
  Bidiagonal matrix{values, beside, {left, size, turns, work}, {right, size, turns + mostTurns, work}};
  const auto step = [&](long first, long last) { matrix.step(first, last); };
  if (!iterate(values, beside, size, step)) return Fault::noConvergence;
  matrix.left.finish();
  matrix.right.finish();
  for (long k = 0; k < size; k++) {
    if (values[k] < 0) divide(left[k], -1, size);
    values[k] = magnitude(values[k]) * unit;
  }
  arrange(values, size, true, right, &left);
  return Fault::none;
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  forEachMatrix<1, 4>(arguments, first, end, svd);
}
