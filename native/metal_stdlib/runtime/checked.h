// What a build for the checker tells it, besides its loads and stores. A `line` is one of generated code, and a `token`
// an index into the source's. Either names one place, however often the compiler copies or merges the instructions.
#pragma once

namespace _mb_abi {

// One of a thread's own variables.
struct Local {
  unsigned token, size, element_size;
  // The bytes of an element that are not padding, or zero if that is unknown.
  unsigned used_size;
  // It may be given another place, away from the stack.
  bool moves;
  bool is_unset;
};

}  // namespace _mb_abi

extern "C" {
// `flags` are mem_flags.
void _mb_checked_barrier(unsigned line, unsigned flags);
void _mb_checked_lane_barrier(unsigned line, unsigned flags);
// Adds a step to the thread's path through branches and loops, and gives the path as it was.
unsigned long _mb_checked_enter(unsigned line);
void _mb_checked_leave(unsigned long path);
void _mb_checked_branch(unsigned token, unsigned way);
void _mb_checked_texture(const void* pixels);
void* _mb_checked_declare(void* place, const _mb_abi::Local* declared);
void _mb_checked_end_scope();
void _mb_checked_alignment(const void* place, unsigned alignment, unsigned token, bool writes);

// Each of these reports a mistake.
void _mb_checked_texel(const void* pixels, int x, int y, int z, int width, int height, int slices, bool writes);
void _mb_checked_inactive_lane(void* result, unsigned size, unsigned lane, unsigned width, unsigned line);
void _mb_checked_subscript(long index, long extent, unsigned token, bool writes);
void _mb_checked_zero_divisor(unsigned token);
// It returns only if the thread `goes_on`.
void _mb_checked_no_return(unsigned token, bool goes_on);
}
