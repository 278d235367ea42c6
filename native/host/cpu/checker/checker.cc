#include "host/cpu/checker/checker.h"

#include <string_view>
#include <utility>

#include "host/cpu/checker/locals.h"
#include "host/cpu/checker/patterns.h"
#include "host/cpu/checker/tracer.h"
#include "host/cpu/faults.h"
#include "host/cpu/threadgroup-memory.h"
#include "host/ring.h"

namespace metalbook::checker {
namespace {

// Each is the position of its bit in mem_flags.
enum Space : uint32_t { Device, Threadgroup, Texture, spaceCount };

// In the order in which kernel/backends/cpu/observation.ts sends them.
struct Options {
  // A buffer whose bit is not here is never written, and needs no shadow.
  uint64_t watchedSlots;
  bool betweenGroups;
  uint32_t mostTraced;
  // After this many accesses and branches, or after this many threadgroups, only the last one runs. Zero is no limit.
  uint64_t enoughEvents, leadingGroups;
  // The run is given up after this many accesses and branches, unless it is zero.
  uint64_t mostEvents;
  // Values that Metal leaves undefined are zero, but at these places each of their bytes is the poison.
  uint8_t poison;
  std::vector<std::pair<Problem, uint32_t>> poisoned;
  std::vector<uint32_t> elementSizes;
};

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
  // When it last read or updated an atomic.
  uint32_t usedAtomicAt;
};

// A write that raced with another is harmless if it turns out to store what was there.
struct PendingRace {
  Finding finding;
  const char* address;
  std::string before;
  // GCC announces a copy's write before its read, and only then copies.
  bool mayAwaitRead = true;
};

Options options;
uint64_t events;

std::vector<Region> regions;
uint32_t bufferCount;
uint64_t bufferGap;
uint32_t groupStart, phase, meetingTime;
Meetings groupMeetings;
Thread threads[1024];
std::optional<PendingRace> pending;

Touch waitOf(unsigned fiber) { return {now, threadNumber(fiber), threads[fiber].barrier, uint16_t(fiber), Kind::Read}; }

void countEvent() {
  if (++events == options.mostEvents) abandonDispatch();
}

void settle(Kind next) {
  if (memcmp(pending->address, pending->before.data(), pending->before.size()) != 0) note(pending->finding);
  else if (next == Kind::Read && std::exchange(pending->mayAwaitRead, false)) return;
  pending.reset();
  stackWatchers--;
}

bool shareSimdGroup(const Touch& a, const Touch& b) { return a.fiber / 32 == b.fiber / 32; }

bool isBefore(const Touch& earlier, const Touch& touch, Space space) {
  if (earlier.kind == Kind::None || earlier.thread == touch.thread) return true;
  if (earlier.time < groupStart) return space == Threadgroup || !options.betweenGroups;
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
  if (earlier.kind == Kind::AtomicReset || touch.kind == Kind::AtomicReset)
    return earlier.kind == Kind::AtomicUpdate || touch.kind == Kind::AtomicUpdate;
  // Other atomics may come in any order. But a load that waits at a barrier for the group's total must be sure to get
  // it.
  return space == Threadgroup && touch.kind == Kind::AtomicRead && writes(earlier.kind) &&
         earlier.time < groupMeetings.met;
}

void watch(uint32_t memory, int64_t offset, uint64_t size, const Touch& touch) {
  Region& region = regions[memory];
  const Space space = region.space;
  const bool reads = touch.kind != Kind::Write && touch.kind < Kind::AtomicWrite;
  std::optional<Touch> rival;
  bool isInitialized = false;
  region.shadow->visit(offset, size, [&](Cell& cell) {
    // Even an atomic that overtook the first store would find anything there.
    if (reads && cell.write.kind != Kind::AtomicReset && !isBefore(cell.write, touch, space)) rival = cell.write;
    for (const Touch& earlier : {cell.write, cell.others[0], cell.others[1]}) {
      if (!isBefore(earlier, touch, space) && clashes(earlier, touch, space)) rival = earlier;
    }
    const bool isFirst = space == Threadgroup && cell.initializedAt < groupStart;
    isInitialized |= !isFirst;
    if (!reads) cell.initializedAt = now;
    if (touch.kind >= Kind::AtomicWrite && isFirst) (cell.write = touch).kind = Kind::AtomicWrite;
    else if (touch.kind == Kind::Write || touch.kind == Kind::AtomicReset) cell.write = touch;
    else if (isBefore(cell.others[0], touch, space)) cell.others[0] = touch;
    else if (isBefore(cell.others[1], touch, space)) cell.others[1] = touch;
  });
  if (reads && !isInitialized) note({Problem::Uninitialized, memory, offset, touch, {}});
  if (!rival) return;
  const Problem problem = rival->time < groupStart ? Problem::RaceBetweenGroups : Problem::RaceInGroup;
  const Finding race{problem, memory, offset, touch, *rival, barrierBetween(*rival, touch)};
  if (touch.kind != Kind::Write || rival->kind != Kind::Write) return note(race);
  stackWatchers += !pending;
  pending = {race, region.start + offset, std::string(region.start + offset, size)};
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

// Tells a reset from other atomic stores.
Kind refined(Kind kind, Space space) {
  uint32_t& usedAt = threads[currentFiber()].usedAtomicAt;
  if (kind == Kind::AtomicRead || kind == Kind::AtomicUpdate) usedAt = now;
  const uint32_t since = space == Threadgroup ? std::max(groupStart, groupMeetings.met) : groupStart;
  return kind == Kind::AtomicWrite && usedAt < since ? Kind::AtomicReset : kind;
}

// Of all that the dispatch may have written, its log included.
uint64_t digestOfResults() {
  uint64_t digest = 0;
  for (uint32_t slot = 0; slot < bufferCount; slot++) {
    const Region& region = regions[slot];
    if (region.shadow || region.size <= 4096)
      digest = digest * 31 + std::hash<std::string_view>()({region.start, region.size});
  }
  return digest;
}

uint8_t fillingFor(Problem problem, uint32_t place) {
  const auto& chosen = options.poisoned;
  return std::count(chosen.begin(), chosen.end(), std::pair(problem, place)) ? options.poison : 0;
}

}  // namespace

const char* fiberStacks;
uint64_t fiberStackBytes;

void configure(const std::vector<uint64_t>& numbers) {
  auto next = numbers.begin();
  options.watchedSlots = *next++;
  options.betweenGroups = *next++;
  options.mostTraced = *next++;
  options.enoughEvents = *next++;
  options.leadingGroups = *next++;
  options.mostEvents = *next++;
  options.poison = *next++;
  for (uint64_t count = *next++; count > 0; count--, next += 2) options.poisoned.push_back({Problem(next[0]), next[1]});
  options.elementSizes.assign(next, numbers.end());
}

void begin(char* arguments, uint32_t count, uint64_t gap, const char* base) {
  library = base;
  bufferGap = gap;
  grid = reinterpret_cast<const _mb_abi::Grid*>(arguments);
  bufferCount = count;
  for (uint32_t slot = 0; slot < count; slot++) {
    const auto [start, size] = bufferArguments(arguments)[slot];
    regions.push_back({start, size, Device, std::nullopt, "", options.elementSizes.at(slot)});
    if (options.watchedSlots >> slot & 1) regions.back().shadow.emplace(size);
  }
  locals::begin(gap);
  if (options.mostTraced > 0) tracer::begin(options.mostTraced);
}

// The last threadgroup is where a missing guard shows.
uint64_t groupAfter(uint64_t group, uint64_t end) {
  const uint64_t next = group + 1;
  if (next + 1 < end && options.enoughEvents != 0 && events >= options.enoughEvents) options.leadingGroups = next;
  return next == options.leadingGroups ? end - 1 : next;
}

void examine(const void* place, uint64_t size, Kind kind, const void* instruction) {
  const char* address = static_cast<const char*>(place);
  if (pending) settle(kind);
  if (size == 0) return;
  const std::optional<uint32_t> memory = isOnStack(address) ? std::nullopt : regionOf(address);
  if (!memory) return locals::access(address, size, kind, instruction);
  countEvent();
  const Region& region = regions[*memory];
  const int64_t offset = address - region.start;
  const Touch touch = touchAt(instruction, refined(kind, region.space));
  if (options.mostTraced > 0) {
    tracer::access(
        {touch.thread, phase, touch.site, uint16_t(*memory), kind, offset, uint32_t(size), touch.fiber, path()},
        region.elementSize, region.space == Threadgroup);
  }
  patterns::add(*memory, offset, touch);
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

void texelIsOutside(const void* pixels, const std::array<int64_t, 6>& texelAndSize, Kind kind,
                    const void* instruction) {
  if (const std::optional<uint32_t> memory = regionOf(static_cast<const char*>(pixels)))
    note({Problem::TexelOutside, *memory, 0, touchAt(instruction, kind), {}, 0, texelAndSize});
}

void needsAlignment(const void* place, uint32_t alignment, uint32_t token, Kind kind) {
  const char* address = static_cast<const char*>(place);
  const std::optional<uint32_t> memory = regionOf(address);
  // A buffer starts anywhere here, and on a GPU at an address that suits every type.
  const int64_t offset = memory ? address - regions[*memory].start : 0;
  if (memory && options.mostTraced > 0) tracer::expect(threadNumber(currentFiber()), *memory, offset, alignment);
  if (offset % alignment != 0) note({Problem::Misaligned, *memory, offset, touchAt(token, kind), {}, 0, {alignment}});
}

void* declare(void* place, const _mb_abi::Local& declared) {
  return locals::declare(place, declared, fillingFor(Problem::UnsetLocal, declared.token));
}

void readsInactiveLane(void* result, uint32_t size, uint32_t lane, uint32_t width, uint32_t line) {
  note({Problem::InactiveLane, line, 0, touchAt(line, Kind::Read), {}, 0, {lane, width}});
  memset(result, fillingFor(Problem::InactiveLane, line), size);
}

void branch(uint32_t token, uint32_t way) {
  countEvent();
  if (options.mostTraced > 0) tracer::branch(token, way, path());
}

void groupStarts(const char* stacks, uint64_t stackBytes) {
  if (!grid) return;
  fiberStacks = stacks, fiberStackBytes = stackBytes;
  groupStart = ++now;
  phase = 0;
  tracer::groupStarts();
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
  const std::string memories = jsonList(regions, [](const Region& region) {
    return "{\"name\":\"" + region.name + "\",\"byteLength\":" + std::to_string(region.size) +
           ",\"elementSize\":" + std::to_string(region.elementSize) + "}";
  });
  const std::vector<Finding> found = firstFindings();
  const bool hasUndefined = std::any_of(found.begin(), found.end(), [](const Finding& finding) {
    return finding.problem == Problem::UnsetLocal || finding.problem == Problem::InactiveLane;
  });
  const bool wasAbandoned = options.mostEvents != 0 && events == options.mostEvents;
  const std::string json = "{\"memories\":" + memories + ",\"findings\":" + findingsAsJson() +
                           ",\"patterns\":" + patterns::asJson() + ",\"branches\":" + tracer::branchesAsJson() +
                           ",\"events\":" + std::to_string(events) +
                           ",\"leadingGroups\":" + std::to_string(options.leadingGroups) +
                           ",\"wasAbandoned\":" + (wasAbandoned ? "true" : "false") + ",\"digest\":\"" +
                           std::to_string(hasUndefined ? digestOfResults() : 0) + "\"}";
  return {{json, tracer::accessBytes(), tracer::countBytes()}};
}

}  // namespace metalbook::checker
