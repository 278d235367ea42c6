#include "heap.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>

namespace heap {
namespace {

// Node-API has nothing for this, and V8's headers differ with each Node. These members of v8::Isolate are the same in
// Node 20 to 26, and are looked up by name so that the addon would still load in a Node without them.
struct Isolate;
using LimitCallback = size_t (*)(void* data, size_t current, size_t initial);
using GcCallback = void (*)(Isolate*, int type, int flags);
struct SpaceStatistics {
  const char* name;
  size_t size, used, available, physical;
};

template <typename Result, typename... Parameters>
Result Call(const char* symbol, Parameters... parameters) {
  const auto function = reinterpret_cast<Result (*)(Parameters...)>(dlsym(RTLD_DEFAULT, symbol));
  return function ? function(parameters...) : Result();
}

// The allocation that is waiting must succeed, and the largest object takes 1 GiB.
constexpr size_t kLoan = size_t{1280} << 20;
// Code that nothing can stop should end this process, before it takes the whole machine's memory.
constexpr int kMostLoans = 4;
// An array grows by half each time, up to 1 GiB. So its last store but one is at least this large.
constexpr size_t kHugeObject = (size_t{1} << 30) / 9 * 4;
constexpr double kShareThatRestoresTheLimit = 0.75;
constexpr int kEveryCollection = 31;

Isolate* isolate;
int alarms = -1;
double* limitReached;
int loans;

void Raise(Alarm alarm) { [[maybe_unused]] const ssize_t written = write(alarms, &alarm, 1); }

size_t OnNearLimit(void*, size_t current, size_t initial) {
  if (loans++ == 0) Raise(Alarm::full);
  *limitReached = static_cast<double>(initial);
  return loans > kMostLoans ? current : current + kLoan;
}

void AddLimitCallback() {
  Call<void>("_ZN2v87Isolate24AddNearHeapLimitCallbackEPFmPvmmES1_", isolate, LimitCallback{OnNearLimit}, nullptr);
}

// A large object is alone in this space from its allocation until the next collection.
void BeforeCollection(Isolate*, int, int) {
  static const auto describe = reinterpret_cast<bool (*)(Isolate*, SpaceStatistics*, size_t)>(
      dlsym(RTLD_DEFAULT, "_ZN2v87Isolate22GetHeapSpaceStatisticsEPNS_19HeapSpaceStatisticsEm"));
  static size_t index = 0;
  for (SpaceStatistics space; describe && describe(isolate, &space, index); index++) {
    if (std::strcmp(space.name, "new_large_object_space") != 0) continue;
    if (space.used >= kHugeObject) Raise(Alarm::hugeObject);
    return;
  }
}

}  // namespace

void Watch(int descriptor, double* reached, bool reportsHugeObjects) {
  isolate = Call<Isolate*>("_ZN2v87Isolate10GetCurrentEv");
  if (!isolate) return;
  alarms = descriptor;
  limitReached = reached;
  AddLimitCallback();
  Call<void>("_ZN2v87Isolate36AutomaticallyRestoreInitialHeapLimitEd", isolate, kShareThatRestoresTheLimit);
  if (!reportsHugeObjects) return;
  Call<void>("_ZN2v87Isolate21AddGCPrologueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEES2_", isolate,
             GcCallback{BeforeCollection}, kEveryCollection);
}

void Rearm() {
  Call<void>("_ZN2v87Isolate27RemoveNearHeapLimitCallbackEPFmPvmmEm", isolate, LimitCallback{OnNearLimit},
             static_cast<size_t>(*limitReached));
  AddLimitCallback();
  *limitReached = 0;
  loans = 0;
}

}  // namespace heap
