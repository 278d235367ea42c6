// What a shader that was built for the checker calls.
#include <utility>

#include "host/cpu/checker/checker.h"
#include "host/cpu/checker/locals.h"
#include "host/cpu/faults.h"

using namespace metalbook;
using checker::Kind;
using checker::Problem;
using checker::touchAt;

static Kind kindOf(bool writes) { return writes ? Kind::Write : Kind::Read; }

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

void _mb_checked_texel(const void* pixels, int x, int y, int z, int width, int height, int slices, bool writes) {
  checker::texelIsOutside(pixels, {x, y, z, width, height, slices}, kindOf(writes), __builtin_return_address(0));
}

void _mb_checked_inactive_lane(void* result, unsigned size, unsigned lane, unsigned width, unsigned line) {
  checker::readsInactiveLane(result, size, lane, width, line);
}

void* _mb_checked_declare(void* place, const _mb_abi::Local* declared) { return checker::declare(place, *declared); }
void _mb_checked_end_scope() { checker::locals::endScope(); }
void _mb_checked_branch(unsigned token, unsigned way) { checker::branch(token, way); }

void _mb_checked_alignment(const void* place, unsigned alignment, unsigned token, bool writes) {
  checker::needsAlignment(place, alignment, token, kindOf(writes));
}

void _mb_checked_subscript(long index, long extent, unsigned token, bool writes) {
  checker::note({Problem::Subscript, 0, index, touchAt(token, kindOf(writes)), {}, 0, {extent}});
}

void _mb_checked_zero_divisor(unsigned token) {
  checker::note({Problem::DivisionByZero, 0, 0, touchAt(token, Kind::Read), {}});
}

void _mb_checked_no_return(unsigned token, bool goesOn) {
  checker::note({Problem::MissingReturn, 0, 0, touchAt(token, Kind::Read), {}});
  if (!goesOn) abandonDispatch();
}

unsigned long _mb_checked_enter(unsigned line) {
  uint64_t& path = checker::path();
  return std::exchange(path, ((path ^ path >> 32) + line + 1) * 0x9e3779b97f4a7c15);
}

void _mb_checked_leave(unsigned long path) { checker::path() = path; }
