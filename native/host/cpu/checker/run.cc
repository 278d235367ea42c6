#include "host/cpu/checker/run.h"

#include <map>
#include <tuple>

#include "host/cpu/faults.h"

namespace metalbook::checker {
namespace {

struct Repeats {
  Finding first;
  int64_t count, least, most;
  Box threads;
};

std::map<std::tuple<Problem, uint32_t, uint32_t, uint32_t>, Repeats> findings;

std::string json(const Touch& touch) { return jsonNumbers({int64_t(touch.kind), touch.thread, touch.site}); }

}  // namespace

const _mb_abi::Grid* grid;
const char* library;
uint32_t now, stackWatchers;

uint32_t threadNumber(unsigned fiber) {
  const unsigned* position = announcedPosition(fiber);
  return (position[2] * grid->threads[1] + position[1]) * grid->threads[0] + position[0];
}

Touch touchAt(uint32_t site, Kind kind) {
  const unsigned fiber = currentFiber();
  return {now, threadNumber(fiber), site, uint16_t(fiber), kind};
}

// A return address lies just past its call.
Touch touchAt(const void* instruction, Kind kind) {
  return touchAt(uint32_t(static_cast<const char*>(instruction) - library - 1), kind);
}

void note(const Finding& finding) {
  const auto key = std::tuple(finding.problem, finding.memory, finding.touch.site, finding.other.site);
  Repeats& repeats = findings.try_emplace(key, Repeats{finding, 0, finding.offset, finding.offset, {}}).first->second;
  repeats.count++;
  repeats.least = std::min(repeats.least, finding.offset);
  repeats.most = std::max(repeats.most, finding.offset);
  const unsigned thread = finding.touch.thread, width = grid->threads[0], height = grid->threads[1];
  const unsigned position[] = {thread % width, thread / width % height, thread / width / height};
  repeats.threads.add(position);
}

std::vector<Finding> firstFindings() {
  std::vector<Finding> all;
  for (const auto& [key, repeats] : findings) all.push_back(repeats.first);
  return all;
}

std::string findingsAsJson() {
  return jsonList(findings, [](const auto& entry) {
    const auto& [first, count, least, most, threads] = entry.second;
    const std::string numbers =
        jsonNumbers({int64_t(first.problem), first.memory, first.offset, least, most, count, first.barrier});
    return "{\"numbers\":" + numbers + ",\"touch\":" + json(first.touch) + ",\"other\":" + json(first.other) +
           ",\"details\":" + jsonNumbers(first.details) + "," + json(threads) + "}";
  });
}

}  // namespace metalbook::checker
