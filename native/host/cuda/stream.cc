// Feeds the ring's commands to one CUDA stream, and tells Node how far the GPU has come.
#include <deque>

#include "host/cuda/graphs.h"
#include "host/cuda/launch.h"

namespace metalbook::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// Polling gives the lowest latency; past this, the wait is long enough that a nap is cheap beside it.
constexpr Microseconds pollLimit(5000), nap(50);

class Feeder {
 public:
  Feeder(const Gpu& gpu, Ring& ring, PipelineTable<Pipeline>& pipelines)
      : gpu(gpu), cu(gpu.driver), ring(ring), pipelines(pipelines), graphs(gpu, ring, pipelines) {}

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

  void record() {
    if (spareEvents.empty()) cu.check(cu.createEvent(&spareEvents.emplace_back(), 0));
    events.push_back({next, spareEvents.back()});
    spareEvents.pop_back();
    cu.check(cu.recordEvent(events.back().event, gpu.stream));
  }

  void issue(Command& command) {
    switch (command.kind) {
      case CommandKind::Dispatch: {
        const Pipeline pipeline = pipelines.at(command.dispatch.pipeline);
        if (pipeline.routine) gpu.stamp(next);
        return Launch(gpu, command, gpu.progress(), next + 1).queue(pipeline);
      }
      case CommandKind::Copy:
      case CommandKind::Fill:
      case CommandKind::Upload:
        gpu.stamp(next);
        return queueTransfer(gpu, command);
      case CommandKind::Download:
        return queueTransfer(gpu, command);
      case CommandKind::Mark:
        return record();
      case CommandKind::Graph:
        if (graphs.launch(next)) next += command.graph.count;
        return;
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
      ring.at(command).mark.time = clock;
      reached = command + 1;
    }
    return events.empty() && cu.isFinished(cu.queryStream(gpu.stream)) ? next : reached;
  }

  // Nothing is reported complete, or Node's wait would return without the error. The stamp tells it the rest.
  void drain() {
    gpu.stamp(next);
    cu.check(cu.synchronize(gpu.stream));
    progress();
  }

  const Gpu& gpu;
  const Driver& cu;
  Ring& ring;
  PipelineTable<Pipeline>& pipelines;
  Graphs graphs;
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
