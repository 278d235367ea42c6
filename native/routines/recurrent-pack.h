// Lays a weight of [sums, depth, hidden] out as floats of [blocks, sums, depth, units]. A task takes one block of one
// sum.
#include "vectors.h"

namespace {

struct Weight {
  long offset, sumStep, depthStep, hiddenStep, sums, depth, hidden, units;
};

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, weight] = *reinterpret_cast<const Arguments<2, Weight>*>(arguments);
  const auto [offset, sumStep, depthStep, hiddenStep, sums, depth, hidden, units] = weight;
  for (long task = first; task < long(end); task++) {
    const ELEMENT* const start = reinterpret_cast<const ELEMENT*>(buffers[0].address) + offset + task % sums * sumStep;
    float* const panel = reinterpret_cast<float*>(buffers[1].address) + task * depth * units;
    const long firstUnit = task / sums * units, count = lesser(units, hidden - firstUnit);
    if (count < units) __builtin_memset(panel, 0, 4 * depth * units);
    const Matrix<ELEMENT> from = Matrix<ELEMENT>{start, depthStep, hiddenStep}.from(0, firstUnit);
    for (long k = 0; k < depth; k += 64) pack(from.from(k, 0), lesser(64, depth - k), count, panel + k * units, units);
  }
}
