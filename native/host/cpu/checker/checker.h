// Watches every access of a shader that was built to report them, on one core, in a host that is then thrown away.
#pragma once

#include "common/message.h"
#include "host/cpu/checker/shadow.h"
#include "metal_stdlib/runtime/abi.h"

namespace metalbook::checker {

// Before the dispatch. A buffer whose bit is not in `watchedSlots` is never written, and needs no shadow.
void configure(uint64_t watchedSlots, bool betweenGroups, uint32_t mostTraced, std::vector<uint32_t> elementSizes);
// `gap` is how far on each side of a buffer's start an address can only have come from that buffer.
void begin(char* arguments, uint32_t bufferCount, uint64_t gap, const char* library);

// The shader's events.
void access(const void* place, uint64_t size, Kind kind, const void* instruction);
void isTexture(const void* pixels);
void waitsAtBarrier(uint32_t line, uint32_t flags);
// After a simdgroup_barrier, or a SIMD function, which has no line here.
void laneResumes(uint32_t line, uint32_t flags);
// A hash of the branches and rounds of loops that the running thread is in.
uint64_t& path();

// The scheduler's events. They do nothing unless a check has begun.
void groupStarts();
void lanesMeet();
// Each thread now waits at a barrier, or has returned.
void groupMeets(unsigned count);

// The memories, the findings, the traced accesses, then the counts by thread.
Message report();

}  // namespace metalbook::checker
