// Runs a range of threadgroups on one core.
#pragma once

#include "cpu_guards.h"

#ifdef _MB_RECORDED
#include "recorded.h"
#endif

// Threads that share no barrier may run in any order, so the compiler need not prove their accesses apart.
#ifdef __clang__
#undef _MB_INDEPENDENT
#define _MB_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#endif

// Only code that is inlined can be traced to a line of the user's.
#if defined(_MB_DIAGNOSTIC) && !defined(_MB_RECORDED)
#define _MB_FIBER_BODY __attribute__((flatten))
#else
#define _MB_FIBER_BODY
#endif

// What -fstack-protector calls. On macOS the C library's would win over one in the host.
#ifdef _MB_GUARDED
extern "C" __attribute__((visibility("hidden"), used)) void __stack_chk_fail() { _mb_report_overwritten_frame(); }
#endif

_MB_NAMESPACE(_mb)

constexpr unsigned max_threads = 1024;

template <class T>
constexpr unsigned element_size = sizeof(T);
template <class T, unsigned long N>
constexpr unsigned element_size<T[N]> = element_size<T>;

// A user's threadgroup variable is moved to where an overrun faults. The declared one only counts toward the limit.
template <class T>
_MB_INLINE T& shared(Bytes<T>& declared, const char* name) {
#ifdef _MB_GUARDED
  return *static_cast<T*>(_mb_threadgroup_variable(&declared, sizeof(T), element_size<T>, name));
#else
  // GCC would fold a constant index into the thread-local offset, and the linker refuses one that is out of range.
  T* address = reinterpret_cast<T*>(&declared);
  asm("" : "+r"(address));
  return *address;
#endif
}

struct Lockstep {
  _MB_INLINE Lockstep(unsigned site = __builtin_LINE()) { _mb_nest(site); }
  _MB_INLINE ~Lockstep() { _mb_unnest(); }
};

// Fibers meet again at their next SIMD function without help.
struct Rejoin {};
#define _MB_ROLLED

_MB_INLINE void leave(const Guard&) {}

template <class Kernel>
_MB_INLINE void run_thread(const char* bytes, char* shared, const Thread& thread, int& signs) {
#ifdef _MB_DIAGNOSTIC
  _mb_announce_thread(thread.position.x, thread.position.y, thread.position.z);
#endif
  Kernel::run(bytes, Addresses{bytes}, shared, thread, &signs);
}

_MB_INLINE Triple group_at(const Grid& grid, unsigned long number) {
  const unsigned long row = number / grid.groups[0];
  return {unsigned(number % grid.groups[0]), unsigned(row % grid.groups[1]), unsigned(row / grid.groups[1])};
}

// The user's code is inlined into these, and keeps its lines only if they have some.
_MB_SHOW_LINES;

// For one of our kernels that asks only for its place along x. With one loop to optimize, it compiles a fifth sooner.
template <class Kernel>
__attribute__((flatten)) int run_line(const char* arguments, char* shared, unsigned long first, unsigned long end) {
  const Block<Kernel::size> block = *reinterpret_cast<const Block<Kernel::size>*>(arguments);
  const Grid& grid = block.grid();
  const unsigned long reach = end * grid.group_size[0];
  const unsigned stop = reach < grid.threads[0] ? reach : grid.threads[0];
  int signs = 0;
  _MB_INDEPENDENT for (unsigned x = first * grid.group_size[0]; x < stop; x++) {
    run_thread<Kernel>(block.bytes, shared, {grid, {}, {}, {}, {x}, 0}, signs);
  }
  return signs;
}

// For a kernel that knows nothing of its threadgroup: neighbouring groups merge into long rows.
template <class Kernel>
__attribute__((flatten)) int run_rows(const char* arguments, char* shared, unsigned long first, unsigned long end) {
  // With a copy of its own, the compiler knows that no store changes a constant.
  const Block<Kernel::size> block = *reinterpret_cast<const Block<Kernel::size>*>(arguments);
  const Grid& grid = block.grid();
  note_arguments(block.bytes, shared);
  int signs = 0;
  while (first < end) {
    const Triple group = group_at(grid, first), origin = origin_of_group(grid, group),
                 size = size_of_group(grid, group);
    const unsigned long count = end - first < grid.groups[0] - group.x ? end - first : grid.groups[0] - group.x;
    const unsigned long reach = origin.x + count * grid.group_size[0];
    const unsigned stop = reach < grid.threads[0] ? reach : grid.threads[0];
    for (unsigned z = origin.z; z < origin.z + size.z; z++) {
      for (unsigned y = origin.y; y < origin.y + size.y; y++) {
        _MB_INDEPENDENT for (unsigned x = origin.x; x < stop; x++) {
          run_thread<Kernel>(block.bytes, shared, {grid, group, size, {0}, {x, y, z}, 0}, signs);
        }
      }
    }
    first += count;
  }
  return signs;
}

