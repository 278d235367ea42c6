// Runs the ring's commands on this machine's cores, one command at a time.
#include "host/service.h"

#include <dlfcn.h>

#include <memory>

#include "host/cpu/checker/checker.h"
#include "host/cpu/faults.h"
#include "host/cpu/recorder/recorder.h"
#include "host/cpu/threadgroup-memory.h"
#include "host/cpu/threads.h"

namespace metalbook {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;
using Entry = void (*)(const char* arguments, char* threadgroupMemory, uint64_t firstGroup, uint64_t endGroup);

// Below this much work, waking another core costs more than it saves. One that is still spinning costs far less, unless
// Node could use that core to queue more work.
constexpr double wakingNanoseconds = 10000, spinningNanoseconds = 700;
constexpr uint32_t longQueue = 4;

struct Pipeline {
  Entry entry;
  // Where its library is loaded.
  const char* base;
  const _mb_abi::LineRow* lines;
  // From the last dispatch; zero before the first.
  double nanosecondsPerThread = 0;
  // One shader may take turns at long work and short, as a sum's two passes do. Their grids tell them apart.
  struct {
    uint64_t threads;
    double nanosecondsPerThread;
  } recent[7] = {};
};

struct Host {
  Ring* ring = nullptr;
  bool checks = false;
  std::unique_ptr<Memory> memory;
  std::unique_ptr<Workers> workers;
  PipelineTable<Pipeline*> pipelines;
  unsigned dispatches = 0;
  Clock::duration busy{};

  void dispatch(Command& command) {
    const DispatchFields& fields = command.dispatch;
    alignas(64) char arguments[maxArgumentBytes];
    // The ring keeps the offsets, in case the next host has to run this again.
    memcpy(arguments, command.payload(), command.payloadBytes);
    reinterpret_cast<_mb_abi::Grid*>(arguments)->command = ++dispatches;
    _mb_abi::BufferArgument* buffers = bufferArguments(arguments);
    if (fields.flags & Guarded) {
      memory->isolate(buffers, fields.bufferCount, fields.flags & Diagnostic);
    } else {
      for (auto* buffer = buffers; buffer != buffers + fields.bufferCount; buffer++) {
        buffer->address = memory->open(reinterpret_cast<uint64_t>(buffer->address), buffer->length);
      }
    }

    Pipeline& pipeline = *pipelines.at(fields.pipeline);
    if (checks) checker::begin(arguments, fields.bufferCount, memory->gapAfter(), pipeline.base);
    recorder::begin(arguments, fields.bufferCount);
    const unsigned* size = command.grid().group_size;
    const double groupThreads = size[0] * size[1] * size[2];
    const Range whole{fields.firstGroup, fields.endGroup};
    const uint64_t threads = groupThreads * (whole.end - whole.first);
    auto& alike = pipeline.recent[threads % std::size(pipeline.recent)];
    const double groupCost =
        (alike.threads == threads ? alike.nanosecondsPerThread : pipeline.nanosecondsPerThread) * groupThreads;
    const bool isBehind = ring->submitted.value.load() - ring->completed.value.load() >= longQueue;
    const double shareNanoseconds = isBehind && workers->areAwake() ? spinningNanoseconds : wakingNanoseconds;
    const uint64_t grain = fields.flags & Diagnostic ? whole.end : groupCost > 0 ? 1 + shareNanoseconds / groupCost : 1;
    const auto start = Clock::now();
    workers->run(whole, grain, [&](Range groups) {
      announceGroups(groups);
      char* shared = resetThreadgroupMemory(fields.threadgroupBytes);
      if (!checks) return pipeline.entry(arguments, shared, groups.first, groups.end);
      for (uint64_t group = groups.first; group < groups.end; group = checker::groupAfter(group, groups.end))
        pipeline.entry(arguments, shared, group, group + 1);
    });
    const auto elapsed = Clock::now() - start;
    busy += elapsed;
    pipeline.nanosecondsPerThread = std::chrono::duration<double, std::nano>(elapsed).count() / threads;
    alike = {threads, pipeline.nanosecondsPerThread};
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
      case CommandKind::Upload: {
        const auto start = Clock::now();
        transfer(command);
        busy += Clock::now() - start;
        return;
      }
      case CommandKind::Mark:
        command.mark = {Milliseconds(Clock::now().time_since_epoch()).count(), Milliseconds(busy).count()};
        return;
      // Node reads this memory directly.
      case CommandKind::Download:
      case CommandKind::Graph:
      case CommandKind::Skip:
        return;
    }
  }

  void run(unsigned threadCount) try {
    workers = std::make_unique<Workers>(threadCount, prepareThreadForFaults);
    for (uint32_t next = ring->completed.value.load();; ring->complete(++next)) {
      ring->submitted.waitWhile(next, Workers::spin);
      execute(ring->at(next));
    }
  } catch (const std::exception& error) {
    ring->die(error.what());
  }
};

Pipeline load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "_mb_entry") : nullptr;
  if (!entry) throw std::runtime_error(dlerror());
  Dl_info info;
  dladdr(entry, &info);
  return {reinterpret_cast<Entry>(entry), static_cast<const char*>(info.dli_fbase),
          static_cast<const _mb_abi::LineRow*>(dlsym(library, "_mb_lines"))};
}

// Pairs of 32-bit words: an offset into the library, and the line of the code from there on.
std::string describeLines(const Pipeline& pipeline) {
  std::vector<uint32_t> words;
  for (const auto* row = pipeline.lines; row && row->instruction; row++) {
    words.insert(words.end(), {uint32_t(row->instruction - pipeline.base), uint32_t(row->line)});
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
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
    Pipeline* pipeline = new Pipeline(load(request.fields.at(1)));
    host->pipelines.add(number(request, 0), pipeline);
    // Threadgroup variables are the only thread-local storage that a shader has.
    return Message{{"1024", std::to_string(os::threadLocalBytes(pipeline->base))}};
  };
  handlers["lines"] = [host](const Message& request) {
    return Message{{describeLines(*host->pipelines.at(number(request, 0)))}};
  };
  handlers["check"] = [host](const Message& request) {
    std::vector<uint64_t> options;
    for (size_t field = 0; field < request.fields.size(); field++) options.push_back(number(request, field));
    checker::configure(options);
    host->checks = true;
    return Message{};
  };
  handlers["report"] = [](const Message&) { return checker::report(); };
  handlers["record"] = [](const Message& request) {
    std::vector<uint32_t> sought;
    for (size_t field = 3; field < request.fields.size(); field++) sought.push_back(number(request, field));
    recorder::configure({uint32_t(number(request, 0)), uint32_t(number(request, 1)), number(request, 2)}, sought);
    return Message{};
  };
  handlers["recording"] = [](const Message&) { return recorder::report(); };
  handlers["start"] = [host](const Message& request) {
    host->ring = &mapRing(request.descriptor);
    catchFaults(*host->ring, *host->memory);
    startThread([host, count = number(request, 0)] { host->run(count); });
    return Message{};
  };
  return handlers;
}

}  // namespace metalbook
