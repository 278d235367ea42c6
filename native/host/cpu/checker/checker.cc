#include "host/cpu/checker/checker.h"

#include <array>
#include <deque>
#include <map>
#include <tuple>
#include <utility>

#include "host/cpu/checker/shadow.h"
#include "host/cpu/faults.h"
#include "host/cpu/threadgroup-memory.h"
#include "host/ring.h"

namespace metalbook::checker {
namespace {

// kernel/backends/cpu/observation.ts reads these layouts.
enum class Problem : uint32_t { OutOfBounds, RaceInGroup, RaceBetweenGroups, Uninitialized, DivergentBarrier };

struct Finding {
  Problem problem;
  uint32_t memory;
  int64_t offset;
  Touch touch, other;
  uint64_t count;
};

struct Access {
  uint32_t thread, phase, site;
  uint16_t memory;
  Kind kind;
  int64_t offset;
  uint32_t size, fiber;
};

static_assert(sizeof(Finding) == 56 && sizeof(Access) == 32);

struct Region {
  char* start;
  uint64_t size;
  bool isThreadgroup;
  std::optional<Shadow> shadow;
  std::string name;
  uint32_t elementSize;
};

// A write that raced with another is harmless if it turns out to store what was there.
struct PendingRace {
  Finding finding;
  const char* address;
  std::string before;
  // GCC announces a copy's write before its read, and only then copies.
  bool mayAwaitRead = true;
};

// A traced access that later ones may add to.
struct Recent {
  Access access;
  uint64_t number;
  // A bit for each byte of its element that it has touched, if that is as small as a vector.
  uint32_t bytes;
};

constexpr uint32_t widestVector = 16, mostRecent = 8;

uint64_t watchedSlots;
bool watchesBetweenGroups;
uint32_t mostTraced;
std::vector<uint32_t> elementSizes;

const _mb_abi::Grid* grid;
const char* library;
std::vector<Region> regions;
uint32_t bufferCount;
uint64_t bufferGap;
uint32_t now, groupStart, phaseStart, phase, meetingTime;
uint32_t laneMeetings[1024];
std::map<std::tuple<Problem, uint32_t, uint32_t, uint32_t>, Finding> findings;
std::optional<PendingRace> pending;
std::vector<Access> accesses;
uint64_t accessCount;
// The end of one thread's unbroken run of reads, or of writes.
std::deque<Recent> recent;
std::vector<std::array<uint32_t, 4>> counts;

uint32_t threadNumber(unsigned fiber) {
  const unsigned* position = announcedPosition(fiber);
  return (position[2] * grid->threads[1] + position[1]) * grid->threads[0] + position[0];
}

Touch touchAt(const void* instruction, unsigned fiber, Kind kind) {
  // A return address lies just past its call.
  const uint32_t site = instruction ? static_cast<const char*>(instruction) - library - 1 : 0;
  return {now, threadNumber(fiber), site, uint16_t(fiber), kind};
}

void note(const Finding& finding) {
  const auto key = std::tuple(finding.problem, finding.memory, finding.touch.site, finding.other.site);
  findings.try_emplace(key, finding).first->second.count++;
}

void settle(Kind next) {
  if (memcmp(pending->address, pending->before.data(), pending->before.size()) != 0) note(pending->finding);
  else if (next == Kind::Read && std::exchange(pending->mayAwaitRead, false)) return;
  pending.reset();
}

bool isBefore(const Touch& earlier, const Touch& touch, const Region& region) {
  if (earlier.kind == Kind::None || earlier.thread == touch.thread) return true;
  if (earlier.time < groupStart) return region.isThreadgroup || !watchesBetweenGroups;
  return earlier.time < phaseStart ||
         (earlier.fiber / 32 == touch.fiber / 32 && earlier.time < laneMeetings[touch.fiber]);
}

bool clashes(Kind a, Kind b) {
  const auto writes = [](Kind kind) { return kind != Kind::Read && kind != Kind::AtomicRead; };
  return (writes(a) || writes(b)) && (a < Kind::AtomicRead || b < Kind::AtomicRead);
}

void watch(uint32_t memory, int64_t offset, uint64_t size, const Touch& touch) {
  Region& region = regions[memory];
  std::optional<Touch> rival;
  bool isInitialized = false;
  region.shadow->visit(offset, size, [&](Cell& cell) {
    for (const Touch& earlier : {cell.write, cell.others[0], cell.others[1]}) {
      if (!isBefore(earlier, touch, region) && clashes(earlier.kind, touch.kind)) rival = earlier;
    }
    isInitialized |= cell.initializedAt >= groupStart;
    if (touch.kind == Kind::Write || touch.kind == Kind::AtomicWrite) cell.initializedAt = now;
    if (touch.kind == Kind::Write) cell.write = touch;
    else if (isBefore(cell.others[0], touch, region)) cell.others[0] = touch;
    else if (isBefore(cell.others[1], touch, region)) cell.others[1] = touch;
  });
  const bool reads = touch.kind != Kind::Write && touch.kind != Kind::AtomicWrite;
  if (region.isThreadgroup && reads && !isInitialized) note({Problem::Uninitialized, memory, offset, touch, {}, 0});
  if (!rival) return;
  const Problem problem = rival->time < groupStart ? Problem::RaceBetweenGroups : Problem::RaceInGroup;
  const Finding race{problem, memory, offset, touch, *rival, 0};
  if (touch.kind != Kind::Write || rival->kind != Kind::Write) return note(race);
  pending = {race, region.start + offset, std::string(region.start + offset, size)};
}

// The fields of a struct, one after another, count as one access. So do the lanes of a vector in any order, since each
// compiler has its own.
bool joinsRecent(const Access& next, uint32_t bytes) {
  const int64_t elementSize = regions[next.memory].elementSize, end = next.offset + next.size;
  for (auto each = recent.rbegin(); each != recent.rend(); each++) {
    Access& access = each->access;
    if (access.memory != next.memory) continue;
    const int64_t reached = access.offset + access.size;
    const bool follows = each == recent.rbegin() && reached == next.offset && next.offset % elementSize != 0;
    const bool isOtherLane = bytes != 0 && each->bytes != 0 && (each->bytes & bytes) == 0 &&
                             access.offset / elementSize == next.offset / elementSize;
    if (!follows && !isOtherLane) continue;
    access.offset = std::min(access.offset, next.offset);
    access.size = std::max(reached, end) - access.offset;
    each->bytes |= bytes;
    if (each->number < accesses.size()) accesses[each->number] = access;
    return true;
  }
  return false;
}

void trace(uint32_t memory, int64_t offset, uint64_t size, const Touch& touch) {
  const Access next{touch.thread, phase, touch.site, uint16_t(memory), touch.kind, offset, uint32_t(size), touch.fiber};
  if (!recent.empty()) {
    const Access& last = recent.back().access;
    if (last.thread != next.thread || last.phase != next.phase || last.kind != next.kind) recent.clear();
  }
  const uint32_t elementSize = regions[memory].elementSize;
  const bool isInVector = elementSize <= widestVector && offset >= 0 && offset % elementSize + size <= elementSize;
  const uint32_t bytes = isInVector ? ((1u << size) - 1) << offset % elementSize : 0;
  if (joinsRecent(next, bytes)) return;
  if (recent.size() == mostRecent) recent.pop_front();
  recent.push_back({next, accessCount++, bytes});
  if (accesses.size() <= mostTraced) accesses.push_back(next);
  const bool writes = touch.kind != Kind::Read && touch.kind != Kind::AtomicRead;
  counts[touch.thread][2 * regions[memory].isThreadgroup + writes]++;
}

std::optional<uint32_t> regionOf(const char* address) {
  for (uint32_t slot = 0; slot < bufferCount; slot++) {
    if (uint64_t(address - regions[slot].start) + bufferGap < 4 * bufferGap) return slot;
  }
  const std::optional<ThreadgroupSlot> slot = nearestThreadgroupSlot(address);
  if (!slot) return std::nullopt;
  while (regions.size() <= bufferCount + slot->number) {
    const ThreadgroupSlot next = threadgroupSlot(regions.size() - bufferCount);
    regions.push_back({next.start, next.size, true, Shadow(next.size), next.name, next.elementSize});
  }
  return bufferCount + slot->number;
}

template <class T>
std::string bytesOf(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace

void configure(uint64_t slots, bool betweenGroups, uint32_t traced, std::vector<uint32_t> sizes) {
  watchedSlots = slots, watchesBetweenGroups = betweenGroups, mostTraced = traced, elementSizes = sizes;
}

void begin(char* arguments, uint32_t count, uint64_t gap, const char* base) {
  library = base;
  bufferGap = gap;
  grid = reinterpret_cast<const _mb_abi::Grid*>(arguments);
  bufferCount = count;
  for (uint32_t slot = 0; slot < count; slot++) {
    const auto [start, size] = bufferArguments(arguments)[slot];
    regions.push_back({start, size, false, std::nullopt, "", elementSizes.at(slot)});
    if (watchedSlots >> slot & 1) regions.back().shadow.emplace(size);
  }
  if (mostTraced > 0) counts.resize(uint64_t(grid->threads[0]) * grid->threads[1] * grid->threads[2]);
}

void access(const void* place, uint64_t size, Kind kind, const void* instruction) {
  const char* address = static_cast<const char*>(place);
  const std::optional<uint32_t> memory = regionOf(address);
  if (pending) settle(kind);
  if (!memory || size == 0) return;
  const Region& region = regions[*memory];
  const int64_t offset = address - region.start;
  const Touch touch = touchAt(instruction, currentFiber(), kind);
  if (mostTraced > 0) trace(*memory, offset, size, touch);
  if (offset < 0 || offset + size > region.size) {
    note({Problem::OutOfBounds, *memory, offset, touch, {}, 0});
    // The access cannot be skipped, so it is given pages that nothing else uses.
    openPages(address, size);
  } else if (region.shadow) {
    watch(*memory, offset, size, touch);
  }
}

void groupStarts() {
  if (!grid) return;
  groupStart = phaseStart = ++now;
  phase = 0;
}

void lanesMeet() {
  if (grid) meetingTime = ++now;
}

void laneResumes() { laneMeetings[currentFiber()] = meetingTime; }

void groupMeets(const void* const* barriers, unsigned count) {
  if (!grid) return;
  const unsigned waiting = std::find_if(barriers, barriers + count, [](const void* at) { return at; }) - barriers;
  if (waiting == count) return;
  const unsigned absent =
      std::find_if(barriers, barriers + count, [&](const void* at) { return at != barriers[waiting]; }) - barriers;
  if (absent < count) {
    const Touch other = touchAt(barriers[absent], absent, Kind::Read);
    note({Problem::DivergentBarrier, 0, 0, touchAt(barriers[waiting], waiting, Kind::Read), other, 0});
  }
  phaseStart = ++now;
  phase++;
}

Message report() {
  if (pending) settle(Kind::None);
  std::string memories;
  for (const Region& region : regions) {
    memories += std::to_string(region.size) + " " + std::to_string(region.elementSize) + " " + region.name + "\n";
  }
  std::vector<Finding> all;
  for (const auto& [key, finding] : findings) all.push_back(finding);
  return {{memories, bytesOf(all), bytesOf(accesses), bytesOf(counts)}};
}

}  // namespace metalbook::checker
