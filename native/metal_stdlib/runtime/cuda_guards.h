// Buffers lie side by side in GPU memory, so a stray write would land in another one unnoticed. Users' stores are
// therefore checked. A stray read changes nothing, and checking every read would slow inner loops.
#pragma once

#include "arguments.h"

extern __shared__ __align__(32) char _mb_threadgroup_memory[];

_MB_NAMESPACE(_mb)

using _mb_abi::Progress;
using _mb_abi::Violation;

// Ends only this thread. A trap would poison the host, and make the driver reset the channel and log an error.
_MB_INLINE void report(const Grid& grid, const Violation& found) {
  Progress& progress = *grid.progress;
  // Millions of threads may get here, and a load is far cheaper than an exchange.
  const bool is_first = *static_cast<volatile unsigned*>(&progress.culprit) == 0 &&
                        atomicCAS(&progress.culprit, 0, Progress::culprit_for(grid.command)) == 0;
  if (is_first) {
    progress.violation = found;
    __threadfence_system();
    *static_cast<volatile unsigned*>(progress.alarm) = Progress::strayed;
    __threadfence_system();
  }
  asm volatile("exit;");
  __builtin_unreachable();
}

// Users' dispatches that were launched behind one that strayed must do nothing. All threads get the same answer.
_MB_INLINE bool is_dropped(const Grid& grid) {
#ifdef _MB_GUARDED
  const unsigned culprit = grid.progress->culprit;
  return culprit != 0 && culprit != Progress::culprit_for(grid.command);
#else
  return false;
#endif
}

template <class Index>
_MB_INLINE Index load_index(const Guard&, unsigned, unsigned long, Index index) {
  return index;
}

template <class Index>
_MB_INLINE long store_index(const Guard& guard, unsigned position, unsigned long size, Index index,
                            unsigned site = __builtin_LINE()) {
  if (!guard.bytes) return index;
  const unsigned slot = guard.slot_of(position);
  const auto [address, length] = buffer(guard.bytes, slot);
  const Grid& grid = guard.thread->grid;
  const auto [x, y, z] = guard.thread->position;
  const bool strays = static_cast<unsigned long>(index) >= length / size;
#ifdef _MB_REPEATS
  // A branch here would keep the next repeat's loads from starting, so the store goes to waste and is reported later.
  if (size < _mb_abi::waste_offset / 2) {
    if (strays) *guard.findings = {Violation::of_index, slot, site, {x, y, z}, long(index)};
    const long waste = reinterpret_cast<char*>(grid.progress) + _mb_abi::waste_offset - address;
    return strays ? waste / long(size) : long(index);
  }
#endif
  if (strays) report(grid, {Violation::of_index, slot, site, {x, y, z}, long(index)});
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

_MB_INLINE void note_written_buffers(const char* bytes) {
  const unsigned slots[] = {_MB_WRITTEN_SLOTS};
  _MB_EACH_LANE for (unsigned i = 0; i < written_count; i++) written().buffers[i] = buffer(bytes, slots[i]);
  written().grid = reinterpret_cast<const Grid*>(bytes);
}

// Blames the nearest buffer.
__noinline__ void report_address(const char* address, unsigned site) {
  const auto& [buffers, grid] = written();
  const auto distance = [&](unsigned i) {
    const long offset = address - buffers[i].address;
    return offset < 0 ? -offset : offset - long(buffers[i].length);
  };
  unsigned nearest = 0;
  for (unsigned i = 1; i < written_count; i++) nearest = distance(i) < distance(nearest) ? i : nearest;
  const unsigned slots[] = {_MB_WRITTEN_SLOTS};
  const Triple group{blockIdx.x, grid->first_group[1] + blockIdx.y, grid->first_group[2] + blockIdx.z};
  const auto [x, y, z] = thread_at(*grid, group, {}, {threadIdx.x, threadIdx.y, threadIdx.z}).position;
  report(*grid, {Violation::of_offset, slots[nearest], site, {x, y, z}, address - buffers[nearest].address});
}

template <class T>
_MB_INLINE T& checked_store(unsigned site, T& place) {
  const char* address = (const char*)&place;
  bool inside = !__isGlobal(address);
  _MB_EACH_LANE for (const auto& [start, length] : written().buffers) inside |= ulong(address - start) < length;
  if (!inside) {
    report_address(address, site);
    __builtin_unreachable();
  }
  return place;
}

// A swizzle is no place in memory.
template <class T>
_MB_INLINE T&& checked_store(unsigned, T&& proxy) {
  return static_cast<T&&>(proxy);
}

#undef _MB_STORE_AT
#define _MB_STORE_AT(site, ...) _mb::checked_store(site, __VA_ARGS__)

#else

_MB_INLINE void note_written_buffers(const char*) {}

#endif

_MB_END
