// Threadgroup barriers, and the scopes by which the checker tells one arrival at a barrier from another.
#pragma once

#include "runtime/platform.h"

#ifdef _MB_CHECKED
#include "runtime/checked.h"
#endif

_MB_NAMESPACE(metal)

enum class mem_flags {
  mem_none = 0,
  mem_device = 1,
  mem_threadgroup = 2,
  mem_texture = 4,
  mem_threadgroup_imageblock = 8
};

constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }

_MB_END

_MB_NAMESPACE(_mb)

// A barrier's flags, with the place of the call. A parameter after a pack could not take the place as its default.
struct Fence {
  metal::mem_flags flags;
  unsigned site;

  _MB_INLINE Fence(metal::mem_flags flags, unsigned site = __builtin_LINE()) : flags(flags), site(site) {}
};

#ifdef _MB_CHECKED

// Round a branch or a loop that may reach a barrier.
struct Path {
  unsigned long before;

  _MB_INLINE Path(unsigned site = __builtin_LINE()) : before(_mb_checked_enter(site)) {}
  _MB_INLINE ~Path() { _mb_checked_leave(before); }
};

// At the start of each round of such a loop. The loop's Path undoes these steps.
_MB_INLINE void next_round() { _mb_checked_enter(0); }

#else

struct Path {};
constexpr _MB_INLINE void next_round() {}

#endif

_MB_END

_MB_NAMESPACE(metal)

template <class... Ordering>
_MB_INLINE void threadgroup_barrier(_mb::Fence fence, Ordering...) {
#ifdef __CUDACC__
  // Unlike __syncthreads, this may be reached by a warp whose lanes have not come together.
  asm volatile("barrier.sync 0;" ::: "memory");
#else
#ifdef _MB_CHECKED
  _mb_checked_barrier(fence.site, unsigned(fence.flags));
#endif
  _mb_barrier();
#endif
}

_MB_END
