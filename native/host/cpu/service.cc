// Runs the ring's commands on this machine's cores, one command at a time.
#include "host/service.h"

#include <dlfcn.h>
#include <link.h>

#include <memory>
#include <thread>

#include "host/cpu/checker/checker.h"
#include "host/cpu/faults.h"
#include "host/cpu/threadgroup-memory.h"

namespace metalbook {
namespace {

using Clock = std::chrono::steady_clock;
using Entry = void (*)(const char* arguments, char* threadgroupMemory, uint64_t firstGroup, uint64_t endGroup);

// Below this much work, waking another core costs more than it saves.
constexpr double shareNanoseconds = 10000;

struct Pipeline {
  Entry entry;
  // From the last dispatch; zero before the first.
  double nanosecondsPerThread = 0;
};

struct Host {
  Ring* ring = nullptr;
  bool checks = false;
  std::unique_ptr<Memory> memory;
  std::unique_ptr<Workers> workers;
  PipelineTable<Pipeline*> pipelines;

  void dispatch(Command& command) {
    const DispatchFields& fields = command.dispatch;
    alignas(64) char arguments[maxArgumentBytes];
    // The ring keeps the offsets, in case the next host has to run this again.
    memcpy(arguments, command.payload(), command.payloadBytes);
    _mb_abi::BufferArgument* buffers = bufferArguments(arguments);
    if (fields.flags & Guarded) {
      memory->isolate(buffers, fields.bufferCount, fields.flags & Diagnostic);
    } else {
      for (auto* buffer = buffers; buffer != buffers + fields.bufferCount; buffer++) {
        buffer->address = memory->open(reinterpret_cast<uint64_t>(buffer->address), buffer->length);
      }
    }

    Pipeline& pipeline = *pipelines.at(fields.pipeline);
    if (checks) checker::begin(arguments, fields.bufferCount, reinterpret_cast<void*>(pipeline.entry));
    const unsigned* size = command.grid().group_size;
    const double groupThreads = size[0] * size[1] * size[2];
    const double groupCost = pipeline.nanosecondsPerThread * groupThreads;
    const Range whole{fields.firstGroup, fields.endGroup};
    const uint64_t grain = fields.flags & Diagnostic ? whole.end : groupCost > 0 ? 1 + shareNanoseconds / groupCost : 1;
    const auto start = Clock::now();
    workers->run(whole, grain, [&](Range groups) {
      announceGroups(groups);
      pipeline.entry(arguments, resetThreadgroupMemory(fields.threadgroupBytes), groups.first, groups.end);
    });
    const std::chrono::duration<double, std::nano> elapsed = Clock::now() - start;
    pipeline.nanosecondsPerThread = elapsed.count() / (groupThreads * (whole.end - whole.first));
  }

  void transfer(Command& command) {
    const auto [sourceOffset, destinationOffset, length] = command.transfer;
    char* to = memory->open(destinationOffset, length);
    if (command.kind == CommandKind::Upload) return (void)memcpy(to, command.payload(), length);
    const char* from = command.kind == CommandKind::Copy ? memory->open(sourceOffset, length) : nullptr;
    workers->run({0, length}, 256 << 10, [&](Range part) {
      if (from) memcpy(to + part.first, from + part.first, part.end - part.first);
      else memset(to + part.first, 0, part.end - part.first);
    });
  }

  void execute(Command& command) {
    switch (command.kind) {
      case CommandKind::Dispatch:
        return dispatch(command);
      case CommandKind::Copy:
      case CommandKind::Fill:
      case CommandKind::Upload:
        return transfer(command);
      case CommandKind::Mark:
        command.time = std::chrono::duration<double, std::milli>(Clock::now().time_since_epoch()).count();
        return;
      // Node reads this memory directly.
      case CommandKind::Download:
      case CommandKind::Skip:
        return;
    }
  }

  void run(unsigned threadCount) try {
    workers = std::make_unique<Workers>(threadCount, prepareThreadForFaults);
    for (uint32_t next = ring->completed.value.load();; ring->complete(++next)) {
      ring->submitted.waitWhile(next, Microseconds(100));
      execute(ring->at(next));
    }
  } catch (const std::exception& error) {
    ring->die(error.what());
  }
};

// Threadgroup variables are the only thread-local storage that a shader has.
size_t threadgroupBytes(const std::string& path) {
  struct Search {
    const std::string& path;
    size_t bytes;
  } search{path, 0};
  const auto visit = [](dl_phdr_info* library, size_t, void* raw) {
    Search& search = *static_cast<Search*>(raw);
    if (search.path != library->dlpi_name) return 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
      if (library->dlpi_phdr[i].p_type == PT_TLS) search.bytes = library->dlpi_phdr[i].p_memsz;
    }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.bytes;
}

}  // namespace

Handlers cpuService() {
  auto host = std::make_shared<Host>();
  Handlers handlers;
  handlers["open"] = [host](const Message& request) {
    host->memory = std::make_unique<Memory>(request.descriptor, number(request, 0));
    return Message{};
  };
  handlers["load"] = [host](const Message& request) {
    const std::string& path = request.fields.at(1);
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library ? dlsym(library, "_mb_entry") : nullptr;
    if (!entry) throw std::runtime_error(dlerror());
    host->pipelines.add(number(request, 0), new Pipeline{reinterpret_cast<Entry>(entry)});
    return Message{{"1024", std::to_string(threadgroupBytes(path))}};
  };
  handlers["check"] = [host](const Message& request) {
    std::vector<uint32_t> elementSizes;
    for (size_t field = 3; field < request.fields.size(); field++) elementSizes.push_back(number(request, field));
    checker::configure(number(request, 0), number(request, 1), number(request, 2), elementSizes);
    host->checks = true;
    return Message{};
  };
  handlers["report"] = [](const Message&) { return checker::report(); };
  handlers["start"] = [host](const Message& request) {
    host->ring = &mapRing(request.descriptor);
    catchFaults(*host->ring, *host->memory);
    std::thread([host, count = number(request, 0)] { host->run(count); }).detach();
    return Message{};
  };
  return handlers;
}

}  // namespace metalbook
