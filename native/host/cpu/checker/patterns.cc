#include "host/cpu/checker/patterns.h"

#include <set>
#include <unordered_map>

#include "host/cpu/faults.h"

namespace metalbook::checker::patterns {
namespace {

constexpr size_t mostSamples = 4096;

// One thread's visits to an instruction.
struct Sample {
  int64_t thread, visits, first, second, last;
};

struct Pattern {
  Box threads;
  std::vector<Sample> samples;
  // For each fiber, one more than the index of its latest sample.
  uint16_t latest[1024] = {};
};

std::unordered_map<uint64_t, Pattern> all;

uint64_t keyOf(uint32_t memory, uint32_t site) { return uint64_t(memory) << 32 | site; }

// Every access comes here, so the map has a cache before it.
Pattern& patternOf(uint64_t key) {
  static std::pair<uint64_t, Pattern*> cache[512];
  auto& entry = cache[key % std::size(cache)];
  if (!entry.second || entry.first != key) entry = {key, &all[key]};
  return *entry.second;
}

}  // namespace

void add(uint32_t memory, int64_t offset, const Touch& touch) {
  Pattern& pattern = patternOf(keyOf(memory, touch.site));
  uint16_t& latest = pattern.latest[touch.fiber];
  if (latest != 0 && pattern.samples[latest - 1].thread == touch.thread) {
    Sample& sample = pattern.samples[latest - 1];
    if (++sample.visits == 2) sample.second = offset;
    sample.last = offset;
    return;
  }
  pattern.threads.add(announcedPosition(touch.fiber));
  if (pattern.samples.size() == mostSamples) return;
  pattern.samples.push_back({touch.thread, 1, offset, offset, offset});
  latest = pattern.samples.size();
}

std::string asJson() {
  std::set<uint64_t> keys;
  for (const Finding& finding : firstFindings()) {
    for (const Touch& touch : {finding.touch, finding.other}) {
      const uint64_t key = keyOf(finding.memory, touch.site);
      if (finding.problem <= Problem::RaceBetweenGroups && all.count(key)) keys.insert(key);
    }
  }
  return jsonList(keys, [](uint64_t key) {
    const Pattern& pattern = all.at(key);
    const std::string samples = jsonList(pattern.samples, [](const Sample& sample) {
      return jsonNumbers({sample.thread, sample.visits, sample.first, sample.second, sample.last});
    });
    return "{\"memory\":" + std::to_string(key >> 32) + ",\"site\":" + std::to_string(uint32_t(key)) + "," +
           json(pattern.threads) + ",\"samples\":" + samples + "}";
  });
}

}  // namespace metalbook::checker::patterns