template <class Kernel>
__attribute__((flatten)) int run_groups(const char* arguments, char* shared, unsigned long first, unsigned long end) {
  const Block<Kernel::size> block = *reinterpret_cast<const Block<Kernel::size>*>(arguments);
  const Grid& grid = block.grid();
  note_arguments(block.bytes, shared);
  int signs = 0;
  for (; first < end; first++) {
    const Triple group = group_at(grid, first), size = size_of_group(grid, group);
    for (unsigned z = 0; z < size.z; z++) {
      for (unsigned y = 0; y < size.y; y++) {
        _MB_INDEPENDENT for (unsigned x = 0; x < size.x; x++) {
          run_thread<Kernel>(block.bytes, shared, thread_at(grid, group, size, {x, y, z}), signs);
        }
      }
    }
  }
  return signs;
}

// For a kernel that loops over its threads by itself (cpu_phases.h). Neighbouring groups may merge into a wider one.
template <class Kernel, bool Merges>
__attribute__((flatten)) int run_phases(const char* arguments, char* shared, unsigned long first, unsigned long end) {
  const Block<Kernel::size> block = *reinterpret_cast<const Block<Kernel::size>*>(arguments);
  const Grid& grid = block.grid();
  note_arguments(block.bytes, shared);
  const unsigned most = Merges ? max_threads / triple(grid.group_size).volume() : 1;
  int signs = 0;
  for (Triple group = group_at(grid, first); first < end;) {
    unsigned count = end - first < most ? end - first : most;
    if (count > grid.groups[0] - group.x) count = grid.groups[0] - group.x;
    Triple size = size_of_group(grid, {group.x + count - 1, group.y, group.z});
    size.x += (count - 1) * grid.group_size[0];
    run_thread<Kernel>(block.bytes, shared, thread_at(grid, group, size, {0}), signs);
    first += count;
    group.x += count;
    if (group.x == grid.groups[0]) group = group_at(grid, first);
  }
  return signs;
}

template <class Kernel>
int run_fibers(const char* arguments, char* shared, unsigned long first, unsigned long end) {
  struct Context {
    const Grid& grid;
    char* shared;
    Triple group, size;
    mutable int signs;
  } context{*reinterpret_cast<const Grid*>(arguments), shared};
  note_arguments(arguments, shared);
  const auto body = [](const void* raw, unsigned index) _MB_FIBER_BODY {
    const Context& context = *static_cast<const Context*>(raw);
    const Thread thread = thread_at(context.grid, context.group, context.size, position_of_index(context.size, index));
    int signs = 0;
    run_thread<Kernel>(reinterpret_cast<const char*>(&context.grid), context.shared, thread, signs);
    context.signs |= signs;
  };
  for (; first < end; first++) {
    context.group = group_at(context.grid, first);
    context.size = size_of_group(context.grid, context.group);
#ifdef _MB_RECORDED
    if (!_mb_record_fibers(body, &context, context.size.volume())) break;
#else
    _mb_run_fibers(body, &context, context.size.volume());
#endif
  }
  return context.signs;
}

template <class Kernel>
_MB_INLINE void run(const char* arguments, char* shared, unsigned long first, unsigned long end) {
  int signs;
#ifdef _MB_CHECKED
  signs = run_fibers<Kernel>(arguments, shared, first, end);
#else
  if constexpr (Kernel::schedule == Schedule::line) signs = run_line<Kernel>(arguments, shared, first, end);
  else if constexpr (Kernel::schedule == Schedule::rows) signs = run_rows<Kernel>(arguments, shared, first, end);
  else if constexpr (Kernel::schedule == Schedule::groups) signs = run_groups<Kernel>(arguments, shared, first, end);
  else if constexpr (Kernel::schedule == Schedule::fibers) signs = run_fibers<Kernel>(arguments, shared, first, end);
  else signs = run_phases<Kernel, Kernel::schedule == Schedule::merged_phases>(arguments, shared, first, end);
#endif
  if (signs < 0 || has_strayed) _mb_report_index(~0u, 0, -1);
}

_MB_HIDE_LINES;

_MB_END

#define _MB_ENTRY(Kernel)                                                                                  \
  extern "C" void _mb_entry(const char* arguments, char* shared, unsigned long first, unsigned long end) { \
    msl::_mb::run<Kernel>(arguments, shared, first, end);                                                  \
  }
