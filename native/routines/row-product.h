// One row times a matrix, for each of a stack. The matrix is read once and as it lies: either its columns are
// dense, or its rows are. A task takes a strip of one result. kernel/ops/matmul/one-row.ts plans them.
#include "halves.h"

namespace {

struct Stack {
  long offset, outerStep, innerStep;

  const ELEMENT* at(const _mb_abi::BufferArgument& buffer, long outer, long inner) const {
    return reinterpret_cast<const ELEMENT*>(buffer.address) + offset + outer * outerStep + inner * innerStep;
  }
};

struct Problem {
  Stack rows, matrices;
  long inner, depth, columns, step, strip, isAlongDepth;
};

constexpr long lineElements = 64 / sizeof(ELEMENT);

// Several of the matrix's rows at a time keep more of memory's requests in flight, and the sums' rounding errors small.
template <int Together>
_MB_INLINE void addRows(const ELEMENT* x, const ELEMENT* rows, long step, long count, float* __restrict sums) {
  float factors[Together];
  UNROLLED for (int i = 0; i < Together; i++) factors[i] = widenOne(x[i]);
  const long ahead = Together * step * greater(1, 4 * lineElements * lineElements / Together / count);
  long column = 0;
  for (; column + width <= count; column += width) {
    Vector some = {};
    UNROLLED for (int i = 0; i < Together; i++) {
      __builtin_prefetch(rows + i * step + column + ahead);
      some += factors[i] * load(rows + i * step + column);
    }
    vectorAt(sums + column) += some;
  }
  for (; column < count; column++) {
    float some = 0;
    for (int i = 0; i < Together; i++) some += factors[i] * widenOne(rows[i * step + column]);
    sums[column] += some;
  }
}

void byRows(const Problem& p, const ELEMENT* x, const ELEMENT* matrix, long count, float* sums) {
  for (long column = 0; column < count; column++) sums[column] = 0;
  long row = 0;
  for (; row + 8 <= p.depth; row += 8) addRows<8>(x + row, matrix + row * p.step, p.step, count, sums);
  for (; row < p.depth; row++) addRows<1>(x + row, matrix + row * p.step, p.step, count, sums);
}

// The depth is whole vectors. Past `count`, up to a whole vector, the last column stands in.
void byColumns(const Problem& p, const ELEMENT* x, const ELEMENT* matrix, long count, float* sums) {
  for (long first = 0; first < count; first += width) {
    Vector products[width];
    UNROLLED for (int lane = 0; lane < width; lane++) {
      const ELEMENT* column = matrix + lesser(first + lane, count - 1) * p.step;
      Vector sum = {};
      for (long k = 0; k < p.depth; k += width) {
        __builtin_prefetch(column + k + width * p.step);
        sum += load(x + k) * load(column + k);
      }
      products[lane] = sum;
    }
    vectorAt(sums + first) = sumsOf(products);
  }
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<3, Problem>*>(arguments);
  const long strips = partsOf(p.columns, p.strip);
  alignas(64) float sums[MAX_STRIP];
  for (long task = first; task < long(end); task++) {
    const long item = task / strips, left = task % strips * p.strip, count = lesser(p.strip, p.columns - left);
    const ELEMENT* x = p.rows.at(buffers[0], item / p.inner, item % p.inner);
    const ELEMENT* matrix = p.matrices.at(buffers[1], item / p.inner, item % p.inner);
    if (p.isAlongDepth) byColumns(p, x, matrix + left * p.step, count, sums);
    else byRows(p, x, matrix + left, count, sums);
    ELEMENT* out = reinterpret_cast<ELEMENT*>(buffers[2].address) + item * p.columns + left;
    for (long column = 0; column < count; column++) out[column] = ELEMENT(sums[column]);
  }
}
