// What a host and a compiled shader agree on. kernel/backends/host/dispatch-encoding.ts writes these layouts.
#pragma once

namespace _mb_abi {

// The first stray access of a dispatch.
struct Violation {
  // Numbered as in FaultKind. Zero while there is none. `index` counts bytes for an offset, and otherwise elements.
  static constexpr unsigned of_index = 1, of_offset = 2, of_address = 3, of_threadgroup = 5;
  unsigned kind;
  // For a threadgroup variable on a GPU, the token that declares it.
  unsigned slot;
  // The line of generated code, or zero.
  unsigned site;
  unsigned thread[3];
  long index;
};

// On a GPU this lies in memory that outlives the host, so that the next host can read it.
struct Progress {
  // Numbered as in FaultKind.
  static constexpr unsigned strayed = 9;
  // Odd, so that zero can mean none.
  static constexpr unsigned culprit_for(unsigned command) { return 2 * command + 1; }

  unsigned running;
  unsigned culprit;
  Violation violation;
  // A word of the host's own memory, which the first thread to stray sets to `strayed`.
  unsigned* alarm;
  // Where buffers may be: in the GPU's memory, and in memory that is shared with Node.
  const char* arenas[2];
  unsigned long arena_size;
};

// From a Progress to the middle of memory that nothing reads.
constexpr unsigned waste_offset = 1 << 20;

// A dispatch's arguments are a Grid, then its BufferArguments, then constants.
struct Grid {
  unsigned threads[3];
  unsigned group_size[3];
  unsigned groups[3];
  // A GPU launches a tall grid in parts.
  unsigned first_group[3];
  // Tells this dispatch from earlier ones.
  unsigned command;
  unsigned threadgroup_bytes;
  Progress* progress;
};

// On a GPU, a user's kernel has this much threadgroup memory before its arguments', for the checks on its accesses.
constexpr unsigned guard_bytes = 1024;

// On the CPU, at most this much is mapped before a buffer or a threadgroup variable. Those variables lie a stride
// apart.
constexpr unsigned most_slack = 64 << 10, threadgroup_stride = 16 << 20;

struct BufferArgument {
  // Node writes an offset into device memory, and the host turns it into an address.
  char* address;
  unsigned long length;
};

// Clang's diagnostic builds export a list of these, which ends in a null. kernel/backends/cpu/source-lines.ts writes
// it.
struct LineRow {
  const char* instruction;
  unsigned long line;
};

// Part of a walk over some axes. `steps` are those of its elements in a row of their own.
struct Box {
  static constexpr long maxRank = 32;
  long rank, at[maxRank], counts[maxRank], steps[maxRank];
};

}  // namespace _mb_abi

#ifndef __CUDACC__
extern "C" {
// Runs `body` once for each index, as fibers that may meet at barriers.
void _mb_run_fibers(void (*body)(const void* context, unsigned index), const void* context, unsigned count);
void _mb_barrier();
// Waits for the lanes that arrive here together, then calls `combine` once with the `data` of each.
void _mb_simd(unsigned site, void (*combine)(void* const* lanes, unsigned active), void* data);
// Enter and leave a branch or loop. Deeper lanes run first, which brings a SIMD group together again.
void _mb_nest(unsigned site);
void _mb_unnest();
unsigned _mb_lane();
// Room for a threadgroup variable, ending against an unmapped gap. `key` tells it from the kernel's others.
void* _mb_threadgroup_variable(const void* key, unsigned size, unsigned element_size, const char* name);
// Gives the size of box number `index`, of those with these extents that cover the lengths.
long _mb_find_box(_mb_abi::Box*, long index, long rank, const long* lengths, const long* extents);
// Where the box's elements of `size` bytes start in the array, if they are a row there, and otherwise `row`.
void* _mb_box_in_place(const _mb_abi::Box*, const void* array, const long* strides, long size, void* row);
void _mb_read_box(const _mb_abi::Box*, const void* array, const long* strides, long size, void* row);
void _mb_write_box(const _mb_abi::Box*, void* array, const long* strides, long size, const void* row);
void _mb_box_positions(const _mb_abi::Box*, long start, const long* strides, long* row);
// Only a diagnostic build says which thread runs.
void _mb_announce_thread(unsigned x, unsigned y, unsigned z);
// Only a checked build calls these, and those of checked.h.
void _mb_checked_load(void* to, const void* place, unsigned size, bool updates);
void _mb_checked_store(void* place, const void* from, unsigned size, bool updates);
void _mb_lanes_met();
[[noreturn]] void _mb_report_index(unsigned slot, unsigned site, long index);
[[noreturn]] void _mb_report_address(unsigned site, const char* address);
[[noreturn]] void _mb_report_overwritten_frame();
}
#endif
