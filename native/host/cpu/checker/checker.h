// Watches every access of a shader that was built to report them, on one core, in a host that is then thrown away.
#pragma once

#include "common/message.h"
#include "host/cpu/checker/run.h"
#include "metal_stdlib/runtime/checked.h"

namespace metalbook::checker {

// Before the dispatch.
void configure(const std::vector<uint64_t>& options);
// `gap` is how far on each side of a buffer's start an address can only have come from that buffer.
void begin(char* arguments, uint32_t bufferCount, uint64_t gap, const char* library);

// The threadgroup to run next. Some of a long dispatch's may be skipped.
uint64_t groupAfter(uint64_t group, uint64_t end);

extern const char* fiberStacks;
extern uint64_t fiberStackBytes;
inline bool isOnStack(const void* place) {
  return uint64_t(static_cast<const char*>(place) - fiberStacks) < fiberStackBytes;
}
void examine(const void* place, uint64_t size, Kind kind, const void* instruction);

// The shader's events. Most accesses are to its own stack, and of no interest.
inline void access(const void* place, uint64_t size, Kind kind, const void* instruction) {
  if (!isOnStack(place) || stackWatchers > 0) examine(place, size, kind, instruction);
}
void isTexture(const void* pixels);
void texelIsOutside(const void* pixels, const std::array<int64_t, 6>& texelAndSize, Kind kind, const void* instruction);
void needsAlignment(const void* place, uint32_t alignment, uint32_t token, Kind kind);
// Gives the place where the variable is to live.
void* declare(void* place, const _mb_abi::Local& declared);
void readsInactiveLane(void* result, uint32_t size, uint32_t lane, uint32_t width, uint32_t line);
void branch(uint32_t token, uint32_t way);
void waitsAtBarrier(uint32_t line, uint32_t flags);
// After a simdgroup_barrier, or a SIMD function, which has no line here.
void laneResumes(uint32_t line, uint32_t flags);
// A hash of the branches and rounds of loops that the running thread is in.
uint64_t& path();

// The scheduler's events. They do nothing unless a check has begun.
void groupStarts(const char* stacks, uint64_t stackBytes);
void lanesMeet();
// Each thread now waits at a barrier, or has returned.
void groupMeets(unsigned count);

// What was found, as JSON; the traced accesses; then the counts by thread.
Message report();

}  // namespace metalbook::checker
