// Shares a range of work among all cores.
#pragma once

#include <functional>
#include <vector>

#include "common/futex.h"

namespace metalbook {

struct Range {
  uint64_t first, end;
};

class Workers {
 public:
  // How long a thread looks for work before it sleeps. It outlasts one of Node's minor collections.
  static constexpr Microseconds spin{400};

  using Task = std::function<void(Range)>;

  // The calling thread is one of the `count`. Each calls `prepare` once.
  Workers(unsigned count, void (*prepare)());

  // Returns when all of `range` is done. `grain` is the least that is worth handing to another thread.
  void run(Range range, uint64_t grain, const Task& task);

  // Whether the helpers would start on new work without being woken.
  bool areAwake() const { return round.sleepers.load() == 0; }

 private:
  // A thread takes its own shares first, which are neighbours, so that it reads memory in order.
  struct alignas(64) Queue {
    // Counts down, so a helper that wakes late finds nothing to take and nobody waits for it.
    std::atomic<int64_t> sharesLeft{0};
  };

  void help(unsigned own);
  void takeShares(unsigned own);
  uint64_t firstShareOf(uint64_t owner) const { return (owner * shareCount + count - 1) / count; }

  unsigned count;
  const Task* task = nullptr;
  Range range{};
  uint64_t share = 0;
  uint32_t shareCount = 0;
  std::vector<Queue> queues;
  Counter sharesDone{};
  Counter round{};
};

}  // namespace metalbook
