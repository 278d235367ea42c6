#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

namespace metalbook {

constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// Checks the result of mmap.
inline char* mapped(void* address) {
  if (address == MAP_FAILED) throw std::runtime_error(std::string("could not map memory: ") + strerror(errno));
  return static_cast<char*>(address);
}

inline char* reserve(uint64_t size, int protection) {
  return mapped(mmap(nullptr, size, protection, anonymous, -1, 0));
}

}  // namespace metalbook
