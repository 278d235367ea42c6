// Feeds the ring's commands to one CUDA stream, and tells Node how far the GPU has come.
#include <algorithm>
#include <deque>

#include "host/cuda/gpu.h"

namespace metalbook::cuda {
namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned maxGridHeight = 65535;
// Polling gives the lowest latency; past this, the wait is long enough that a nap is cheap beside it.
constexpr Microseconds pollLimit(5000), nap(50);

class Feeder {
 public:
  Feeder(const Gpu& gpu, Ring& ring, PipelineTable<Pipeline>& pipelines)
      : gpu(gpu), cu(gpu.driver), ring(ring), pipelines(pipelines) {}

  // Returns when a shader has strayed, and all that was launched is done.
  void run() {
    gpu.describeHost(gpu.addressOfPinned(&ring) + (addressOf(&ring.fault.kind) - addressOf(&ring)));
    next = ring.completed.value.load();
    for (;;) {
      ring.submitted.waitWhile(next, Microseconds(200));
      for (auto lastWork = Clock::now(); ring.completed.value.load() != ring.submitted.value.load();) {
        if (next != ring.submitted.value.load()) {
          do issue(ring.at(next));
          while (++next != ring.submitted.value.load());
          lastWork = Clock::now();
        }
        const uint32_t reached = progress();
        // Looked at second: a kernel that has finished has raised its alarm.
        if (ring.hasStrayed()) return drain();
        if (reached != ring.completed.value.load()) ring.complete(reached);
        if (Clock::now() - lastWork > pollLimit) ring.submitted.sleepWhile(next, nap);
      }
    }
  }

 private:
  struct PendingEvent {
    uint32_t command;
    Event event;
  };

  void launch(Command& command) {
    alignas(64) char arguments[maxArgumentBytes];
    // The ring keeps the offsets, in case the next host has to run this again.
    memcpy(arguments, command.payload(), command.payloadBytes);
    for (uint32_t slot = 0; slot < command.dispatch.bufferCount; slot++) {
      char*& address = bufferArguments(arguments)[slot].address;
      address = reinterpret_cast<char*>(gpu.address(reinterpret_cast<uint64_t>(address)));
    }
    auto& grid = *reinterpret_cast<_mb_abi::Grid*>(arguments);
    grid.command = next + 1;
    grid.threadgroup_bytes = command.dispatch.threadgroupBytes;
    grid.progress = reinterpret_cast<_mb_abi::Progress*>(gpu.progress());
    const auto [function, routine] = pipelines.at(command.dispatch.pipeline);
    if (routine) {
      stamp();
      return (*routine)(arguments);
    }
    const unsigned sharedBytes =
        command.dispatch.threadgroupBytes + (command.dispatch.flags & Guarded ? _mb_abi::guard_bytes : 0);
    // A kernel may declare the addresses of the first buffers as parameters too. The driver reads only what it
    // declares.
    void* parameters[9] = {arguments};
    for (size_t slot = 0; slot + 1 < std::size(parameters); slot++)
      parameters[slot + 1] = bufferArguments(arguments) + slot;
    const unsigned *groups = grid.groups, *size = grid.group_size;
    unsigned &y = grid.first_group[1], &z = grid.first_group[2];
    for (z = 0; z < groups[2]; z += std::min(groups[2] - z, maxGridHeight)) {
      for (y = 0; y < groups[1]; y += std::min(groups[1] - y, maxGridHeight)) {
        cu.check(cu.launch(function, groups[0], std::min(groups[1] - y, maxGridHeight),
                           std::min(groups[2] - z, maxGridHeight), size[0], size[1], size[2], sharedBytes, gpu.stream,
                           parameters, nullptr));
      }
    }
  }

  void record() {
    if (spareEvents.empty()) cu.check(cu.createEvent(&spareEvents.emplace_back(), 0));
    events.push_back({next, spareEvents.back()});
    spareEvents.pop_back();
    cu.check(cu.recordEvent(events.back().event, gpu.stream));
  }

  // Kernels stamp themselves. After a fault or a kill, the stamp says where to go on from.
  void stamp() { cu.check(cu.fillWords(gpu.progress(), next + 1, 1, gpu.stream)); }

  void issue(Command& command) {
    const auto [source, destination, length] = command.transfer;
    switch (command.kind) {
      case CommandKind::Dispatch:
        return launch(command);
      case CommandKind::Copy:
        stamp();
        return cu.check(cu.copy(gpu.copyAddress(destination), gpu.copyAddress(source), length, gpu.stream));
      case CommandKind::Fill:
        stamp();
        return cu.check(cu.fillBytes(gpu.address(destination), 0, length, gpu.stream));
      case CommandKind::Upload:
        stamp();
        return cu.check(cu.copy(gpu.copyAddress(destination), addressOf(command.payload()), length, gpu.stream));
      case CommandKind::Download:
        return cu.check(cu.copy(addressOf(command.payload()), gpu.copyAddress(source), length, gpu.stream));
      case CommandKind::Mark:
        return record();
      case CommandKind::Graph:
      case CommandKind::Skip:
        return;
    }
  }

  // How many commands are done, which also gives marks their times.
  // Times add up from one mark to the next, since a float's interval from a fixed start would lose precision.
  uint32_t progress() {
    uint32_t reached = ring.completed.value.load();
    while (!events.empty() && cu.isFinished(cu.queryEvent(events.front().event))) {
      const auto [command, event] = events.front();
      events.pop_front();
      if (lastEvent) {
        float milliseconds;
        cu.check(cu.elapsed(&milliseconds, lastEvent, event));
        clock += milliseconds;
        spareEvents.push_back(lastEvent);
      }
      lastEvent = event;
      ring.at(command).time = clock;
      reached = command + 1;
    }
    return events.empty() && cu.isFinished(cu.queryStream(gpu.stream)) ? next : reached;
  }

  // Nothing is reported complete, or Node's wait would return without the error. The stamp tells it the rest.
  void drain() {
    stamp();
    cu.check(cu.synchronize(gpu.stream));
    progress();
  }

  const Gpu& gpu;
  const Driver& cu;
  Ring& ring;
  PipelineTable<Pipeline>& pipelines;
  uint32_t next = 0;
  std::deque<PendingEvent> events;
  std::vector<Event> spareEvents;
  Event lastEvent = nullptr;
  double clock = 0;
};

}  // namespace

void runRing(const Gpu& gpu, Ring& ring, PipelineTable<Pipeline>& pipelines, Counter& starts) try {
  gpu.makeCurrent();
  Feeder feeder(gpu, ring, pipelines);
  for (uint32_t served = 0;; served++) {
    starts.waitWhile(served, Microseconds(0));
    feeder.run();
    ring.announce(FaultKind::Paused);
  }
} catch (const std::exception& error) {
  ring.die(error.what());
}

}  // namespace metalbook::cuda
