#include "host/cpu/workers.h"

#include <algorithm>

#include "host/cpu/threads.h"

namespace metalbook {
namespace {

// Several shares a thread even out groups of unequal cost.
constexpr uint64_t sharesPerThread = 16;

}  // namespace

Workers::Workers(unsigned count, void (*prepare)()) : count(count), queues(count) {
  prepare();
  for (unsigned own = 1; own < count; own++) {
    startThread([this, prepare, own] {
      prepare();
      help(own);
    });
  }
}

void Workers::help(unsigned own) {
  for (uint32_t seen = 0;;) {
    round.waitWhile(seen, spin);
    seen = round.value.load();
    takeShares(own);
  }
}

void Workers::takeShares(unsigned own) {
  uint32_t done = 0;
  for (unsigned turn = 0; turn < count; turn++) {
    const unsigned owner = (own + turn) % count;
    std::atomic<int64_t>& sharesLeft = queues[owner].sharesLeft;
    for (int64_t left; sharesLeft.load() > 0 && (left = sharesLeft.fetch_sub(1)) > 0; done++) {
      const uint64_t first = range.first + (firstShareOf(owner + 1) - left) * share;
      (*task)({first, std::min(first + share, range.end)});
    }
  }
  if (done == 0) return;
  const uint32_t total = shareCount;
  if (sharesDone.value.fetch_add(done) + done == total) sharesDone.wake();
}

void Workers::run(Range whole, uint64_t grain, const Task& work) {
  const uint64_t size = whole.end - whole.first;
  if (size <= grain) return work(whole);
  task = &work;
  range = whole;
  share = std::max(grain, size / (count * sharesPerThread));
  shareCount = (size + share - 1) / share;
  sharesDone.value.store(0, std::memory_order_relaxed);
  for (unsigned owner = 0; owner < count; owner++) {
    queues[owner].sharesLeft.store(firstShareOf(owner + 1) - firstShareOf(owner), std::memory_order_release);
  }
  round.publish(round.value.load() + 1);
  takeShares(0);
  for (uint32_t done; (done = sharesDone.value.load()) != shareCount;) sharesDone.waitWhile(done, spin);
}

}  // namespace metalbook
