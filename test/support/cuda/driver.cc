// A libcuda.so.1 with no GPU behind it. Its one stream is a thread, and its memory is shared files.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "threads.h"
#include "traits.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int invalidValue = 1, outOfMemory = 2, noBinary = 209, notReady = 600, illegalAddress = 700;
const size_t memoryBytes = trait("MEMORY_MIB", 4096) << 20;
const int architecture = trait("ARCHITECTURE", 70);
// Under WSL the GPU has addresses of its own for pinned memory, little can be pinned, and 4 GiB cannot be shared.
const bool isWsl = trait("WSL", 0);
const size_t mostPinned = isWsl ? 500 << 20 : ~size_t(0), mostShared = isWsl ? (size_t(4) << 30) - 1 : ~size_t(0);
// What loading a module takes of the GPU's memory, for a moment.
constexpr size_t moduleBytes = 8 << 20;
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

struct Node {
  std::function<void()> work;
  std::vector<void*> after;
};
using Graph = std::vector<Node>;

struct KernelNode {
  const Kernel* kernel;
  unsigned grid[3], block[3], sharedBytes;
  char **parameters, **extra;
};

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

  int add(std::function<void()> work) {
    if (!captured) return waitForRoom(queueLength, std::move(work));
    captured->push_back({std::move(work), latest});
    latest = {reinterpret_cast<void*>(captured->size() - 1)};
    return 0;
  }

  int finish() { return waitForRoom(1); }

  // While it is set, work goes here instead. A node's handle is its position.
  Graph* captured = nullptr;
  std::vector<void*> latest;
}& stream = *new Stream;

int mapAt(void* address, size_t size, int protection, int flags, int file) {
  return mmap(address, size, protection, flags | MAP_FIXED | MAP_NORESERVE, file, 0) == MAP_FAILED;
}

// A desktop takes its share.
std::atomic<size_t> usedBytes = trait("TAKEN_MIB", 0) << 20;

struct Pinned {
  char* alias;
  size_t size;
};
std::map<const char*, Pinned> pinned;
std::mutex pinnedMutex;

// Whether a kernel or a fill would fault at this address, which only the host has.
bool isHostOnly(const void* address) {
  std::lock_guard lock(pinnedMutex);
  return isWsl && std::any_of(pinned.begin(), pinned.end(), [&](const auto& each) {
           return size_t(static_cast<const char*>(address) - each.first) < each.second.size;
         });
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

static std::function<void()> workOf(const KernelNode& node) {
  struct alignas(32) Piece {
    char bytes[32];
  };
  std::vector<Piece> arguments(node.kernel->argumentBytes / sizeof(Piece));
  memcpy(arguments.data(), node.parameters[0], node.kernel->argumentBytes);
  return [=] {
    const auto& [kernel, grid, block, sharedBytes, parameters, extra] = node;
    // The grid ends in the address of the Progress, whose sixth word is that of the alarm. The buffers follow.
    void* const* words = reinterpret_cast<void* const*>(arguments.data());
    if (isHostOnly(static_cast<void**>(words[7])[5]) ||
        std::any_of(words, words + kernel->argumentBytes / 8, isHostOnly))
      standInFault(illegalAddress);
    standInRunGrid(kernel->entry, arguments.data(), {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]});
  };
}

