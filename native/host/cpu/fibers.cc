// Runs a threadgroup's threads as fibers on one core. One SIMD group at a time runs as far as its next barrier.
#include <sys/mman.h>

#include <algorithm>

#include "host/cpu/checker/checker.h"
#include "host/cpu/context.h"
#include "host/cpu/faults.h"
#include "host/cpu/memory.h"

namespace metalbook {
namespace {

constexpr unsigned maxThreads = 1024, simdWidth = 32;
// Twice the frame that the compiler is told to allow. The odd cache lines keep the stacks out of each other's sets.
constexpr size_t stackSize = (256 << 10) + 5 * 64;

using Combine = void (*)(void* const*, unsigned);

struct Fiber {
  void* stack;
  Combine combine;
  unsigned depth, site;
};

struct Scheduler {
  Fiber fibers[maxThreads];
  void* data[maxThreads];
  char* stacks = reserve(maxThreads * stackSize, PROT_READ | PROT_WRITE);
  void* home;
  void (*body)(const void*, unsigned);
  const void* context;
  unsigned current;
  // Lanes of the SIMD group that starts at thread `base`.
  unsigned base, ready, waiting, atBarrier;

  // Releases the lanes that a GPU would run next: the most deeply nested, and of those the earliest in the source.
  void release() {
    const Fiber* lanes = fibers + base;
    const Fiber* leader = &lanes[__builtin_ctz(waiting)];
    for (unsigned rest = waiting; rest != 0; rest &= rest - 1) {
      const unsigned lane = __builtin_ctz(rest);
      const Fiber& fiber = lanes[lane];
      if (fiber.depth > leader->depth || (fiber.depth == leader->depth && fiber.site < leader->site)) {
        leader = &fiber;
        ready = 0;
      }
      if (fiber.depth == leader->depth && fiber.site == leader->site && fiber.combine == leader->combine) {
        ready |= 1u << lane;
      }
    }
    waiting &= ~ready;
    checker::lanesMeet();
    if (leader->combine) leader->combine(data + base, ready);
  }

  // Fibers hand over to each other directly, which halves the switches.
  void yield(void** from) {
    if (ready == 0 && waiting != 0) release();
    if (ready == 0) return metalbook_switch(from, home);
    current = base + __builtin_ctz(ready);
    ready &= ready - 1;
    if (from != &fibers[current].stack) metalbook_switch(from, fibers[current].stack);
  }

  void suspend() { yield(&fibers[current].stack); }
  unsigned laneBit() const { return 1u << current % simdWidth; }
};

thread_local Scheduler* scheduler;

void fiberMain() {
  scheduler->body(scheduler->context, scheduler->current);
  scheduler->suspend();
}

}  // namespace

unsigned currentFiber() { return scheduler ? scheduler->current : 0; }

}  // namespace metalbook

using namespace metalbook;

// As on a GPU, a barrier does not wait for threads that have returned.
void _mb_run_fibers(void (*body)(const void*, unsigned), const void* context, unsigned count) {
  if (!scheduler) scheduler = new Scheduler();
  Scheduler& s = *scheduler;
  s.body = body;
  s.context = context;
  unsigned alive[maxThreads / simdWidth] = {};
  for (unsigned i = 0; i < count; i++) {
    s.fibers[i] = {prepareContext(s.stacks + (i + 1) * stackSize, fiberMain), nullptr, 0, 0};
    alive[i / simdWidth] |= 1u << i % simdWidth;
  }
  checker::groupStarts(s.stacks, maxThreads * stackSize);
  for (bool more = true; more; checker::groupMeets(count)) {
    more = false;
    for (s.base = 0; s.base < count; s.base += simdWidth) {
      unsigned& lanes = alive[s.base / simdWidth];
      if (lanes == 0) continue;
      s.ready = lanes;
      s.waiting = s.atBarrier = 0;
      s.yield(&s.home);
      lanes = s.atBarrier;
      more |= lanes != 0;
    }
  }
  s.current = 0;
}

void _mb_barrier() {
  scheduler->atBarrier |= scheduler->laneBit();
  scheduler->suspend();
}

void _mb_simd(unsigned site, Combine combine, void* data) {
  Scheduler& s = *scheduler;
  s.fibers[s.current].site = site;
  s.fibers[s.current].combine = combine;
  s.data[s.current] = data;
  s.waiting |= s.laneBit();
  s.suspend();
}

void _mb_nest(unsigned site) {
  _mb_simd(site, nullptr, nullptr);
  scheduler->fibers[scheduler->current].depth++;
}

void _mb_unnest() { scheduler->fibers[scheduler->current].depth--; }

unsigned _mb_lane() { return scheduler->current % simdWidth; }
