// Records accesses and branches for a trace. A `path` is a hash of the branches and rounds of loops that a thread is
// in: lanes of a SIMD group that come to one place by one path are there together.
#pragma once

#include "host/cpu/checker/run.h"

namespace metalbook::checker::tracer {

// kernel/backends/cpu/report.ts reads this layout.
struct Access {
  uint32_t thread, phase, site;
  uint16_t memory;
  Kind kind;
  int64_t offset;
  uint32_t size, fiber;
  uint64_t path;
};

void begin(uint32_t mostTraced);
void groupStarts();
// The thread is about to use a value of this size through a pointer that may have been cast.
void expect(uint32_t thread, uint32_t memory, int64_t offset, uint32_t size);
void access(const Access& next, uint32_t elementSize, bool isThreadgroup);
// The running thread goes one `way` of several.
void branch(uint32_t token, uint32_t way, uint64_t path);

std::string accessBytes();
std::string countBytes();
// For each branch, its token, how often a SIMD group came to it, and how often the lanes parted there.
std::string branchesAsJson();

}  // namespace metalbook::checker::tracer
