// Gaussian elimination with partial pivoting, which gives a solution and the determinant.
#include "factorise.h"

namespace {

// What to do about a singular matrix, in the order of ON_SINGULAR in kernel/ops/linalg/solve.ts.
enum Mode { refuse, allow, nudge };

struct Elimination {
  Rows a, b;
  long size, sides;
  // What takes the place of a pivot of zero.
  double standIn;
  double sign = 1;

  void pivot(long k) {
    long best = k;
    for (long r = k + 1; r < size; r++) {
      if (magnitude(a[r][k]) > magnitude(a[best][k])) best = r;
    }
    if (best != k) {
      exchange(a[k], a[best], size);
      exchange(b[k], b[best], sides);
      sign = -sign;
    }
    if (a[k][k] == 0) a[k][k] = standIn;
  }

  // By halves, so that nearly all the work is in products.
  void eliminate(long first, long end) {
    if (end - first > 8) {
      const long done = partsOf(end - first, 16) * 8, middle = first + done;
      eliminate(first, middle);
      substitute(a.from(first, first), Triangle::lowerWithOnes, done, a.from(first, middle), end - middle);
      multiply(a.from(middle, first), a.from(first, middle), size - middle, done, end - middle, a.from(middle, middle),
               Combine::subtract);
      return eliminate(middle, end);
    }
    for (long k = first; k < end; k++) {
      pivot(k);
      if (a[k][k] == 0) continue;
      for (long r = k + 1; r < size; r++) addScaled(a[r] + k + 1, -(a[r][k] /= a[k][k]), a[k] + k + 1, end - k - 1);
    }
  }

  // How far rounding can have moved pivot `k`: epsilon |y|ᵀ |L| |U| |x|, where x and y would be the null vectors of the
  // matrix up to there if the pivot were zero.
  double errorOf(long k, double* x, double* y) const {
    double error = 0;
    x[k] = y[k] = 1;
    for (long j = k - 1; j >= 0; j--) {
      x[j] = -dot(a[j] + j + 1, x + j + 1, k - j) / a[j][j];
      y[j] = 0;
      double left = 0, right = 0;
      for (long i = j + 1; i <= k; i++) {
        y[j] -= y[i] * a[i][j];
        left += magnitude(y[i] * a[i][j]);
      }
      for (long i = j; i <= k; i++) right += magnitude(a[j][i] * x[i]);
      error += (left + magnitude(y[j])) * right;
    }
    return epsilon * error;
  }

  // Whether the pivot in which most has cancelled is within its rounding error. Unlike a comparison with the largest
  // pivot, this does not depend on the units of the rows and columns. `work` has room for two rows.
  bool isSingular(double* work) const {
    long suspect = -1;
    double leastLeft = 1e-6;
    for (long k = 0; k < size; k++) {
      if (a[k][k] == 0) return true;
      double terms = 0;
      for (long j = 0; j < k; j++) terms += magnitude(a[k][j] * a[j][k]);
      if (magnitude(a[k][k]) >= leastLeft * terms) continue;
      leastLeft = magnitude(a[k][k]) / terms;
      suspect = k;
    }
    return suspect >= 0 && magnitude(a[suspect][suspect]) <= errorOf(suspect, work, work + size) / 2;
  }
};

Fault solve(const Problem& p, Matrix<double> a, Matrix<double> b, double* const* outputs) {
  const long size = p.rows;
  const Rows solution{outputs[0], p.sides}, work{outputs[4], size};
  copy(a, size, size, work);
  copy(b, size, p.sides, solution);
  if (!isFinite(work.start, size * size)) return Fault::notFinite;
  const double largest = largestOf(work.start, size * size);
  const double standIn = p.mode == nudge ? epsilon * (largest > 0 ? largest : epsilon) : 0;
  Elimination elimination{work, solution, size, p.sides, standIn};
  elimination.eliminate(0, size);
  if (p.mode == refuse && elimination.isSingular(work[size])) return Fault::singular;
  substitute(work, Triangle::lowerWithOnes, size, solution, p.sides);
  substitute(work, Triangle::upper, size, solution, p.sides);

  // The exponent is kept apart, since a partial product may overflow where the whole does not.
  double fraction = elimination.sign;
  int exponent = 0;
  for (long k = 0; k < size; k++) {
    int more;
    fraction = __builtin_frexp(fraction * work[k][k], &more);
    exponent += more;
  }
  *outputs[1] = fraction == 0 ? 0 : __builtin_ldexp(fraction, exponent);
  *outputs[2] = (fraction > 0) - (fraction < 0);
  const double ordinary = magnitude(*outputs[1]);
  *outputs[3] = exponent > -1000 && exponent < 1000
                    ? __builtin_log(ordinary)
                    : __builtin_log(magnitude(fraction)) + exponent * 0.6931471805599453;
  return Fault::none;
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  forEachMatrix<2, 5>(arguments, first, end, solve);
}
