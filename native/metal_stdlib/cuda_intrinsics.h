// What NVIDIA's GPUs can do and Metal has no words for. Only our own shaders get these, and only on cuda.
#pragma once

#include "core.h"
#include "runtime/cuda_lanes.h"

namespace {
namespace msl {

// In a graph, a kernel that calls this may start while those before it still run. Until the call it must write nothing.
// The buffers that it names before the call are those that it may read there: see BuiltInSource's `earlyInputs`.
_MB_INLINE void __cuda_wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Once every threadgroup has called this or ended, a next kernel that calls the function above may start.
_MB_INLINE void __cuda_start_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// For words that should not push anything else out of the nearest cache.
template <class T>
_MB_INLINE T __cuda_read_once(const T* place) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) % 16 == 0) {
    uint4 pieces[sizeof(T) / 16];
    _MB_EACH_LANE for (unsigned i = 0; i < sizeof(T) / 16; i++) {
      asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(pieces[i].x), "=r"(pieces[i].y), "=r"(pieces[i].z), "=r"(pieces[i].w)
                   : "l"(reinterpret_cast<const uint4*>(place) + i));
    }
    T value;
    memcpy(&value, pieces, sizeof value);
    return value;
  }
#endif
  return *place;
}

#define _MB_MMA(type)                                                        \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)               \
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y))

// Adds to 16 × 8 sums the dot products of 16 rows with 8 others, all of 16 halves of type T. Lanes 4i to 4i + 3 bring
// four elements each of rows i and i + 8, and of row i on the right. Lane 4i + j gets columns 2j and 2j + 1 of those
// two rows.
template <class T>
_MB_INLINE float4 __cuda_multiply_tile(float4 sums, uint2 upper, uint2 lower, uint2 right) {
#if __CUDA_ARCH__ >= 800
  if constexpr (_mb::same<T, half>) _MB_MMA("f16");
  else _MB_MMA("bf16");
#else
  const unsigned lane = _mb::this_lane();
  const auto from = [](uint2 words, unsigned source) {
    return float4(as_type<metal::vec<T, 4> >(_mb::from_lane(~0u, words, source)));
  };
  for (unsigned part = 0; part < 4; part++) {
    const float4 lefts[] = {from(upper, lane / 4 * 4 + part), from(lower, lane / 4 * 4 + part)};
    const float4 rights[] = {from(right, lane % 4 * 8 + part), from(right, lane % 4 * 8 + 4 + part)};
    for (unsigned i = 0; i < 16; i++) sums[i / 4] += lefts[i / 8][i % 4] * rights[i / 4 % 2][i % 4];
  }
#endif
  return sums;
}

}  // namespace msl
}  // namespace
