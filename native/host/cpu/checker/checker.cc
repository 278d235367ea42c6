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

// Each is the position of its bit in mem_flags.
enum Space : uint32_t { Device, Threadgroup, Texture, spaceCount };

struct Finding {
  Problem problem;
  uint32_t memory;
  int64_t offset;
  Touch touch, other;
  uint64_t count = 0;
  // For a race, the line of a barrier that lies between but lacks the flag for this memory, or zero.
  uint32_t barrier = 0;
};

bool writes(Kind kind) { return kind != Kind::Read && kind != Kind::AtomicRead; }

struct Access {
  uint32_t thread, phase, site;
  uint16_t memory;
  Kind kind;
  int64_t offset;
  uint32_t size, fiber;
};

static_assert(sizeof(Finding) == 64 && sizeof(Access) == 32);

struct Region {
  char* start;
  uint64_t size;
  Space space;
  std::optional<Shadow> shadow;
  std::string name;
  uint32_t elementSize;
};

// When some threads last met, and when they last did so with a fence for each space.
struct Meetings {
  uint32_t met, fenced[spaceCount], line;

  void add(uint32_t time, uint32_t barrier, uint32_t flags) {
    met = time, line = barrier;
    for (uint32_t space = 0; space < spaceCount; space++) {
      if (flags >> space & 1) fenced[space] = time;
    }
  }

  // A read is over once its thread has reached any barrier. A write needs a fence before others are sure to see it.
  bool follow(const Touch& earlier, Space space) const {
    return earlier.time < (writes(earlier.kind) ? fenced[space] : met);
  }
};

struct Thread {
  // With the other lanes of its SIMD group.
  Meetings meetings;
  uint64_t path;
  // The line of the threadgroup barrier at which it waits, or zero.
  uint32_t barrier, flags;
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
uint32_t now, groupStart, phase, meetingTime;
Meetings groupMeetings;
Thread threads[1024];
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
  const uint32_t site = static_cast<const char*>(instruction) - library - 1;
  return {now, threadNumber(fiber), site, uint16_t(fiber), kind};
}

Touch waitOf(unsigned fiber) { return {now, threadNumber(fiber), threads[fiber].barrier, uint16_t(fiber), Kind::Read}; }

void note(const Finding& finding) {
  const auto key = std::tuple(finding.problem, finding.memory, finding.touch.site, finding.other.site);
  findings.try_emplace(key, finding).first->second.count++;
}

void settle(Kind next) {
  if (memcmp(pending->address, pending->before.data(), pending->before.size()) != 0) note(pending->finding);
  else if (next == Kind::Read && std::exchange(pending->mayAwaitRead, false)) return;
  pending.reset();
}

bool shareSimdGroup(const Touch& a, const Touch& b) { return a.fiber / 32 == b.fiber / 32; }

bool isBefore(const Touch& earlier, const Touch& touch, Space space) {
  if (earlier.kind == Kind::None || earlier.thread == touch.thread) return true;
  if (earlier.time < groupStart) return space == Threadgroup || !watchesBetweenGroups;
  return groupMeetings.follow(earlier, space) ||
         (shareSimdGroup(earlier, touch) && threads[touch.fiber].meetings.follow(earlier, space));
}

// The line of the last barrier between two touches, or zero.
uint32_t barrierBetween(const Touch& earlier, const Touch& touch) {
  if (earlier.time < groupStart) return 0;
  if (earlier.time < groupMeetings.met) return groupMeetings.line;
  const Meetings& lanes = threads[touch.fiber].meetings;
  return shareSimdGroup(earlier, touch) && earlier.time < lanes.met ? lanes.line : 0;
}

bool clashes(const Touch& earlier, const Touch& touch, Space space) {
  if (earlier.kind < Kind::AtomicRead || touch.kind < Kind::AtomicRead)
    return writes(earlier.kind) || writes(touch.kind);
  // Atomics may come in any order. But a load that waits at a barrier for the group's total must be sure to get it.
  return space == Threadgroup && touch.kind == Kind::AtomicRead && writes(earlier.kind) &&
         earlier.time < groupMeetings.met;
}

