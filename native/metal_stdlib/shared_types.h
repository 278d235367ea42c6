// The names of <simd/simd.h>, used by headers that a shader shares with C or Swift.
#pragma once

#include "geometric.h"
#include "matrix.h"

namespace {
namespace msl {

#define _MB_SHARED_VECTOR(T, N)             \
  using vector_##T##N = T##N;               \
  using simd_##T##N = T##N;                 \
  using simd_packed_##T##N = packed_##T##N; \
  namespace simd {                          \
  using msl::T##N;                          \
  }
#define _MB_SHARED_VECTORS(T) _MB_SHARED_VECTOR(T, 2) _MB_SHARED_VECTOR(T, 3) _MB_SHARED_VECTOR(T, 4)
_MB_EACH_SCALAR(_MB_SHARED_VECTORS)
_MB_ALL_MATRIX_TYPES(matrix_)
_MB_ALL_MATRIX_TYPES(simd_)

namespace simd {
using namespace metal;
}

_MB_END
