#include "host/cpu/checker/locals.h"

#include "host/cpu/faults.h"

namespace metalbook::checker::locals {
namespace {

// An array is moved off the stack into its fiber's part of an arena, where an overrun can spoil nothing.
constexpr uint64_t fiberStride = 2 << 20, fiberRoom = fiberStride / 2, spacing = 4096, fiberCount = 1024;

struct Variable {
  _mb_abi::Local declared;
  char* start;
  bool isMoved;
  // How many of its bytes have no value yet, and which.
  uint32_t unsetCount;
  std::vector<bool> isUnset;
};

// The variables past `count` keep their memory for the next thread.
struct Frame {
  std::vector<Variable> variables;
  size_t count = 0;
  uint64_t used = 0;
};

Frame frames[fiberCount];
uint64_t arenaGap, arenaSize;
char* arena;

uint64_t roomFor(const _mb_abi::Local& declared) { return (declared.size + 63) / 64 * 64 + spacing; }

// An unsigned index that went below zero counts as negative.
int64_t offsetIn(const Variable& variable, const char* address) {
  const int64_t offset = address - variable.start, reach = int64_t(variable.declared.element_size) << 32;
  return offset >= reach / 2 ? offset - reach : offset;
}

void noteAt(Problem problem, const Variable& variable, int64_t offset, const Touch& touch) {
  const int64_t size = variable.declared.element_size, index = (offset - (offset < 0 ? size - 1 : 0)) / size;
  note({problem,
        variable.declared.token,
        index,
        touch,
        {},
        0,
        {variable.declared.size / size, variable.declared.used_size}});
}

void use(Variable& variable, uint64_t offset, uint64_t size, Kind kind, const void* instruction) {
  const auto first = variable.isUnset.begin() + offset, end = first + std::min(size, variable.declared.size - offset);
  const auto unset = std::count(first, end, true);
  if (kind != Kind::Read) {
    std::fill(first, end, false);
    variable.unsetCount -= unset;
    stackWatchers -= variable.unsetCount == 0;
    // The padding of a struct is unknown, so a copy of one is fine if any of it has a value.
  } else if (variable.declared.used_size != 0 ? unset > 0 : unset == end - first) {
    const int64_t at = std::find(first, end, true) - variable.isUnset.begin();
    noteAt(Problem::UnsetLocal, variable, at, touchAt(instruction, kind));
  }
}

}  // namespace

void begin(uint64_t gap) { arenaGap = gap; }

void* declare(void* place, const _mb_abi::Local& declared, uint8_t filling) {
  const unsigned fiber = currentFiber();
  Frame& frame = frames[fiber];
  if (frame.count == frame.variables.size()) frame.variables.emplace_back();
  Variable& variable = frame.variables[frame.count++];
  variable.declared = declared;
  variable.start = static_cast<char*>(place);
  variable.isMoved = declared.moves && frame.used + roomFor(declared) <= fiberRoom;
  if (variable.isMoved) {
    if (!arena) arena = reserve(arenaSize = 2 * fiberCount * fiberStride + arenaGap, PROT_READ | PROT_WRITE);
    variable.start = arena + (fiberCount + fiber) * fiberStride + frame.used;
    frame.used += roomFor(declared);
    memcpy(variable.start, place, declared.size);
  }
  variable.unsetCount = 0;
  if (!declared.is_unset) return variable.start;
  stackWatchers++;
  memset(variable.start, filling, declared.size);
  variable.isUnset.assign(variable.unsetCount = declared.size, true);
  for (uint32_t at = 0; declared.used_size != 0 && declared.used_size < declared.element_size && at < declared.size;
       at++) {
    if (at % declared.element_size < declared.used_size) continue;
    variable.isUnset[at] = false, variable.start[at] = 0;
    variable.unsetCount--;
  }
  return variable.start;
}

void endScope() {
  Frame& frame = frames[currentFiber()];
  const Variable& variable = frame.variables[--frame.count];
  stackWatchers -= variable.unsetCount > 0;
  if (variable.isMoved) frame.used -= roomFor(variable.declared);
}

void access(const char* address, uint64_t size, Kind kind, const void* instruction) {
  Frame& frame = frames[currentFiber()];
  const bool isInArena = uint64_t(address - arena) < arenaSize;
  const Variable* nearest = nullptr;
  int64_t least = INT64_MAX;
  for (size_t i = frame.count; i-- > 0;) {
    Variable& variable = frame.variables[i];
    const uint64_t offset = address - variable.start, length = variable.declared.size;
    if (offset < length && (!isInArena || offset + size <= length)) {
      if (variable.unsetCount > 0) use(variable, offset, size, kind, instruction);
      return;
    }
    if (!isInArena || !variable.isMoved) continue;
    const int64_t from = offsetIn(variable, address), distance = from < 0 ? -from : from - int64_t(length);
    if (distance < least) least = distance, nearest = &variable;
  }
  if (!nearest) return;
  // Of a wide access that starts inside, the first byte that does not.
  const int64_t offset = offsetIn(*nearest, address);
  noteAt(Problem::LocalOutOfBounds, *nearest, offset < 0 ? offset : std::max<int64_t>(offset, nearest->declared.size),
         touchAt(instruction, kind));
}

}  // namespace metalbook::checker::locals
