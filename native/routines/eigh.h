// The eigenvalues of a symmetric matrix, from its lower triangle, and its eigenvectors as rows. Reflections make it
// tridiagonal, and implicit QR steps then make it diagonal.
#include "rotations.h"

namespace {

// It keeps only the upper triangle, and leaves each reflection in its row.
void tridiagonalise(Rows a, long size, double* diagonal, double* beside, double* taus, double* w) {
  for (long k = 0; k < size; k++) {
    diagonal[k] = a[k][k];
    const long rest = size - k - 1;
    if (rest == 0) break;
    double* const v = a[k] + k + 1;
    const Rows block = a.from(k + 1, k + 1);
    const double tau = taus[k] = findReflection(v, rest);
    beside[k] = v[0];
    v[0] = 1;
    for (long r = 0; r < rest; r++) w[r] = 0;
    for (long r = 0; r < rest; r++) {
      w[r] += tau * dot(block[r] + r, v + r, rest - r);
      addScaled(w + r + 1, tau * v[r], block[r] + r + 1, rest - r - 1);
    }
    addScaled(w, -tau / 2 * dot(w, v, rest), v, rest);
    for (long r = 0; r < rest; r++) {
      double* __restrict const row = block[r];
      const double ofW = v[r], ofV = w[r];
      _MB_INDEPENDENT for (long c = r; c < rest; c++) row[c] -= ofW * w[c] + ofV * v[c];
    }
  }
}

void chaseBulge(double* d, double* e, long first, long last, Basis& basis) {
  double x = d[first] - shiftFor(d[last - 1], e[last - 1], d[last]), bulge = e[first];
  for (long k = first; k < last; k++) {
    const Rotation by = Rotation::of(x, bulge);
    const auto [c, s, length] = by;
    if (k > first) e[k - 1] = length;
    const double change = (d[k + 1] - d[k]) * s + 2 * c * e[k];
    d[k] += s * change;
    d[k + 1] -= s * change;
    x = e[k] = c * change - e[k];
    if (k + 1 < last) {
      bulge = s * e[k + 1];
      e[k + 1] *= c;
    }
    basis.rotate(k, k + 1, by);
  }
}

Fault eigh(const Problem& p, Matrix<double> given, Matrix<double>, double* const* outputs) {
  SCRATCH(Turn, turns, mostTurns);
  const long size = p.rows;
  const Rows vectors{outputs[1], size}, a{outputs[2], size};
  double *const values = outputs[0], *const beside = a[size], *const taus = a[size + 1], *const work = a[size + 2];
  copy(given.transposed(), size, size, a);
  if (!isFinite(a.start, size * size)) return Fault::notFinite;
  for (long r = 0; r < size; r++) {
    for (long c = 0; c < r; c++) a[r][c] = 0;
  }
  const double unit = normalise(a.start, size * size);
  tridiagonalise(a, size, values, beside, taus, work);
  expandBordered(a, taus, size, vectors, work);
  Basis basis{vectors, size, turns, work};
  const auto step = [&](long first, long last) { chaseBulge(values, beside, first, last, basis); };
  if (!iterate(values, beside, size, step)) return Fault::noConvergence;
  basis.finish();
  for (long k = 0; k < size; k++) values[k] *= unit;
  arrange(values, size, false, vectors);
  return Fault::none;
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  forEachMatrix<1, 3>(arguments, first, end, eigh);
}