extern "C" {

int cuInit() { return trait("INIT_ERROR", 0); }
int cuDriverGetVersion(int* version) { return give(version, trait("DRIVER", 12000)); }
int cuGetErrorString(int, const char** text) { return give(text, "the stand-in failed"); }
int cuDeviceGetCount(int* count) { return give(count, trait("SECOND_ARCHITECTURE", 0) ? 2 : 1); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetName(char* name) { return !strcpy(name, "CUDA stand-in"); }
int cuDeviceTotalMem_v2(size_t* bytes) { return give(bytes, memoryBytes); }

int cuMemGetInfo_v2(size_t* free, size_t* total) { return *total = memoryBytes, give(free, memoryBytes - usedBytes); }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const long own = device == 0 ? architecture : trait("SECOND_ARCHITECTURE", 0);
  const long values[][2] = {
      {2, 1024}, {3, 1024}, {4, 64}, {75, own / 10}, {76, own % 10}, {91, !isWsl}, {103, trait("SHARES", 1)}};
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
  if (size > memoryBytes - usedBytes || size > mostShared) return outOfMemory;
  *slab = memfd_create("stand-in", MFD_CLOEXEC);
  return ftruncate(*slab, size) ? outOfMemory : fault.load();
}

int cuMemRelease(long slab) { return close(slab); }
int cuMemExportToShareableHandle(int* file, long slab) { return give(file, fcntl(slab, F_DUPFD_CLOEXEC, 0)); }
int cuMemImportFromShareableHandle(long* slab, long file) { return give(slab, fcntl(file, F_DUPFD_CLOEXEC, 0)); }
int cuMemMap(void* address, size_t size, size_t, long slab) {
  usedBytes += size;
  return mapAt(address, size, PROT_NONE, MAP_SHARED, slab);
}
int cuMemSetAccess(void* address, size_t size) { return mprotect(address, size, PROT_READ | PROT_WRITE); }

int cuMemUnmap(void* address, size_t size) {
  usedBytes -= size;
  return mapAt(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

int cuMemHostRegister_v2(char* memory, size_t size) {
  std::lock_guard lock(pinnedMutex);
  size_t total = size;
  for (const auto& each : pinned) total += each.second.size;
  if (total > mostPinned) return outOfMemory;
  // With no old size, this maps the same pages a second time.
  pinned[memory] = {isWsl ? static_cast<char*>(mremap(memory, 0, size, MREMAP_MAYMOVE)) : memory, size};
  return fault;
}

int cuMemHostGetDevicePointer_v2(char** address, char* memory) {
  std::lock_guard lock(pinnedMutex);
  return pinned.count(memory) ? give(address, pinned[memory].alias) : invalidValue;
}

int cuMemHostUnregister(char* memory) {
  stream.finish();
  std::lock_guard lock(pinnedMutex);
  if (isWsl) munmap(pinned.at(memory).alias, pinned.at(memory).size);
  pinned.erase(memory);
  return fault;
}

int cuMemcpyAsync(void* to, const void* from, size_t size) {
  return stream.add([=] { memmove(to, from, size); });
}

int cuMemsetD8Async(void* to, unsigned char byte, size_t count) {
  if (isHostOnly(to)) return invalidValue;
  return stream.add([=] { memset(to, byte, count); });
}

int cuMemsetD32Async(unsigned* to, unsigned word, size_t count) {
  return stream.add([=] { std::fill_n(to, count, word); });
}

// The real one may wait for the GPU too.
int cuModuleLoad(void** module, const char* path) {
  if (stream.finish()) return fault;
  if (memoryBytes - usedBytes < moduleBytes) return outOfMemory;
  if (!(*module = dlopen(path, RTLD_NOW))) return invalidValue;
  // Machine code runs within its generation, and PTX on any later GPU. The stand-in for NVRTC makes PTX's negative.
  const int target = *static_cast<int*>(dlsym(*module, "standInTarget"));
  return abs(target) <= architecture && (target < 0 || target / 10 == architecture / 10) ? 0 : noBinary;
}

int cuModuleGetFunction(void** function, void* module) { return give(function, dlsym(module, "standInKernel")); }

// The most threads, the architecture that it was built for, or else the size of the threadgroup variables, which only
// the symbol table knows.
int cuFuncGetAttribute(int* value, int attribute, void* function) {
  if (attribute == 0) return give(value, 1024);
  Dl_info library;
  dladdr(function, &library);
  if (attribute == 5)
    return give(value, abs(*static_cast<int*>(dlsym(dlopen(library.dli_fname, RTLD_NOW), "standInTarget"))));
  const std::string file = (std::ostringstream() << std::ifstream(library.dli_fname).rdbuf()).str();
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file.data());
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(file.data() + header.e_shoff);
  const auto& table =
      *std::find_if(sections, sections + header.e_shnum, [](auto& each) { return each.sh_type == SHT_SYMTAB; });
  const char* names = file.data() + sections[table.sh_link].sh_offset;
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(file.data() + table.sh_offset);
  size_t bytes = 0;
  for (const auto& symbol : std::span(symbols, table.sh_size / sizeof *symbols)) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && strstr(names + symbol.st_name, "_mb_shared_"))
      bytes += symbol.st_size;
  }
  return give(value, bytes);
}

int cuLaunchKernel(const Kernel* kernel, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                   unsigned blockY, unsigned blockZ, unsigned, void*, char** parameters) {
  return stream.add(workOf({kernel, {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, 0, parameters, nullptr}));
}

// No kernel starts early here. The configuration begins with the grid and the block.
int cuLaunchKernelEx(const unsigned* sizes, const Kernel* kernel, char** parameters) {
  return cuLaunchKernel(kernel, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5], 0, nullptr, parameters);
}

int cuStreamBeginCapture_v2() { return stream.latest.clear(), give(&stream.captured, new Graph); }
int cuStreamEndCapture(void*, Graph** graph) { return give(graph, std::exchange(stream.captured, nullptr)); }

int cuStreamGetCaptureInfo_v2(void*, int*, void*, void*, void*** latest, size_t* count) {
  return *count = stream.latest.size(), give(latest, stream.latest.data());
}

int cuStreamUpdateCaptureDependencies(void*, void** nodes, size_t count) {
  return stream.latest.assign(nodes, nodes + count), 0;
}

int cuGraphInstantiateWithFlags(Graph** executable, Graph* graph) { return give(executable, new Graph(*graph)); }
int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph* executable) { return delete executable, 0; }

int cuGraphExecKernelNodeSetParams(Graph* executable, size_t node, const KernelNode* parameters) {
  return give(&executable->at(node).work, workOf(*parameters));
}

// A change to the graph leaves earlier launches as they were. A test can count launches by the length of a file.
int cuGraphLaunch(Graph* executable) {
  if (const char* path = getenv("STAND_IN_GRAPH_LOG")) std::ofstream(path, std::ios::app) << '.';
  return stream.add([nodes = *executable] {
    // The last nodes go first, as far as their dependencies allow, so that a missing one shows.
    std::vector<bool> isDone(nodes.size());
    const std::function<void(size_t)> run = [&](size_t index) {
      if (isDone[index]) return;
      const auto& after = nodes[index].after;
      for (size_t at = after.size(); at-- > 0;) run(reinterpret_cast<size_t>(after[at]));
      nodes[index].work();
      isDone[index] = true;
    };
    for (size_t index = nodes.size(); index-- > 0;) run(index);
  });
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
