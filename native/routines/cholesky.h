// Cholesky's factorisation, from a matrix's lower triangle. It gives the factor's transpose.
#include "factorise.h"

namespace {

// By halves, so that nearly all the work is in products. False unless the matrix is positive definite.
bool factor(Rows a, long size) {
  if (size <= 8) {
    for (long k = 0; k < size; k++) {
      if (!(a[k][k] > 0)) return false;
      divide(a[k] + k + 1, a[k][k] = __builtin_sqrt(a[k][k]), size - k - 1);
      for (long r = k + 1; r < size; r++) addScaled(a[r] + r, -a[k][r], a[k] + r, size - r);
    }
    return true;
  }
  const long done = size / 2, rest = size - done;
  const Rows corner = a.from(0, done);
  if (!factor(a, done)) return false;
  substitute(a.transposed(), Triangle::lower, done, corner, rest);
  multiply(corner.transposed(), corner, rest, done, rest, a.from(done, done), Combine::subtract);
  return factor(a.from(done, done), rest);
}

Fault cholesky(const Problem& p, Matrix<double> a, Matrix<double>, double* const* outputs) {
  const Rows upper{outputs[0], p.rows};
  copy(a.transposed(), p.rows, p.rows, upper);
  if (!isFinite(upper.start, p.rows * p.rows)) return Fault::notFinite;
  if (!factor(upper, p.rows)) return Fault::notPositive;
  for (long r = 0; r < p.rows; r++) {
    for (long c = 0; c < r; c++) upper[r][c] = 0;
  }
  return Fault::none;
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  forEachMatrix<1, 1>(arguments, first, end, cholesky);
}
