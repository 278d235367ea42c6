// Runs a grid a block at a time, and a block's threads as fibers that meet in warps and at barriers.
#include "threads.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr unsigned maxThreads = 1024, warpSize = 32;
constexpr size_t stackBytes = 256 << 10;
constexpr int launchFailed = 719;

enum class State { exited, ready, asksActive, meets, atBarrier };

struct Fiber {
  State state;
  bool hasStack;
  jmp_buf resume, idle;
  dim3 position;
  const void* site;
  unsigned mask, word;
  unsigned words[warpSize];
};

Fiber fibers[maxThreads];
Fiber* current;
jmp_buf scheduler;
void (*kernel)(const void*);
const void* kernelArguments;
char* const stacks = static_cast<char*>(
    mmap(nullptr, maxThreads* stackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

void yield(State state) {
  current->state = state;
  if (_setjmp(current->resume) == 0) _longjmp(scheduler, 1);
}

void live() {
  if (_setjmp(current->idle) == 0) kernel(kernelArguments);
  for (;;) {
    yield(State::exited);
    kernel(kernelArguments);
  }
}

void resume(Fiber& fiber) {
  current = &fiber;
  threadIdx = fiber.position;
  if (_setjmp(scheduler) != 0) return;
  if (fiber.hasStack) _longjmp(fiber.resume, 1);
  fiber.hasStack = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks + (&fiber - fibers) * stackBytes, 0, stackBytes};
  makecontext(&context, live, 0);
  setcontext(&context);
}

template <class Test>
unsigned lanesWhere(Fiber* warp, Test test) {
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < warpSize; lane++) lanes |= unsigned(test(warp[lane])) << lane;
  return lanes;
}

// False if no lane of the warp can go on.
bool release(Fiber* warp) {
  const unsigned exited = lanesWhere(warp, [](Fiber& lane) { return lane.state == State::exited; });
  for (State waiting : {State::meets, State::asksActive}) {
    for (Fiber* first = warp; first < warp + warpSize; first++) {
      if (first->state != waiting) continue;
      const unsigned together = lanesWhere(warp, [&](Fiber& lane) {
        return lane.state == waiting && (waiting == State::meets ? lane.mask == first->mask : lane.site == first->site);
      });
      if (waiting == State::meets && (first->mask & ~together & ~exited) != 0) continue;
      for (unsigned lane = 0; lane < warpSize; lane++) {
        if (!(together >> lane & 1)) continue;
        for (unsigned other = 0; other < warpSize; other++) {
          warp[lane].words[other] = together >> other & 1 ? warp[other].word : 0;
        }
        warp[lane].mask = together;
        warp[lane].state = State::ready;
      }
      return true;
    }
  }
  return false;
}

void runBlock(unsigned count) {
  Fiber* const end = fibers + count;
  for (Fiber* fiber = fibers; fiber < end; fiber++) fiber->state = State::ready;
  for (;;) {
    for (Fiber* warp = fibers; warp < end; warp += warpSize) {
      do {
        for (Fiber* lane = warp; lane < warp + warpSize; lane++) {
          if (lane->state == State::ready) resume(*lane);
        }
      } while (release(warp));
    }
    if (std::all_of(fibers, end, [](Fiber& fiber) { return fiber.state == State::exited; })) return;
    for (Fiber* fiber = fibers; fiber < end; fiber++) {
      // A GPU would hang here.
      if (fiber->state == State::meets) standInFault(launchFailed);
      if (fiber->state == State::atBarrier) fiber->state = State::ready;
    }
  }
}

}  // namespace

unsigned standInLane() { return (current - fibers) % warpSize; }

unsigned standInActiveLanes() {
  current->site = __builtin_return_address(0);
  yield(State::asksActive);
  return current->mask;
}

const unsigned* standInMeet(unsigned mask, unsigned word) {
  current->mask = mask;
  current->word = word;
  yield(State::meets);
  return current->words;
}

void standInBarrier() { yield(State::atBarrier); }

void standInExit() { _longjmp(current->idle, 1); }

bool standInIsOnStack(const void* address) {
  return uintptr_t(static_cast<const char*>(address) - stacks) < maxThreads * stackBytes;
}

void standInRunGrid(void (*entry)(const void*), const void* arguments, dim3 grid, dim3 block) {
  kernel = entry;
  kernelArguments = arguments;
  gridDim = grid;
  blockDim = block;
  const unsigned count = block.x * block.y * block.z;
  for (unsigned i = 0; i < count; i++) fibers[i].position = {i % block.x, i / block.x % block.y, i / block.x / block.y};
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++) {
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) runBlock(count);
    }
  }
}