void watch(uint32_t memory, int64_t offset, uint64_t size, const Touch& touch) {
  Region& region = regions[memory];
  const Space space = region.space;
  const bool reads = touch.kind != Kind::Write && touch.kind != Kind::AtomicWrite;
  std::optional<Touch> rival;
  bool isInitialized = false;
  region.shadow->visit(offset, size, [&](Cell& cell) {
    // Even an atomic that overtook the first store would find anything there.
    if (reads && !isBefore(cell.write, touch, space)) rival = cell.write;
    for (const Touch& earlier : {cell.write, cell.others[0], cell.others[1]}) {
      if (!isBefore(earlier, touch, space) && clashes(earlier, touch, space)) rival = earlier;
    }
    const bool isFirst = space == Threadgroup && cell.initializedAt < groupStart;
    isInitialized |= !isFirst;
    if (!reads) cell.initializedAt = now;
    if (touch.kind == Kind::Write || (touch.kind == Kind::AtomicWrite && isFirst)) cell.write = touch;
    else if (isBefore(cell.others[0], touch, space)) cell.others[0] = touch;
    else if (isBefore(cell.others[1], touch, space)) cell.others[1] = touch;
  });
  if (reads && !isInitialized) note({Problem::Uninitialized, memory, offset, touch, {}});
  if (!rival) return;
  const Problem problem = rival->time < groupStart ? Problem::RaceBetweenGroups : Problem::RaceInGroup;
  const Finding race{problem, memory, offset, touch, *rival, 0, barrierBetween(*rival, touch)};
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
  counts[touch.thread][2 * (regions[memory].space == Threadgroup) + writes(touch.kind)]++;
}

std::optional<uint32_t> regionOf(const char* address) {
  for (uint32_t slot = 0; slot < bufferCount; slot++) {
    if (uint64_t(address - regions[slot].start) + bufferGap < 4 * bufferGap) return slot;
  }
  const std::optional<ThreadgroupSlot> slot = nearestThreadgroupSlot(address);
  if (!slot) return std::nullopt;
  while (regions.size() <= bufferCount + slot->number) {
    const ThreadgroupSlot next = threadgroupSlot(regions.size() - bufferCount);
    regions.push_back({next.start, next.size, Threadgroup, Shadow(next.size), next.name, next.elementSize});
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
    regions.push_back({start, size, Device, std::nullopt, "", elementSizes.at(slot)});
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
    note({Problem::OutOfBounds, *memory, offset, touch, {}});
    // The access cannot be skipped, so it is given pages that nothing else uses.
    openPages(address, size);
  } else if (region.shadow) {
    watch(*memory, offset, size, touch);
  }
}

void isTexture(const void* pixels) {
  for (uint32_t slot = 0; slot < bufferCount; slot++) {
    if (regions[slot].start == pixels) regions[slot].space = Texture;
  }
}

void groupStarts() {
  if (!grid) return;
  groupStart = ++now;
  phase = 0;
}

void lanesMeet() {
  if (grid) meetingTime = ++now;
}

void laneResumes(uint32_t line, uint32_t flags) { threads[currentFiber()].meetings.add(meetingTime, line, flags); }

uint64_t& path() { return threads[currentFiber()].path; }

void waitsAtBarrier(uint32_t line, uint32_t flags) {
  Thread& thread = threads[currentFiber()];
  thread.barrier = line, thread.flags = flags;
}

void groupMeets(unsigned count) {
  if (!grid) return;
  Thread* const end = threads + count;
  const Thread* first = std::find_if(threads, end, [](const Thread& thread) { return thread.barrier != 0; });
  if (first == end) return;
  const Thread* absent = std::find_if(threads, end, [&](const Thread& thread) {
    return thread.barrier != first->barrier || thread.path != first->path;
  });
  if (absent != end) note({Problem::DivergentBarrier, 0, 0, waitOf(first - threads), waitOf(absent - threads)});
  const uint32_t line = first->barrier;
  uint32_t flags = ~0u;
  for (Thread* thread = threads; thread < end; thread++) {
    if (std::exchange(thread->barrier, 0) != 0) flags &= thread->flags;
  }
  groupMeetings.add(++now, line, flags);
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
