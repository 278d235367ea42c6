// Waiting on a word that threads or processes share.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "common/system.h"

namespace metalbook {

using Microseconds = std::chrono::microseconds;

// A counter whose writer makes no system call unless someone sleeps on it.
struct alignas(64) Counter {
  std::atomic<uint32_t> value;
  std::atomic<uint32_t> sleepers;

  void wake() {
    if (sleepers.load() != 0) os::wakeAll(&value);
  }

  void publish(uint32_t next) {
    value.store(next);
    wake();
  }

  bool spinWhile(uint32_t seen, Microseconds limit) {
    const auto start = std::chrono::steady_clock::now();
    while (value.load() == seen) {
      const auto elapsed = std::chrono::steady_clock::now() - start;
      if (elapsed >= limit) return false;
      // The wait between two launches is shorter than this, and a system call would add to it.
      if (elapsed >= Microseconds(5)) os::relax();
    }
    return true;
  }

  // May return early.
  void sleepWhile(uint32_t seen, Microseconds limit) {
    sleepers.fetch_add(1);
    // This load is ordered after the addition, which the kernel's own need not be on Arm.
    if (value.load() == seen) os::sleepOn(&value, seen, limit.count());
    sleepers.fetch_sub(1);
  }

  void waitWhile(uint32_t seen, Microseconds spin) {
    if (spinWhile(seen, spin)) return;
    while (value.load() == seen) sleepWhile(seen, std::chrono::seconds(60));
  }
};

}  // namespace metalbook
