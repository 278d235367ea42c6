// Turns a dispatch's block of bytes into a kernel's parameters. kernel/msl/translate/entry.ts writes the calls.
#pragma once

#include "../vectors.h"

_MB_NAMESPACE(_mb)

using _mb_abi::Grid;

enum class Schedule { line, rows, groups, fibers, phases, merged_phases };

struct Triple {
  unsigned x, y = 0, z = 0;

  constexpr _MB_INLINE unsigned volume() const { return x * y * z; }

  template <class P>
  _MB_INLINE Bare<P> as() const {
    if constexpr (lanes<Bare<P>> == 3) return Bare<P>(x, y, z);
    else if constexpr (lanes<Bare<P>> == 2) return Bare<P>(x, y);
    else return Bare<P>(x);
  }
};

_MB_INLINE Triple triple(const unsigned (&values)[3]) { return {values[0], values[1], values[2]}; }

// The methods are named after Metal's attributes.
struct Thread {
  const Grid& grid;
  Triple group, size, local, position;
  unsigned index;

  _MB_INLINE Triple thread_position_in_grid() const { return position; }
  _MB_INLINE Triple thread_position_in_threadgroup() const { return local; }
  _MB_INLINE Triple thread_index_in_threadgroup() const { return {index}; }
  _MB_INLINE Triple threadgroup_position_in_grid() const { return group; }
  _MB_INLINE Triple threads_per_threadgroup() const { return size; }
  _MB_INLINE Triple dispatch_threads_per_threadgroup() const { return triple(grid.group_size); }
  _MB_INLINE Triple threadgroups_per_grid() const { return triple(grid.groups); }
  _MB_INLINE Triple threads_per_grid() const { return triple(grid.threads); }
  _MB_INLINE Triple grid_size() const { return triple(grid.threads); }
  _MB_INLINE Triple grid_origin() const { return {0}; }
  _MB_INLINE Triple threads_per_simdgroup() const { return {32}; }
  _MB_INLINE Triple thread_execution_width() const { return {32}; }

#define _MB_LANE_ATTRIBUTES(name, width)                                                              \
  _MB_INLINE Triple thread_index_in_##name() const { return {index % width}; }                        \
  _MB_INLINE Triple name##_index_in_threadgroup() const { return {index / width}; }                   \
  _MB_INLINE Triple name##s_per_threadgroup() const { return {(size.volume() + width - 1) / width}; } \
  _MB_INLINE Triple dispatch_##name##s_per_threadgroup() const {                                      \
    return {(triple(grid.group_size).volume() + width - 1) / width};                                  \
  }
  _MB_LANE_ATTRIBUTES(simdgroup, 32)
  _MB_LANE_ATTRIBUTES(quadgroup, 4)
};

// A group at the edge of the grid shrinks to fit it.
_MB_INLINE unsigned extent(const Grid& grid, int axis, unsigned group) {
  const unsigned left = grid.threads[axis] - group * grid.group_size[axis];
  return left < grid.group_size[axis] ? left : grid.group_size[axis];
}

_MB_INLINE Triple size_of_group(const Grid& grid, Triple group) {
  return {extent(grid, 0, group.x), extent(grid, 1, group.y), extent(grid, 2, group.z)};
}

_MB_INLINE Triple origin_of_group(const Grid& grid, Triple group) {
  return {group.x * grid.group_size[0], group.y * grid.group_size[1], group.z * grid.group_size[2]};
}

_MB_INLINE Thread thread_at(const Grid& grid, Triple group, Triple size, Triple origin, Triple local) {
  const Triple position{origin.x + local.x, origin.y + local.y, origin.z + local.z};
  return {grid, group, size, local, position, (local.z * size.y + local.y) * size.x + local.x};
}

_MB_INLINE Thread thread_at(const Grid& grid, Triple group, Triple size, Triple local) {
  return thread_at(grid, group, size, origin_of_group(grid, group), local);
}

_MB_INLINE Triple position_of_index(Triple size, unsigned index) {
  if (size.y * size.z == 1) return {index};
  return {index % size.x, index / size.x % size.y, index / (size.x * size.y)};
}

_MB_INLINE const _mb_abi::BufferArgument& buffer(const char* bytes, unsigned slot) {
  return reinterpret_cast<const _mb_abi::BufferArgument*>(bytes + sizeof(Grid))[slot];
}

struct Addresses {
  const char* bytes;

  _MB_INLINE char* operator[](unsigned slot) const { return buffer(bytes, slot).address; }
};

struct Address {
  const char* address;

  template <class P>
  _MB_INLINE P as() const {
    char* writable = const_cast<char*>(address);
    if constexpr (is_pointer<P>) return reinterpret_cast<P>(writable);
    else return reinterpret_cast<P>(*writable);
  }
};

// Compilers optimize loops better round a copy than round a reference.
template <unsigned Size, bool Copied>
struct ValueArgument {
  const char* address;

  template <class P>
  _MB_INLINE Choose<Copied, Bare<P>, P> as() const {
    static_assert(sizeof(P) == Size,
                  "Metalbook could not work out the layout of a parameter's type: pass it in a buffer");
    return Address{address}.as<P>();
  }
};

_MB_INLINE Address threadgroup_argument(char* shared, const char* offset) {
  return {shared + *reinterpret_cast<const unsigned*>(offset)};
}

// What checks leave to be reported when the threads are done.
#ifdef __CUDACC__
using Findings = _mb_abi::Violation;
#else
using Findings = int;
#endif

// What a user's kernel needs to check a subscript. Our own kernels get only the thread, and the checks then fold away.
struct Guard {
  const Thread* thread = nullptr;
  const char* bytes = nullptr;
  unsigned (*slot_of)(unsigned position) = nullptr;
  Findings* findings = nullptr;

  template <class P>
  _MB_INLINE Guard as() const {
    return *this;
  }
};

template <class Function>
struct Caller;
template <class Result, class... Parameters>
struct Caller<Result (*)(Parameters...)> {
  static_assert(same<Result, void>, "a kernel must return void");

  template <auto function, class... Arguments>
  static _MB_INLINE void call(const Arguments&... arguments) {
    function(arguments.template as<Parameters>()...);
  }
};

template <auto function, class... Arguments>
_MB_INLINE void call(const Arguments&... arguments) {
  Caller<decltype(function)>::template call<function>(arguments...);
}

template <unsigned Size>
struct alignas(32) Block {
  char bytes[Size];

  _MB_INLINE const Grid& grid() const { return *reinterpret_cast<const Grid*>(bytes); }
};

_MB_END
