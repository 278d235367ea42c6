// Each core's threadgroup memory: a slot for the arguments and one for each variable, all ending against unmapped gaps.
#pragma once

#include <cstdint>
#include <optional>

namespace metalbook {

// Each thread that runs shaders calls this first. The `gap` is for unsigned indices that go below zero.
void prepareThreadgroupMemory(uint64_t gap);

// Forgets the last kernel's variables, and gives `bytes` for this one's arguments.
char* resetThreadgroupMemory(uint32_t bytes);

// The first holds the arguments, and has no name.
struct ThreadgroupSlot {
  unsigned number;
  const void* key;
  char* start;
  unsigned size, elementSize;
  const char* name;
};

const ThreadgroupSlot& threadgroupSlot(unsigned number);

// The slot that an address was most likely computed from. Safe in a signal handler.
std::optional<ThreadgroupSlot> nearestThreadgroupSlot(const char* address);

}  // namespace metalbook
