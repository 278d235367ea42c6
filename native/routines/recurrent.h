// Steps of a recurrent layer: a product with a packed weight, and then CELL on its sums while they are in the cache.
// kernel/ops/recurrent/sweep.ts describes the arrays, and formulas.ts has the cells.
#include "../metal_stdlib/runtime/cpu_math.h"
#include "tile.h"

#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace {

using msl::_mb::elementary::exp;
using msl::_mb::elementary::tanh;

struct Sweep {
  long steps, batch, depth, hidden, isReversed, hasFirstLeft, taskRows, taskBlocks, firstStep, endStep;
};

constexpr long blockRows = 8 * tileRows, blockDepth = 128;
constexpr int vectors = UNITS / width < tileVectors ? UNITS / width : tileVectors;

// One or two rows are common here, and would waste most of a whole tile.
void multiply(const float* left, long rows, long depth, long leftStep, const float* panel, float* to) {
  long k = 0;
  do {
    const long length = lesser(blockDepth, depth - k);
    for (long column = 0; column < UNITS; column += vectors * width) {
      for (long r = 0; r < rows; r += tileRows) {
        const long rest = rows - r;
        const auto tile = rest == 1   ? multiplyTile<vectors, EvenRows, FloatTerms, 1>
                          : rest == 2 ? multiplyTile<vectors, EvenRows, FloatTerms, 2>
                          : rest <= 4 ? multiplyTile<vectors, EvenRows, FloatTerms, 4>
                                      : multiplyTile<vectors, EvenRows>;
        tile({panel + k * UNITS + column, UNITS}, left + r * leftStep + k, leftStep, 1, rest, length,
             to + r * UNITS + column, UNITS, k > 0);
      }
    }
  } while ((k += blockDepth) < depth);
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, sweep] = *reinterpret_cast<const Arguments<ARRAY_COUNT, Sweep>*>(arguments);
  const auto [steps, batch, depth, hidden, isReversed, hasFirstLeft, taskRows, taskBlocks, firstStep, endStep] = sweep;
  float* addresses[ARRAY_COUNT];
  for (int at = 0; at < ARRAY_COUNT; at++) addresses[at] = reinterpret_cast<float*>(buffers[at].address);
  const auto [ARRAYS] = addresses;
  SCRATCH(float, products, SUMS * blockRows * UNITS);
  const long rowGroups = partsOf(batch, taskRows);
  for (long task = first; task < long(end); task++) {
    const long firstRow = task % rowGroups * taskRows, endRow = lesser(firstRow + taskRows, batch);
    const long firstBlock = task / rowGroups * taskBlocks;
    for (long step = firstStep; step < endStep; step++) {
      const long time = isReversed ? steps - 1 - step : step, before = isReversed ? time + 1 : time - 1;
      const float* const left = step == 0 ? first_left : LEFT + before * batch * depth;
      const float* const states = step == 0 ? first_state : STATES + before * batch * hidden;
      for (long each = 0; each < taskBlocks; each++) {
        // Turning round at each step meets the weights that are still in the cache first.
        const long block = firstBlock + (step % 2 ? taskBlocks - 1 - each : each);
        const long firstUnit = block * UNITS, count = lesser(UNITS, hidden - firstUnit);
        for (long top = firstRow; top < endRow; top += blockRows) {
          const long rows = lesser(blockRows, endRow - top);
          for (long s = 0; s < SUMS; s++) {
            multiply(left + top * depth, rows, step > 0 || hasFirstLeft ? depth : 0, depth,
                     weights + (block * SUMS + s) * depth * UNITS, products + s * blockRows * UNITS);
          }
          for (long row = top; row < top + rows; row++) {
            const long line = time * batch + row;
            INDEPENDENT for (long u = 0; u < count; u++) {
              const long unit = firstUnit + u;
              const float state = states[row * hidden + unit];
              float sums[SUMS];
              UNROLLED for (int s = 0; s < SUMS; s++) sums[s] = products[(s * blockRows + row - top) * UNITS + u];
              CELL
            }
          }
        }
      }
    }
  }
}
