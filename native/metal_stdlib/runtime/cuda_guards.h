// Buffers lie side by side in GPU memory, so a stray access would reach another one unnoticed. Users' accesses are
// therefore checked before they happen.
#pragma once

#include "bounds.h"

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

_MB_INLINE unsigned culprit(const Grid& grid) {
#ifdef _MB_GUARDED
  return grid.progress->culprit;
#else
  return 0;
#endif
}

// Users' dispatches that were launched behind one that strayed must do nothing. All threads get the same answer.
_MB_INLINE bool is_dropped(const Grid& grid) {
  return culprit(grid) != 0 && culprit(grid) != Progress::culprit_for(grid.command);
}

#ifdef _MB_GUARDED

// Of the last element, `Needed` bytes must be there.
template <bool On, unsigned Position, unsigned long Size, unsigned long Needed>
struct Indexed {
  const Guard& guard;

  template <class Index>
  _MB_INLINE auto operator()(Index index, unsigned site = __builtin_LINE()) const {
    if constexpr (On) return guard.bytes ? checked(index, site) : long(index);
    else return index;
  }

  _MB_INLINE long checked(long index, unsigned site) const {
    const unsigned slot = guard.slot_of(Position);
    const auto [address, length] = buffer(guard.bytes, slot);
    const Grid& grid = guard.thread->grid;
    const auto [x, y, z] = guard.thread->position;
    const bool strays = static_cast<unsigned long>(index) >= (length + Size - Needed) / Size;
#ifdef _MB_REPEATS
    // A branch here would keep the next repeat's loads from starting, so the access goes to waste and is reported
    // later.
    if (Size < _mb_abi::waste_offset / 2) {
      if (strays && guard.findings->kind == 0) *guard.findings = {Violation::of_index, slot, site, {x, y, z}, index};
      const long waste = reinterpret_cast<char*>(grid.progress) + _mb_abi::waste_offset - address;
      return strays ? waste / long(Size) : index;
    }
#endif
    if (strays) report(grid, {Violation::of_index, slot, site, {x, y, z}, index});
    return index;
  }
};

// Helper functions cannot see a kernel's arguments, so every thread leaves the same copy of their bounds here.
struct alignas(16) Bounds {
  struct alignas(16) {
    const char* start;
    unsigned long length;
  } regions[region_count];
  const Grid* grid;
};
static_assert(sizeof(Bounds) <= _mb_abi::guard_bytes);

_MB_INLINE Bounds& bounds() { return *reinterpret_cast<Bounds*>(_mb_threadgroup_memory); }

// The high half of a threadgroup variable's length holds its name.
_MB_INLINE void note_variable(unsigned region, const char* variable, unsigned long length, unsigned name) {
  bounds().regions[region] = {variable, static_cast<unsigned long>(name) << 32 | length};
}

_MB_INLINE void note_arguments(const char* bytes, const char* shared) {
  const Grid* grid = reinterpret_cast<const Grid*>(bytes);
  each_region<_MB_REGIONS & buffer_regions>([&]<unsigned Region>() {
    const auto [address, length] = buffer(bytes, slot_of_region(Region));
    bounds().regions[Region] = {address, length};
  });
  if constexpr (has_region(_MB_REGIONS, threadgroup_arguments))
    note_variable(threadgroup_arguments, shared, grid->threadgroup_bytes, 0);
  if constexpr (_MB_REGIONS != 0) bounds().grid = grid;
}

_MB_INLINE bool lies_in(const Access& access, const char* start, unsigned long length) {
  return length >= access.size && static_cast<unsigned long>(access.address - start) <= length - access.size;
}

_MB_INLINE void report_here(const Grid& grid, unsigned kind, unsigned slot, unsigned site, long index) {
  const Triple group{blockIdx.x, grid.first_group[1] + blockIdx.y, grid.first_group[2] + blockIdx.z};
  const auto [x, y, z] = thread_at(grid, group, {}, {threadIdx.x, threadIdx.y, threadIdx.z}).position;
  report(grid, {kind, slot, site, {x, y, z}, index});
}

_MB_INLINE void report_variable(const Grid& grid, const Access& access, const char* variable, unsigned name) {
  report_here(grid, Violation::of_threadgroup, name, access.site,
              (access.address - variable) / long(access.element_size));
}

// Blames the nearest region.
template <unsigned long Regions>
__noinline__ void report_address(Access access) {
  const auto& [regions, grid] = bounds();
  unsigned nearest = 0, slot = ~0u;
  unsigned long least = ~0ul;
  each_region<Regions>([&]<unsigned Region>() {
    const auto [start, length] = regions[Region];
    const long offset = access.address - start,
               past = offset - long(Region < threadgroup_arguments ? length : unsigned(length));
    const unsigned long distance = offset < 0 ? -offset : past < 0 ? 0 : past;
    if (distance >= least) return;
    least = distance, nearest = Region;
    if constexpr (Region < threadgroup_arguments) slot = slot_of_region(Region);
  });
  const auto [start, length] = regions[nearest];
  if (nearest >= threadgroup_arguments) report_variable(*grid, access, start, length >> 32);
  report_here(*grid, slot == ~0u ? Violation::of_address : Violation::of_offset, slot, access.site,
              access.address - start);
}

// Tables and the arguments that are passed by value are global memory too, but lie outside the buffers' arenas.
_MB_INLINE bool is_in_an_arena(const char* address) {
  const Progress& progress = *bounds().grid->progress;
  const auto is_in = [&](const char* arena) {
    return static_cast<unsigned long>(address - arena) < progress.arena_size;
  };
  return is_in(progress.arenas[0]) || is_in(progress.arenas[1]);
}

template <unsigned long Regions>
_MB_INLINE void check_address(const Access& access) {
  bool inside = !((Regions & ~threadgroup_regions) != 0 && __isGlobal(access.address)) &&
                !((Regions & threadgroup_regions) != 0 && __isShared(access.address));
  each_region<Regions>([&]<unsigned Region>() {
    const auto [start, length] = bounds().regions[Region];
    inside |= lies_in(access, start, Region < threadgroup_arguments ? length : unsigned(length));
  });
  if (inside) return;
  if constexpr ((Regions & (may_be_elsewhere | is_stored)) == may_be_elsewhere) {
    if (!is_in_an_arena(access.address)) return;
  }
  report_address<Regions>(access);
  __builtin_unreachable();
}

_MB_INLINE void check_within(const Guard& guard, const Access& access, const char* variable, unsigned long length,
                             unsigned name) {
  if (!lies_in(access, variable, length) && guard.thread) report_variable(guard.thread->grid, access, variable, name);
}

#else

_MB_INLINE void note_arguments(const char*, const char*) {}

#endif

_MB_END
