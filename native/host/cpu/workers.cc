#include "host/cpu/workers.h"

#include <algorithm>

#include "host/cpu/threads.h"

namespace metalbook {
namespace {

constexpr Microseconds spin(100);
// Several shares a thread even out groups of unequal cost.
constexpr uint64_t sharesPerThread = 16;

}  // namespace

Workers::Workers(unsigned count, void (*prepare)()) : count(count) {
  prepare();
  for (unsigned i = 1; i < count; i++) {
    startThread([this, prepare] {
      prepare();
      help();
    });
  }
}

void Workers::help() {
  for (uint32_t seen = 0;;) {
    round.waitWhile(seen, spin);
    seen = round.value.load();
    takeShares();
  }
}

void Workers::takeShares() {
  for (int64_t left; (left = sharesLeft.fetch_sub(1)) > 0;) {
    const uint32_t total = shareCount;
    const uint64_t first = range.first + (total - left) * share;
    (*task)({first, std::min(first + share, range.end)});
    if (sharesDone.value.fetch_add(1) + 1 == total) sharesDone.wake();
  }
}

void Workers::run(Range whole, uint64_t grain, const Task& work) {
  const uint64_t size = whole.end - whole.first;
  if (size <= grain) return work(whole);
  task = &work;
  range = whole;
  share = std::max(grain, size / (count * sharesPerThread));
  shareCount = (size + share - 1) / share;
  sharesDone.value.store(0);
  sharesLeft.store(shareCount);
  round.publish(round.value.load() + 1);
  takeShares();
  for (uint32_t done; (done = sharesDone.value.load()) != shareCount;) sharesDone.waitWhile(done, spin);
}

}  // namespace metalbook
