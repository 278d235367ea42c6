// Runs a kernel's threads on an NVIDIA GPU. For a large grid, kernel/backends/cuda/tuning.ts says what can be assumed.
#pragma once

#include "cuda_guards.h"

_MB_NAMESPACE(_mb)

template <class T>
_MB_INLINE T& shared(Bytes<T>& variable, const char*) {
  return reinterpret_cast<T&>(variable);
}

#if defined(_MB_LANES_STAY_TOGETHER) && _MB_WHOLE_GROUPS && _MB_GROUP_X * _MB_GROUP_Y * _MB_GROUP_Z % 32 == 0

_MB_INLINE unsigned active_lanes() { return ~0u; }
struct Lockstep {};
#define _MB_ROLLED

#else

_MB_INLINE unsigned active_lanes() { return __activemask(); }
#define _MB_ROLLED _Pragma("unroll 1")

// The lanes that entered a branch or a loop together leave it together.
struct Lockstep {
  unsigned lanes;
  _MB_INLINE Lockstep() : lanes(__activemask()) {}
  _MB_INLINE ~Lockstep() { __syncwarp(lanes); }
};

#endif

using Rejoin = Lockstep;

// A thread that returns from the kernel must not wait for other lanes, which may be waiting for it at a barrier.
_MB_INLINE void leave(const Guard& guard) {
  if (guard.thread) asm volatile("exit;" ::: "memory");
}

#ifdef _MB_GUARDED
constexpr unsigned own_threadgroup_bytes = _mb_abi::guard_bytes;
#else
constexpr unsigned own_threadgroup_bytes = 0;
#endif

// After a fault, the next host goes on from here.
_MB_INLINE void stamp(const Grid& grid) { grid.progress->running = grid.command; }

#ifdef _MB_AXES

// The grid fits one launch, and has only so many axes.
_MB_INLINE Triple within_axes(dim3 at) { return {at.x, _MB_AXES > 1 ? at.y : 0, _MB_AXES > 2 ? at.z : 0}; }
_MB_INLINE Triple this_group(const Grid&) { return within_axes(blockIdx); }
_MB_INLINE Triple block_size(const Grid&) { return {_MB_GROUP_X, _MB_GROUP_Y, _MB_GROUP_Z}; }

#else

_MB_INLINE Triple within_axes(dim3 at) { return {at.x, at.y, at.z}; }
_MB_INLINE Triple this_group(const Grid& grid) {
  return {blockIdx.x, grid.first_group[1] + blockIdx.y, grid.first_group[2] + blockIdx.z};
}
_MB_INLINE Triple block_size(const Grid& grid) { return triple(grid.group_size); }

#define _MB_AXES 3
#define _MB_WHOLE_GROUPS false

#endif

template <class Kernel>
_MB_INLINE void run(const Block<Kernel::size>& block) {
  const Grid& grid = block.grid();
  const Triple group = this_group(grid), whole = block_size(grid);
  // One branch for both, since a short kernel feels each instruction before its first load.
  if (__builtin_expect((culprit(grid) != 0) | ((group.x | group.y | group.z) == 0), 0)) {
    if (is_dropped(grid)) return;
    asm volatile("" ::: "memory");
    stamp(grid);
  }
  const Triple origin{group.x * whole.x, group.y * whole.y, group.z * whole.z};
  Triple local = within_axes(threadIdx), size = whole;
  __builtin_assume(local.x < whole.x);

  if constexpr (!_MB_WHOLE_GROUPS) {
    const auto extent = [&](int axis, unsigned start, unsigned most) {
      return axis < _MB_AXES ? ::min(grid.threads[axis] - start, most) : 1;
    };
    size = {extent(0, origin.x, whole.x), extent(1, origin.y, whole.y), extent(2, origin.z, whole.z)};
    if constexpr (Kernel::uses_lanes && _MB_AXES > 1) {
      // A group at the edge is smaller than its block. Its threads fill the first lanes, as on an Apple GPU.
      const unsigned index = (local.z * whole.y + local.y) * whole.x + local.x;
      if (index >= size.volume()) return;
      if (size.x != whole.x || size.y != whole.y) local = position_of_index(size, index);
    } else if (local.x >= size.x || local.y >= size.y || local.z >= size.z) {
      return;
    }
  }
  char* const shared = _mb_threadgroup_memory + own_threadgroup_bytes;
  note_arguments(block.bytes, shared);
  Kernel::run(block.bytes, Addresses{block.bytes}, shared, thread_at(grid, group, size, origin, local), nullptr);
}

#ifdef _MB_REPEATS

// For a kernel that knows nothing of its threadgroup. One thread of the GPU runs several of the grid's, because only
// with several loads in flight can a small kernel keep memory busy.
template <class Kernel, class... Pointers>
_MB_INLINE void run_repeats(const Block<Kernel::size>& block, Pointers... pointers) {
  const Grid& grid = block.grid();
  if (is_dropped(grid)) return;
  const unsigned first = blockIdx.x * (_MB_GROUP_X * _MB_REPEATS) + threadIdx.x;
  if (first == 0) stamp(grid);
  char* const addresses[] = {pointers...};
  Violation findings{};
  const auto run_one = [&](unsigned x) {
    Kernel::run(block.bytes, addresses, nullptr, {grid, {}, {}, {}, {x}, 0}, &findings);
  };
  if (blockIdx.x + 1 < gridDim.x) {
    _MB_EACH_LANE for (unsigned i = 0; i < _MB_REPEATS; i++) run_one(first + i * _MB_GROUP_X);
  } else {
#pragma unroll 1
    for (unsigned x = first; x < grid.threads[0]; x += _MB_GROUP_X) run_one(x);
  }
  if (findings.kind != 0) report(grid, findings);
}

#endif

_MB_END

#ifndef _MB_MIN_GROUPS
#define _MB_MIN_GROUPS 0
#endif

#ifdef _MB_MAX_THREADS
#define _MB_KERNEL extern "C" __global__ void __launch_bounds__(_MB_MAX_THREADS, _MB_MIN_GROUPS) _mb_entry
#else
#define _MB_KERNEL extern "C" __global__ void _mb_entry
#endif

#ifdef _MB_REPEATS
// The compiler trusts that buffers do not overlap only if it reads so in the entry's own parameters.
#define _MB_ENTRY(Kernel)                                                                                             \
  _MB_KERNEL(const __grid_constant__ msl::_mb::Block<Kernel::size> block, char* __restrict__ a, char* __restrict__ b, \
             char* __restrict__ c, char* __restrict__ d, char* __restrict__ e, char* __restrict__ f,                  \
             char* __restrict__ g, char* __restrict__ h) {                                                            \
    msl::_mb::run_repeats<Kernel>(block, a, b, c, d, e, f, g, h);                                                     \
  }
#else
#define _MB_ENTRY(Kernel) \
  _MB_KERNEL(const __grid_constant__ msl::_mb::Block<Kernel::size> block) { msl::_mb::run<Kernel>(block); }
#endif
