// A few rows of floats times the transpose of a matrix of WEIGHT, which is read once and as it lies. With BITS, the
// weights are levels of that many bits, and each block of them has a SCALE and perhaps an OFFSET.
// kernel/ops/matmul/few-rows.ts plans the tasks.
#include "halves.h"

#if BITS != 0 && defined(__AVX512F__)
#include <immintrin.h>
#endif

namespace {

struct Problem {
  long rows, depth, outputs, taskOutputs, block;
};

// Several rows of weights at a time keep more of memory's requests in flight.
constexpr int together = 4;

#if BITS == 0

using Weights = const WEIGHT*;

void multiply(const Problem& p, Weights weights, const long (&outputs)[together], const float* x, float* totals) {
  Vector sums[together] = {};
  const long whole = p.depth / width * width;
  for (long k = 0; k < whole; k += width) {
    const Vector some = load(x + k);
    UNROLLED for (int i = 0; i < together; i++) {
      const WEIGHT* from = weights + outputs[i] * p.depth + k;
      __builtin_prefetch(from + together * p.depth);
      sums[i] += load(from) * some;
    }
  }
  for (int i = 0; i < together; i++) {
    totals[i] = sumOf(sums[i]);
    for (long k = whole; k < p.depth; k++) totals[i] += widenOne(weights[outputs[i] * p.depth + k]) * x[k];
  }
}

#else

struct Weights {
  const WEIGHT* levels;
  const SCALE* scales;
  const OFFSET* offsets;
};

_MB_INLINE Lanes loadBytes(const WEIGHT* from) {
  Lanes lanes;
#if defined(__AVX512F__)
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  lanes = Lanes(WEIGHT(-1) < 0 ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#else
  for (int i = 0; i < width; i++) lanes[i] = from[i];
#endif
  return lanes;
}

// With four bits a byte holds two levels, so each stretch of `x` comes as its even elements and then its odd ones.
void multiply(const Problem& p, Weights weights, const long (&outputs)[together], const float* x, float* totals) {
  Vector sums[together] = {};
  const long blocks = p.depth / p.block;
  for (long block = 0; block < blocks; block++) {
    Vector parts[together] = {}, plain = {};
    for (long k = block * p.block; k < (block + 1) * p.block; k += 2 * width) {
      const Vector first = load(x + k), second = load(x + k + width);
      if (HAS_OFFSETS) plain += first + second;
      UNROLLED for (int i = 0; i < together; i++) {
        const WEIGHT* from = weights.levels + (outputs[i] * p.depth + k) * BITS / 8;
        __builtin_prefetch(from + together * p.depth * BITS / 8);
        const Lanes bytes = loadBytes(from);
        const Lanes one = BITS == 8 ? bytes : WEIGHT(-1) < 0 ? bytes << 28 >> 28 : bytes & 15;
        const Lanes other = BITS == 8 ? loadBytes(from + width) : bytes >> 4;
        parts[i] += __builtin_convertvector(one, Vector) * first + __builtin_convertvector(other, Vector) * second;
      }
    }
    UNROLLED for (int i = 0; i < together; i++) {
      const long at = outputs[i] * blocks + block;
      if (HAS_OFFSETS) parts[i] -= plain * widenOne(weights.offsets[at]);
      sums[i] += parts[i] * widenOne(weights.scales[at]);
    }
  }
  for (int i = 0; i < together; i++) totals[i] = sumOf(sums[i]);
}

#endif

// The rows of the input, in the order in which `multiply` reads them.
const float* arrange(const float* x, long count) {
  if (BITS != 4) return x;
  SCRATCH(float, arranged, MAX_INPUTS);
  for (long k = 0; k < count; k += 2 * width) {
    for (int i = 0; i < width; i++) arranged[k + i] = x[k + 2 * i], arranged[k + width + i] = x[k + 2 * i + 1];
  }
  return arranged;
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  constexpr int inputs = BITS == 0 ? 2 : 4;
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<inputs + 1, Problem>*>(arguments);
  const float* x = arrange(reinterpret_cast<const float*>(buffers[0].address), p.rows * p.depth);
#if BITS == 0
  const Weights weights = reinterpret_cast<const WEIGHT*>(buffers[1].address);
#else
  const Weights weights{reinterpret_cast<const WEIGHT*>(buffers[1].address),
                        reinterpret_cast<const SCALE*>(buffers[2].address),
                        reinterpret_cast<const OFFSET*>(buffers[3].address)};
#endif
  float* out = reinterpret_cast<float*>(buffers[inputs].address);
  const long stop = lesser(end * p.taskOutputs, p.outputs);
  for (long top = first * p.taskOutputs; top < stop; top += together) {
    long outputs[together];
    for (int i = 0; i < together; i++) outputs[i] = lesser(top + i, stop - 1);
    for (long row = 0; row < p.rows; row++) {
      float totals[together];
      multiply(p, weights, outputs, x + row * p.depth, totals);
      for (int i = 0; i < together; i++) out[row * p.outputs + outputs[i]] = totals[i];
    }
  }
}
