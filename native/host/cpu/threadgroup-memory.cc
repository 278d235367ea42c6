#include "host/cpu/threadgroup-memory.h"

#include <algorithm>

#include "host/mapping.h"
#include "metal_stdlib/runtime/abi.h"

namespace metalbook {
namespace {

constexpr size_t capacity = _mb_abi::most_slack, stride = _mb_abi::threadgroup_stride, slotCount = 256;

thread_local char* area;
thread_local uint64_t reserved;
thread_local ThreadgroupSlot slots[slotCount];
thread_local unsigned used, opened;

char* take(const void* key, unsigned size, unsigned elementSize, const char* name) {
  if (used == slotCount) __builtin_trap();
  char* end = area + used * stride + stride / 2;
  if (used == opened) openPages(end - capacity, capacity), opened++;
  slots[used] = {used, key, end - size, size, elementSize, name};
  return slots[used++].start;
}

}  // namespace

void prepareThreadgroupMemory(uint64_t gap) {
  reserved = slotCount * stride + gap;
  area = mapped(os::reserveGap(reserved + stride));
  // Shaders rely on a variable's address having the same low bits on every core.
  area += -reinterpret_cast<uintptr_t>(area) % stride;
}

char* resetThreadgroupMemory(uint32_t bytes) {
  used = 0;
  return take(nullptr, bytes, 1, "");
}

const ThreadgroupSlot& threadgroupSlot(unsigned number) { return slots[number]; }

std::optional<ThreadgroupSlot> nearestThreadgroupSlot(const char* address) {
  if (address < area || address >= area + reserved) return std::nullopt;
  // The reach of an unsigned index that went below zero is a multiple of all the slots' span.
  return slots[std::min<size_t>((address - area) / stride % slotCount, used - 1)];
}

}  // namespace metalbook

void* _mb_threadgroup_variable(const void* key, unsigned size, unsigned elementSize, const char* name) {
  using namespace metalbook;
  for (unsigned i = 1; i < used; i++) {
    if (slots[i].key == key) return slots[i].start;
  }
  return take(key, size, elementSize, name);
}
