#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

#include "common/system.h"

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

// Makes the pages under a range writable. Those that were in use keep their contents, and those of a gap hold zeros.
inline void openPages(const char* address, uint64_t size) {
  const uintptr_t page = sysconf(_SC_PAGESIZE), start = reinterpret_cast<uintptr_t>(address);
  for (uintptr_t at = start / page * page; at < start + size; at += page) {
    void* one = reinterpret_cast<void*>(at);
    if (mprotect(one, page, PROT_READ | PROT_WRITE) == 0 || errno != EACCES) continue;
    // A gap on macOS can only be replaced.
    mmap(one, page, PROT_READ | PROT_WRITE, anonymous | MAP_FIXED, -1, 0);
  }
}

}  // namespace metalbook
