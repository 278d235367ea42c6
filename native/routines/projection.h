// What project.h and project-tiles.h share: their arguments, the norm before the products, and the steps after them.
// kernel/ops/matmul/few-rows-cpu.ts plans both. The input, the residual and the results are of ELEMENT, and the biases
// and the norm's weights of AFFINE.
#pragma once

#include "../metal_stdlib/runtime/cpu_math.h"
#include "weights.h"

namespace {

constexpr int maxLayers = 3;

enum Norm : long { NoNorm, RmsNorm, LayerNorm };

// A buffer that is not needed is any other. `Tables` are four for each layer: weights, scales, offsets and bias.
enum Buffer {
  Input,
  Gamma,
  Beta,
  Residual,
  Tables,
  Results = Tables + 4 * maxLayers,
  BufferCount = Results + maxLayers
};

struct Problem {
  long rows, depth, block, outputs[maxLayers], taskOutputs, taskRows;
  Norm norm;
  long hasBias, isGated, hasResidual;
  float eps;
};

// Some outputs of one layer, or of both if they are gated.
struct Span {
  long layer, first, end;
};

struct Projection : Arguments<BufferCount, Problem> {
  template <class T>
  T* buffer(long index) const {
    return reinterpret_cast<T*>(buffers[index].address);
  }

  Weights weights(long layer) const {
    const long at = Tables + 4 * layer;
    return {buffer<char>(at), buffer<SCALE>(at + 1), buffer<OFFSET>(at + 2), constants.depth, constants.block};
  }

  Span span(long task) const {
    const Problem& p = constants;
    long layer = 0, first = task * p.taskOutputs;
    while (first >= p.outputs[layer]) first -= partsOf(p.outputs[layer++], p.taskOutputs) * p.taskOutputs;
    return {layer, first, lesser(first + p.taskOutputs, p.outputs[layer])};
  }
};

_MB_INLINE Lanes laneNumbers() {
  Lanes numbers;
  for (int i = 0; i < width; i++) numbers[i] = i;
  return numbers;
}

// A row of the input, as the products take it.
struct InputRow {
  const ELEMENT* elements;
  float mean, scale;

  InputRow() = default;

  __attribute__((noinline)) InputRow(const Projection& call, long row)
      : elements(call.buffer<ELEMENT>(Input) + row * call.constants.depth), mean(0), scale(1) {
    const Problem& p = call.constants;
    if (p.norm == NoNorm) return;
    Vector sums = {}, squares = {};
    for (long k = 0; p.norm == LayerNorm && k < p.depth; k += width) sums += loadFirst(elements + k, p.depth - k);
    mean = sumOf(sums) / p.depth;
    for (long k = 0; k < p.depth; k += width) {
      const Vector deviation = loadFirst(elements + k, p.depth - k) - mean;
      squares += laneNumbers() < int(p.depth - k) ? deviation * deviation : Vector{};
    }
    scale = 1 / __builtin_sqrtf(sumOf(squares) / p.depth + p.eps);
  }

  // With zeros after its end.
  _MB_INLINE Vector at(const Projection& call, long k) const {
    const long left = call.constants.depth - k;
    Vector some = loadFirst(elements + k, left);
    if (call.constants.norm == NoNorm) return some;
    some = (some - mean) * scale * loadFirst(call.buffer<AFFINE>(Gamma) + k, left);
    if (call.constants.norm == LayerNorm) some += loadFirst(call.buffer<AFFINE>(Beta) + k, left);
    return roundedTo<ELEMENT>(some);
  }
};

_MB_INLINE Vector silu(Vector x) {
  float each[width];
  vectorAt(each) = x;
  _Pragma("GCC unroll 1") for (int i = 0; i < width; i++) each[i] = msl::_mb::elementary::exp(-each[i]);
  return x / (1 + vectorAt(each));
}

// Takes a vector of products for each of some rows to the result. `seconds` are the other layer's, if there is a gate.
__attribute__((noinline)) void finish(const Projection& call, long layer, long output, long top, long rows,
                                      const Vector* products, const Vector* seconds) {
  const Problem p = call.constants;
  const long step = p.outputs[layer], count = step - output;
  const auto biasOf = [&](long own) {
    return p.hasBias ? loadFirst(call.buffer<AFFINE>(Tables + 4 * own + 3) + output, count) : Vector{};
  };
  const Vector bias = biasOf(layer), secondBias = p.isGated ? biasOf(1) : Vector{};
  const ELEMENT* residual = call.buffer<ELEMENT>(Residual) + top * step + output;
  ELEMENT* results = call.buffer<ELEMENT>(Results + layer) + top * step + output;
  _Pragma("GCC unroll 1") for (long r = 0; r < rows; r++) {
    Vector result = products[r] + bias;
    if (p.isGated) {
      result = roundedTo<ELEMENT>(silu(roundedTo<ELEMENT>(result))) * roundedTo<ELEMENT>(seconds[r] + secondBias);
    }
    if (p.hasResidual) result = roundedTo<ELEMENT>(result) + loadFirst(residual + r * step, count);
    ELEMENT edge[width];
    storeAs(count < width ? edge : results + r * step, result);
    if (count < width) __builtin_memcpy(results + r * step, edge, count * sizeof(ELEMENT));
  }
}

}  // namespace
