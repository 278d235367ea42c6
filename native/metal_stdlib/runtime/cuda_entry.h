// Runs one thread of a kernel on an NVIDIA GPU.
#pragma once

#include "arguments.h"

extern __shared__ __align__(32) char _mb_threadgroup_memory[];

_MB_NAMESPACE(_mb)

_MB_INLINE Triple this_group(const Grid& grid) {
  return {blockIdx.x, grid.first_group[1] + blockIdx.y, grid.first_group[2] + blockIdx.z};
}

__noinline__ void report_store(_mb_abi::Progress* progress, unsigned kind, unsigned slot, unsigned site, long index,
                               Triple thread) {
  _mb_abi::Violation& violation = progress->violation;
  if (atomicCAS(&violation.kind, 0, kind) == 0) {
    violation = {kind, slot, site, {thread.x, thread.y, thread.z}, index};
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
    report_store(guard.thread->grid.progress, _mb_abi::Violation::of_index, slot, site, long(index),
                 guard.thread->position);
    asm volatile("exit;");
  }
  return index;
}

#ifdef _MB_WRITTEN_SLOTS

constexpr unsigned written_count = [](auto... slots) { return sizeof...(slots); }(_MB_WRITTEN_SLOTS);

// Helper functions cannot see a kernel's arguments, so every thread leaves the same copy of them here.
struct alignas(16) Written {
  _mb_abi::BufferArgument buffers[written_count];
  const Grid* grid;
};
static_assert(sizeof(Written) <= _mb_abi::guard_bytes);

_MB_INLINE Written& written() { return *reinterpret_cast<Written*>(_mb_threadgroup_memory); }

__noinline__ void report_address(const char* address, unsigned site) {
  const Grid& grid = *written().grid;
  const unsigned slots[] = {_MB_WRITTEN_SLOTS};
  unsigned nearest = 0;
  const auto distance = [&](unsigned i) {
    const long offset = address - written().buffers[i].address;
    return offset < 0 ? -offset : offset - long(written().buffers[i].length);
  };
  for (unsigned i = 1; i < written_count; i++) nearest = distance(i) < distance(nearest) ? i : nearest;
  const Triple group = this_group(grid);
  const Thread thread = thread_at(grid, group, size_of_group(grid, group), {threadIdx.x, threadIdx.y, threadIdx.z});
  report_store(grid.progress, _mb_abi::Violation::of_offset, slots[nearest], site,
               address - written().buffers[nearest].address, thread.position);
}

template <class T>
_MB_INLINE T& checked_store(unsigned site, T& place) {
  const char* address = (const char*)&place;
  bool inside = !__isGlobal(address);
  _MB_EACH_LANE for (const auto& [start, length] : written().buffers) inside |= ulong(address - start) < length;
  if (!inside) {
    report_address(address, site);
    asm volatile("exit;");
  }
  return place;
}

// A swizzle is no place in memory.
template <class T>
_MB_INLINE T&& checked_store(unsigned, T&& proxy) {
  return static_cast<T&&>(proxy);
}

#undef _MB_STORE
#define _MB_STORE(...) _mb::checked_store(__LINE__, __VA_ARGS__)

#endif

template <class T>
_MB_INLINE T& shared(T& variable, const char*) {
  return variable;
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
  const Triple group = this_group(grid);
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
#ifdef _MB_WRITTEN_SLOTS
  unsigned next = 0;
  const unsigned slots[] = {_MB_WRITTEN_SLOTS};
  _MB_EACH_LANE for (unsigned slot : slots) written().buffers[next++] = buffer(block.bytes, slot);
  written().grid = &grid;
#endif
  char* shared = _mb_threadgroup_memory;
#ifdef _MB_GUARDED
  shared += _mb_abi::guard_bytes;
#endif
  Kernel::run(block.bytes, shared, thread_at(grid, group, size, local), nullptr);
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
