// Plans and runs a graph of cuDNN's operations. kernel/ops/libraries/cudnn-graph.ts writes the graph as a list of
// numbers.
#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <sstream>

#include "host/cuda/gpu.h"

namespace metalbook::cuda {
namespace {

using Descriptor = std::shared_ptr<void>;

enum Type {
  HandleType = 0,
  BooleanType = 2,
  Int64Type = 3,
  FloatType = 4,
  PointerType = 6,
  HeuristicModeType = 8,
  NoteType = 11,
  DescriptorType = 15
};
enum Kind { EngineKind = 2, ConfigKind = 3, HeuristicKind = 4, PlanKind = 5, GraphKind = 15, PackKind = 16 };
enum Name {
  HeuristicMode = 200,
  HeuristicGraph = 201,
  HeuristicResults = 202,
  ConfigEngine = 300,
  PlanHandle = 400,
  PlanConfig = 401,
  PlanWorkspace = 402,
  GraphHandle = 800,
  GraphOperations = 801,
  PackIds = 1000,
  PackPointers = 1001,
  PackWorkspace = 1003,
  EngineNotes = 1303,
};
constexpr int fallbackHeuristic = 2, maxNotes = 32, maxConfigs = 64;
constexpr int64_t maxWorkspaceBytes = 1 << 30;

// One for the process. Plans are made on one thread and run on another, and the lock keeps those apart.
struct Cudnn {
  Library library;
  size_t (*version)() = library["cudnnGetVersion"];
  int (*createHandle)(void**) = library["cudnnCreate"];
  int (*setStream)(void*, Stream) = library["cudnnSetStream"];
  void (*lastError)(char*, size_t) = library["cudnnGetLastErrorString"];
  int (*create)(int, void**) = library["cudnnBackendCreateDescriptor"];
  int (*destroy)(void*) = library["cudnnBackendDestroyDescriptor"];
  int (*finalize)(void*) = library["cudnnBackendFinalize"];
  int (*setAttribute)(void*, int, int, int64_t, const void*) = library["cudnnBackendSetAttribute"];
  int (*getAttribute)(void*, int, int, int64_t, int64_t*, void*) = library["cudnnBackendGetAttribute"];
  int (*execute)(void*, void*, void*) = library["cudnnBackendExecute"];
  void* handle = nullptr;
  std::mutex lock;

  Cudnn(const Gpu& gpu, const std::string& path) : library(path) {
    check(createHandle(&handle));
    check(setStream(handle, gpu.stream));
  }

  void check(int status) const {
    if (status == 0) return;
    char text[400] = {};
    lastError(text, sizeof text);
    throw std::runtime_error("cuDNN status " + std::to_string(status) + ": " + text);
  }

  Descriptor make(int kind) const {
    void* raw;
    check(create(kind, &raw));
    return {raw, destroy};
  }

  template <class T>
  void set(const Descriptor& owner, int name, int type, const std::vector<T>& values) const {
    check(setAttribute(owner.get(), name, type, values.size(), values.data()));
  }

  int64_t get(const Descriptor& owner, int name, int type, int64_t most, void* values) const {
    int64_t count = 0;
    check(getAttribute(owner.get(), name, type, most, &count, values));
    return std::min(count, most);
  }
};

class Plan {
 public:
  int64_t workspaceBytes = 0;

  Plan(Cudnn& cudnn, const std::string& text) : cudnn(cudnn), numbers(text) {
    if (next() > int64_t(cudnn.version())) throw std::runtime_error("this release of cuDNN is too old");
    const int heuristic = next();
    bufferCount = next();
    scalarCount = next();
    refusedNotes = list<int>();
    for (int64_t left = next(); left > 0; left--) readDescriptor();
    const Descriptor graph = keep(GraphKind);
    cudnn.set(graph, GraphOperations, DescriptorType, descriptorList());
    cudnn.set(graph, GraphHandle, HandleType, std::vector{cudnn.handle});
    cudnn.check(cudnn.finalize(graph.get()));
    if (!choose(graph, heuristic) && !choose(graph, fallbackHeuristic))
      throw std::runtime_error("cuDNN has no suitable engine");
  }

