#include "host/cpu/checker/tracer.h"

#include <deque>
#include <map>
#include <unordered_map>

#include "host/cpu/faults.h"

namespace metalbook::checker::tracer {
namespace {

static_assert(sizeof(Access) == 40);

// A traced access that later ones may add to.
struct Recent {
  Access access;
  uint64_t number;
  // A bit for each byte of its element that it has touched, if that is as small as a vector.
  uint32_t bytes;
};

constexpr uint32_t widestVector = 16, mostRecent = 8;

// One execution of a branch by a SIMD group.
struct Execution {
  uint32_t lanes, firstWay;
  bool hasParted;
};

struct Tally {
  int64_t executions = 0, divergent = 0;
};

// In one threadgroup. Later ones are not counted.
constexpr size_t mostExecutions = 1 << 21;

uint32_t mostTraced;
std::vector<Access> accesses;
uint64_t accessCount;
// The end of one thread's unbroken run of reads, or of writes.
std::deque<Recent> recent;
// The latest vectors that were named by a cast, which a compiler may move a lane at a time.
std::deque<Access> expected;
std::vector<std::array<uint32_t, 4>> counts;
// By a hash of the branch, the path and the SIMD group. A helper that is called twice in a row has two.
std::unordered_map<uint64_t, std::vector<Execution>> executions;
std::map<uint32_t, Tally> tallies;

// The fields of a struct, one after another, count as one access. So do the lanes of a vector in any order, since each
// compiler has its own.
bool joinsRecent(const Access& next, uint32_t bytes, int64_t elementSize) {
  const int64_t end = next.offset + next.size;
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

template <class T>
std::string bytesOf(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace

void begin(uint32_t most) {
  mostTraced = most;
  counts.resize(uint64_t(grid->threads[0]) * grid->threads[1] * grid->threads[2]);
}

void groupStarts() { executions.clear(); }

void expect(uint32_t thread, uint32_t memory, int64_t offset, uint32_t size) {
  if (expected.size() == mostRecent) expected.pop_front();
  expected.push_back({thread, 0, 0, uint16_t(memory), Kind::None, offset, size, 0, 0});
}

void access(const Access& next, uint32_t elementSize, bool isThreadgroup) {
  const auto whole = std::find_if(expected.rbegin(), expected.rend(), [&](const Access& each) {
    return each.thread == next.thread && each.memory == next.memory && uint64_t(next.offset - each.offset) < each.size;
  });
  if (whole != expected.rend()) elementSize = std::max(elementSize, whole->size);
  if (!recent.empty()) {
    const Access& last = recent.back().access;
    if (last.thread != next.thread || last.phase != next.phase || last.kind != next.kind) recent.clear();
  }
  const int64_t within = next.offset % elementSize;
  const bool isInVector = elementSize <= widestVector && next.offset >= 0 && within + next.size <= elementSize;
  const uint32_t bytes = isInVector ? ((1u << next.size) - 1) << within : 0;
  if (joinsRecent(next, bytes, elementSize)) return;
  if (recent.size() == mostRecent) recent.pop_front();
  recent.push_back({next, accessCount++, bytes});
  if (accesses.size() <= mostTraced) accesses.push_back(next);
  counts[next.thread][2 * isThreadgroup + writes(next.kind)]++;
}

void branch(uint32_t token, uint32_t way, uint64_t path) {
  const uint32_t fiber = currentFiber(), lane = 1u << fiber % 32;
  const uint64_t key = path ^ (uint64_t(token) << 5 | fiber / 32) * 0xff51afd7ed558ccd;
  if (executions.size() == mostExecutions && !executions.count(key)) return;
  std::vector<Execution>& alike = executions[key];
  const auto found = std::find_if(alike.begin(), alike.end(), [&](Execution each) { return !(each.lanes & lane); });
  if (found == alike.end()) {
    alike.push_back({lane, way, false});
    tallies[token].executions++;
    return;
  }
  found->lanes |= lane;
  if (way == found->firstWay || found->hasParted) return;
  found->hasParted = true;
  tallies[token].divergent++;
}

std::string accessBytes() { return bytesOf(accesses); }
std::string countBytes() { return bytesOf(counts); }

std::string branchesAsJson() {
  return jsonList(tallies, [](const auto& entry) {
    return jsonNumbers({entry.first, entry.second.executions, entry.second.divergent});
  });
}

}  // namespace metalbook::checker::tracer
