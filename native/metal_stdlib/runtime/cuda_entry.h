// Runs one thread of a kernel on an NVIDIA GPU.
#pragma once

#include "arguments.h"

extern __shared__ __align__(32) char _mb_threadgroup_memory[];

_MB_NAMESPACE(_mb)

__noinline__ void report_store(_mb_abi::Progress* progress, unsigned slot, unsigned site, long index, Triple thread) {
  _mb_abi::Violation& violation = progress->violation;
  if (atomicExch(&violation.claimed, 1u) == 0) {
    violation = {1, slot, site, {thread.x, thread.y, thread.z}, index};
    __threadfence_system();
    __trap();
  }
}

// A stray read changes nothing, and checking every read would slow inner loops.
template <class Index>
_MB_INLINE Index load_index(const Guard&, unsigned, unsigned long, Index index) {
  return index;
}

// Buffers lie side by side in GPU memory, so a stray write would land in another one unnoticed.
template <class Index>
_MB_INLINE Index store_index(const Guard& guard, unsigned position, unsigned long size, Index index,
                             unsigned site = __builtin_LINE()) {
  if (!guard.bytes) return index;
  const unsigned slot = guard.slot_of(position);
  if (static_cast<unsigned long>(index) >= buffer(guard.bytes, slot).length / size) {
    report_store(guard.thread->grid.progress, slot, site, long(index), guard.thread->position);
    asm volatile("exit;");
  }
  return index;
}

// The lanes that entered a branch or a loop together leave it together.
struct Lockstep {
  unsigned lanes = __activemask();
  _MB_INLINE ~Lockstep() { __syncwarp(lanes); }
};
using Rejoin = Lockstep;

template <class Kernel>
_MB_INLINE void run(const Block<Kernel::size>& block) {
  const Grid& grid = block.grid();
  const Triple group{blockIdx.x, grid.first_group[1] + blockIdx.y, grid.first_group[2] + blockIdx.z};
  if ((group.x | group.y | group.z | threadIdx.x | threadIdx.y | threadIdx.z) == 0)
    grid.progress->running = grid.command;

  const Triple size = size_of_group(grid, group);
  Triple local{threadIdx.x, threadIdx.y, threadIdx.z};
  if constexpr (Kernel::uses_lanes) {
    // A group at the edge is smaller than its block. Its threads fill the first lanes, as on an Apple GPU.
    const unsigned index = (local.z * blockDim.y + local.y) * blockDim.x + local.x;
    if (index >= size.volume()) return;
    if (size.x != blockDim.x || size.y != blockDim.y) local = position_of_index(size, index);
  } else if (local.x >= size.x || local.y >= size.y || local.z >= size.z) {
    return;
  }
  Kernel::run(block.bytes, _mb_threadgroup_memory, thread_at(grid, group, size, local), nullptr);
}

_MB_END

#ifdef _MB_MAX_THREADS
#define _MB_LAUNCH_BOUNDS __launch_bounds__(_MB_MAX_THREADS)
#else
#define _MB_LAUNCH_BOUNDS
#endif

#define _MB_ENTRY(Kernel)                                            \
  extern "C" __global__ void _MB_LAUNCH_BOUNDS _mb_entry(            \
      const __grid_constant__ msl::_mb::Block<Kernel::size> block) { \
    msl::_mb::run<Kernel>(block);                                    \
  }
