// The QR factorisation of a matrix that is not wide. It gives the transposes of R and, unless `mode` is 0, of Q.
#include "householder.h"

namespace {

Fault qr(const Problem& p, Matrix<double> a, Matrix<double>, double* const* outputs) {
  const long length = p.rows, count = p.columns;
  const Rows r{outputs[0], count}, q{outputs[1], length}, columns{outputs[2], length};
  double *const taus = columns[count], *const work = taus + count;
  // A few rows at a time, which stay in the cache while they are transposed.
  for (long top = 0; top < length; top += 64) {
    copy(a.from(top, 0).transposed(), count, lesser(64, length - top), columns.from(0, top));
  }
  if (!isFinite(columns.start, count * length)) return Fault::notFinite;

  const Reflections reflections{columns, taus, count, length};
  for (long first = 0; first < count; first += reflectionBlock) {
    const long end = lesser(first + reflectionBlock, count);
    for (long k = first; k < end; k++) {
      for (long j = first; j < k; j++) reflect(columns[j] + j, taus[j], columns[k] + j, length - j);
      taus[k] = findReflection(columns[k] + k, length - k);
    }
    reflections.blockAt(first).apply(columns.from(end, first), count - end, false, work);
  }
  for (long k = 0; k < count; k++) {
    for (long j = 0; j < count; j++) r[k][j] = j <= k ? columns[k][j] : 0;
  }
  if (p.mode) reflections.expand(q, work);
  return Fault::none;
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  forEachMatrix<1, 3>(arguments, first, end, qr);
}
