// What a shader that was built for the checker calls.
#include <utility>

#include "host/cpu/checker/checker.h"
#include "metal_stdlib/runtime/checked.h"

using namespace metalbook;
using checker::Kind;

// The calls that -fsanitize=thread puts before each load and store.
#define METALBOOK_ACCESS(name, parameters, size, kind) \
  extern "C" void __tsan_##name parameters { checker::access(place, size, kind, __builtin_return_address(0)); }
#define METALBOOK_ACCESSES(size)                                          \
  METALBOOK_ACCESS(read##size, (void* place), size, Kind::Read)           \
  METALBOOK_ACCESS(write##size, (void* place), size, Kind::Write)         \
  METALBOOK_ACCESS(unaligned_read##size, (void* place), size, Kind::Read) \
  METALBOOK_ACCESS(unaligned_write##size, (void* place), size, Kind::Write)

METALBOOK_ACCESSES(1)
METALBOOK_ACCESSES(2)
METALBOOK_ACCESSES(4)
METALBOOK_ACCESSES(8)
METALBOOK_ACCESSES(16)
METALBOOK_ACCESS(read_range, (void* place, unsigned long size), size, Kind::Read)
METALBOOK_ACCESS(write_range, (void* place, unsigned long size), size, Kind::Write)

extern "C" void __tsan_init() {}
extern "C" void __tsan_func_entry(void*) {}
extern "C" void __tsan_func_exit() {}

// Clang leaves the copies of structs to these.
#define METALBOOK_COPY(name)                                                \
  extern "C" void* __tsan_##name(void* to, const void* from, size_t size) { \
    checker::access(from, size, Kind::Read, __builtin_return_address(0));   \
    checker::access(to, size, Kind::Write, __builtin_return_address(0));    \
    return memmove(to, from, size);                                         \
  }
METALBOOK_COPY(memcpy)
METALBOOK_COPY(memmove)

extern "C" void* __tsan_memset(void* to, int byte, size_t size) {
  checker::access(to, size, Kind::Write, __builtin_return_address(0));
  return memset(to, byte, size);
}

// One core runs all threads, so an atomic operation is a plain copy that the checker knows to be atomic.
void _mb_checked_load(void* to, const void* place, unsigned size, bool updates) {
  checker::access(place, size, updates ? Kind::AtomicUpdate : Kind::AtomicRead, __builtin_return_address(0));
  memcpy(to, place, size);
}

void _mb_checked_store(void* place, const void* from, unsigned size, bool updates) {
  if (!updates) checker::access(place, size, Kind::AtomicWrite, __builtin_return_address(0));
  memcpy(place, from, size);
}

void _mb_lanes_met() { checker::laneResumes(0, ~0u); }
void _mb_checked_lane_barrier(unsigned line, unsigned flags) { checker::laneResumes(line, flags); }
void _mb_checked_barrier(unsigned line, unsigned flags) { checker::waitsAtBarrier(line, flags); }
void _mb_checked_texture(const void* pixels) { checker::isTexture(pixels); }

unsigned long _mb_checked_enter(unsigned line) {
  uint64_t& path = checker::path();
  return std::exchange(path, ((path ^ path >> 32) + line + 1) * 0x9e3779b97f4a7c15);
}

void _mb_checked_leave(unsigned long path) { checker::path() = path; }