  // The constants are a byte offset for each buffer, then the scalars, each in eight bytes.
  void run(const char* arguments) const {
    const auto* constants = routineConstants<int64_t>(arguments, bufferCount + 1);
    std::vector<int64_t> ids;
    std::vector<const void*> pointers;
    for (int64_t i = 0; i < bufferCount + scalarCount; i++) {
      ids.push_back(i + 1);
      if (i < bufferCount) pointers.push_back(routineBuffers(arguments)[i].address + constants[i]);
      else pointers.push_back(constants + i);
    }
    const Descriptor pack = cudnn.make(PackKind);
    cudnn.set(pack, PackIds, Int64Type, ids);
    cudnn.set(pack, PackPointers, PointerType, pointers);
    cudnn.set(pack, PackWorkspace, PointerType, std::vector{routineBuffers(arguments)[bufferCount].address});
    cudnn.check(cudnn.finalize(pack.get()));
    cudnn.check(cudnn.execute(cudnn.handle, plan.get(), pack.get()));
  }

 private:
  int64_t next() {
    int64_t number;
    if (!(numbers >> number)) throw std::runtime_error("a graph for cuDNN ends early");
    return number;
  }

  template <class T>
  std::vector<T> list() {
    std::vector<T> values(next());
    for (T& value : values) value = T(next());
    return values;
  }

  std::vector<void*> descriptorList() {
    std::vector<void*> values;
    for (size_t index : list<size_t>()) values.push_back(descriptors.at(index).get());
    return values;
  }

  Descriptor keep(int kind) { return descriptors.emplace_back(cudnn.make(kind)); }

  void readDescriptor() {
    const Descriptor descriptor = keep(next());
    for (int64_t left = next(); left > 0; left--) {
      const int name = next(), type = next();
      if (type == DescriptorType) cudnn.set(descriptor, name, type, descriptorList());
      else if (type == Int64Type) cudnn.set(descriptor, name, type, list<int64_t>());
      else if (type == FloatType) cudnn.set(descriptor, name, type, list<float>());
      else if (type == BooleanType) cudnn.set(descriptor, name, type, list<char>());
      else cudnn.set(descriptor, name, type, list<int>());
    }
    cudnn.check(cudnn.finalize(descriptor.get()));
  }

  bool isAcceptable(const Descriptor& config) const {
    const Descriptor engine = cudnn.make(EngineKind);
    void* raw = engine.get();
    cudnn.get(config, ConfigEngine, DescriptorType, 1, &raw);
    int notes[maxNotes];
    int* const end = notes + cudnn.get(engine, EngineNotes, NoteType, maxNotes, notes);
    return std::find_first_of(notes, end, refusedNotes.begin(), refusedNotes.end()) == end;
  }

  // Takes cuDNN's first choice that is acceptable. Timing the engines would make results differ from run to run.
  bool choose(const Descriptor& graph, int mode) {
    const Descriptor heuristic = keep(HeuristicKind);
    cudnn.set(heuristic, HeuristicGraph, DescriptorType, std::vector{graph.get()});
    cudnn.set(heuristic, HeuristicMode, HeuristicModeType, std::vector{mode});
    if (cudnn.finalize(heuristic.get()) != 0) return false;
    std::vector<Descriptor> configs;
    std::vector<void*> raw;
    while (configs.size() < maxConfigs) raw.push_back(configs.emplace_back(cudnn.make(ConfigKind)).get());
    configs.resize(cudnn.get(heuristic, HeuristicResults, DescriptorType, maxConfigs, raw.data()));
    for (const Descriptor& config : configs) {
      if (!isAcceptable(config)) continue;
      plan = cudnn.make(PlanKind);
      cudnn.set(plan, PlanConfig, DescriptorType, std::vector{config.get()});
      cudnn.set(plan, PlanHandle, HandleType, std::vector{cudnn.handle});
      if (cudnn.finalize(plan.get()) != 0) continue;
      cudnn.get(plan, PlanWorkspace, Int64Type, 1, &workspaceBytes);
      descriptors.push_back(config);
      if (workspaceBytes <= maxWorkspaceBytes) return true;
    }
    return false;
  }

  Cudnn& cudnn;
  std::istringstream numbers;
  int64_t bufferCount, scalarCount;
  std::vector<int> refusedNotes;
  std::vector<Descriptor> descriptors;
  Descriptor plan;
};

}  // namespace

// The fields are the library, the graph, and then libraries that cuDNN opens by bare name and so might not find.
Routine openCudnn(const Gpu& gpu, const std::vector<std::string>& fields, int64_t& workspaceBytes) {
  for (size_t i = 2; i < fields.size(); i++) Library companion(fields[i]);
  static Cudnn& cudnn = *new Cudnn(gpu, fields.at(0));
  const std::lock_guard planning(cudnn.lock);
  const auto plan = std::make_shared<Plan>(cudnn, fields.at(1));
  workspaceBytes = plan->workspaceBytes;
  return [plan](const char* arguments) {
    const std::lock_guard running(cudnn.lock);
    plan->run(arguments);
  };
}

}  // namespace metalbook::cuda
