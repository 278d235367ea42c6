// Each core's threadgroup memory: a slot for the arguments and one for each variable, all ending against unmapped gaps.
#pragma once

#include <cstdint>
#include <optional>

namespace metalbook {

// Each thread that runs shaders calls this first.
void prepareThreadgroupMemory();

// Forgets the last kernel's variables, and gives `bytes` for this one's arguments.
char* resetThreadgroupMemory(uint32_t bytes);

struct ThreadgroupStray {
  // Empty if it is not known to be a variable.
  const char* name;
  long index;
};

// Safe in a signal handler.
std::optional<ThreadgroupStray> attributeToThreadgroup(const char* address);

}  // namespace metalbook
