// Waiting on a word that threads or processes share.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>

namespace metalbook {

using Microseconds = std::chrono::microseconds;

// A counter whose writer makes no system call unless someone sleeps on it.
struct alignas(64) Counter {
  std::atomic<uint32_t> value;
  std::atomic<uint32_t> sleepers;

  void wake() {
    if (sleepers.load() != 0) syscall(SYS_futex, &value, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }

  void publish(uint32_t next) {
    value.store(next);
    wake();
  }

  // Yields while it spins, because the writer may need this very core.
  bool spinWhile(uint32_t seen, Microseconds limit) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    while (value.load() == seen) {
      if (std::chrono::steady_clock::now() >= deadline) return false;
      sched_yield();
    }
    return true;
  }

  // May return early.
  void sleepWhile(uint32_t seen, Microseconds limit) {
    const timespec timeout{limit.count() / 1000000, limit.count() % 1000000 * 1000};
    sleepers.fetch_add(1);
    syscall(SYS_futex, &value, FUTEX_WAIT, seen, &timeout, nullptr, 0);
    sleepers.fetch_sub(1);
  }

  void waitWhile(uint32_t seen, Microseconds spin) {
    if (spinWhile(seen, spin)) return;
    while (value.load() == seen) sleepWhile(seen, std::chrono::seconds(60));
  }
};

}  // namespace metalbook
