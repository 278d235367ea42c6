// A libcuda.so.1 with no GPU behind it. Its one stream is a thread, and its memory is shared files.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "threads.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int outOfMemory = 2, notReady = 600, illegalAddress = 700;
constexpr size_t memoryBytes = size_t(4) << 30;
// A launch waits while this many are queued, as the real driver's does.
constexpr size_t queueLength = 1024;
// Long enough for interrupts to land in.
constexpr std::chrono::milliseconds contextTime(100);

struct Event {
  std::atomic<bool> isReached;
  Clock::time_point time;
};

struct Kernel {
  void (*entry)(const void*);
  unsigned argumentBytes;
};

// A fault fails every later call.
std::atomic<int> fault;

struct Stream {
  std::mutex mutex;
  std::condition_variable changed;
  // The first is the one that runs.
  std::deque<std::function<void()>> queue;

  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return !queue.empty(); });
      const auto& work = queue.front();
      lock.unlock();
      work();
      lock.lock();
      queue.pop_front();
      changed.notify_all();
    }
  }

  int waitForRoom(size_t length, std::function<void()> work = nullptr) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return fault || queue.size() < length; });
    if (work) queue.push_back(std::move(work));
    changed.notify_all();
    return fault;
  }

  int add(std::function<void()> work) { return waitForRoom(queueLength, std::move(work)); }
  int finish() { return waitForRoom(1); }
}& stream = *new Stream;

int mapAt(void* address, size_t size, int protection, int flags, int file) {
  return mmap(address, size, protection, flags | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED;
}

template <class T, class Value>
int give(T* result, Value value) {
  *result = value;
  return fault;
}

}  // namespace

void standInFault(int error) {
  {
    std::lock_guard lock(stream.mutex);
    fault = error;
  }
  stream.changed.notify_all();
  for (;;) pause();
}

extern "C" {

int cuInit() { return 0; }
int cuDriverGetVersion(int* version) { return give(version, 12000); }
int cuGetErrorString(int, const char** text) { return give(text, "the stand-in failed"); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device) { return give(device, 0); }
int cuDeviceGetName(char* name) { return !strcpy(name, "CUDA stand-in"); }
int cuDeviceTotalMem_v2(size_t* bytes) { return give(bytes, memoryBytes); }

// Compute capability 7.0, which has no matrix instructions that we use.
int cuDeviceGetAttribute(int* value, int attribute) {
  const int values[][2] = {{2, 1024}, {3, 1024}, {4, 64}, {75, 7}, {76, 0}, {91, 1}, {103, 1}};
  for (const auto [known, answer] : values) {
    if (known == attribute) return give(value, answer);
  }
  return 1;
}

int cuDevicePrimaryCtxRetain() {
  std::this_thread::sleep_for(contextTime);
  signal(SIGSEGV, [](int) { standInFault(illegalAddress); });
  return 0;
}

int cuCtxSetCurrent() { return 0; }

int cuMemAddressReserve(void** address, size_t size) {
  return give(address, mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

int cuMemCreate(long* slab, size_t size) {
  if (size > memoryBytes) return outOfMemory;
  *slab = memfd_create("stand-in", MFD_CLOEXEC);
  return ftruncate(*slab, size) ? outOfMemory : fault.load();
}

int cuMemRelease(long slab) { return close(slab); }
int cuMemExportToShareableHandle(int* file, long slab) { return give(file, fcntl(slab, F_DUPFD_CLOEXEC, 0)); }
int cuMemImportFromShareableHandle(long* slab, long file) { return give(slab, fcntl(file, F_DUPFD_CLOEXEC, 0)); }
int cuMemMap(void* address, size_t size, size_t, long slab) {
  return mapAt(address, size, PROT_NONE, MAP_SHARED, slab);
}
int cuMemSetAccess(void* address, size_t size) { return mprotect(address, size, PROT_READ | PROT_WRITE); }
int cuMemUnmap(void* address, size_t size) { return mapAt(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1); }
int cuMemHostRegister_v2() { return fault; }
int cuMemHostUnregister() { return stream.finish(); }

int cuMemcpyAsync(void* to, const void* from, size_t size) {
  return stream.add([=] { memmove(to, from, size); });
}

int cuMemsetD8Async(void* to, unsigned char byte, size_t count) {
  return stream.add([=] { memset(to, byte, count); });
}

int cuMemsetD32Async(unsigned* to, unsigned word, size_t count) {
  return stream.add([=] { std::fill_n(to, count, word); });
}

// The real one may wait for the GPU too.
int cuModuleLoad(void** module, const char* path) {
  if (stream.finish()) return fault;
  return !(*module = dlopen(path, RTLD_NOW));
}

int cuModuleGetFunction(void** function, void* module) { return give(function, dlsym(module, "standInKernel")); }
int cuFuncGetAttribute(int* value, int attribute) { return give(value, attribute == 0 ? 1024 : 0); }

int cuLaunchKernel(const Kernel* kernel, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                   unsigned blockY, unsigned blockZ, unsigned, void*, char** parameters) {
  struct alignas(32) Piece {
    char bytes[32];
  };
  std::vector<Piece> arguments(kernel->argumentBytes / sizeof(Piece));
  memcpy(arguments.data(), parameters[0], kernel->argumentBytes);
  return stream.add(
      [=] { standInRunGrid(kernel->entry, arguments.data(), {gridX, gridY, gridZ}, {blockX, blockY, blockZ}); });
}

int cuStreamCreate() {
  std::thread([] { stream.serve(); }).detach();
  return 0;
}

int cuStreamQuery() {
  std::this_thread::yield();
  std::lock_guard lock(stream.mutex);
  return fault ? fault.load() : stream.queue.empty() ? 0 : notReady;
}

int cuStreamSynchronize() { return stream.finish(); }
int cuEventCreate(Event** event) { return give(event, new Event()); }

int cuEventRecord(Event* event) {
  event->isReached = false;
  return stream.add([=] {
    event->time = Clock::now();
    event->isReached = true;
  });
}

int cuEventQuery(Event* event) { return fault ? fault.load() : event->isReached ? 0 : notReady; }

int cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return give(milliseconds, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}
}
