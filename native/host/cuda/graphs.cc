#include "host/cuda/graphs.h"

#include <set>
#include <string_view>

#include "host/cuda/launch.h"

namespace metalbook::cuda {
namespace {

constexpr size_t mostGraphs = 64;
constexpr unsigned replaceDependencies = 1;

std::string_view bytesOf(Command& command) {
  return {reinterpret_cast<const char*>(&command), sizeof command + command.payloadBytes};
}

// Code for an older GPU has no instruction to wait with, even if this GPU runs it. Graphs allow it from CUDA 12.3.
bool canStartEarly(const Driver& cu, Function function) {
  int version, target;
  cu.check(cu.version(&version));
  cu.check(cu.functionAttribute(&target, functionTarget, function));
  return version >= 12030 && target >= 90;
}

}  // namespace

// Only the first command stamps the real Progress, so the next host starts again from there.
Address Graphs::progressFor(size_t index) const { return index == 0 ? gpu.progress() : gpu.idleProgress(); }

Graphs::Captured& Graphs::find(uint32_t header) {
  const auto [id, count] = ring.at(header).graph;
  if (byId.count(id) == 0 && byId.size() == mostGraphs) {
    const auto oldest = std::min_element(byId.begin(), byId.end(),
                                         [](auto& a, auto& b) { return a.second.lastUse < b.second.lastUse; });
    destroy(oldest->second);
    byId.erase(oldest);
  }
  Captured& captured = byId[id];
  captured.lastUse = ++clock;
  for (size_t index = captured.nodes.size(); index < count; index++) {
    Command& command = ring.at(header + 1 + index);
    const bool isOneKernel = command.kind == CommandKind::Dispatch && Launch::takesOneLaunch(command.grid());
    captured.nodes.push_back({isOneKernel ? pipelines.at(command.dispatch.pipeline).function : nullptr, nullptr, {}});
  }
  return captured;
}

void Graphs::destroy(Captured& captured) {
  // The driver keeps what is still running.
  if (captured.executable) gpu.driver.check(gpu.driver.destroyExecutable(captured.executable));
  if (captured.graph) gpu.driver.check(gpu.driver.destroyGraph(captured.graph));
  captured.executable = nullptr;
  captured.graph = nullptr;
}

void Graphs::capture(Captured& captured, uint32_t first) {
  const Driver& cu = gpu.driver;
  destroy(captured);
  const std::lock_guard lock(gpu.captureMutex);
  // The socket's thread may load a kernel meanwhile, which only this mode allows.
  cu.check(cu.beginCapture(gpu.stream, relaxedCapture));
  // For each command, the nodes that it ends with. A library may add several.
  std::vector<std::vector<GraphNode>> ends;
  std::set<GraphNode> unfollowed;
  const auto follow = [&](const std::set<GraphNode>& nodes) {
    std::vector list(nodes.begin(), nodes.end());
    if (!list.empty()) cu.check(cu.captureAfter(gpu.stream, list.data(), list.size(), replaceDependencies));
    for (GraphNode node : list) unfollowed.erase(node);
  };
  const auto* waits = reinterpret_cast<const uint16_t*>(ring.at(first - 1).payload());
  try {
    for (size_t index = 0; index < captured.nodes.size(); index++) {
      const bool startsEarly = *waits++;
      std::set<GraphNode> earlier;
      for (size_t left = *waits++; left > 0; left--, waits++) earlier.insert(ends[*waits].begin(), ends[*waits].end());
      follow(earlier);
      Command& command = ring.at(first + index);
      if (command.kind == CommandKind::Dispatch) {
        const Pipeline pipeline = pipelines.at(command.dispatch.pipeline);
        Launch launch(gpu, command, progressFor(index), first + 1);
        if (startsEarly && captured.nodes[index].function && canStartEarly(cu, pipeline.function))
          launch.queueEarly(pipeline.function);
        else launch.queue(pipeline);
      } else if (command.kind != CommandKind::Skip) {
        queueTransfer(gpu, command);
      }
      int status;
      const GraphNode* latest;
      size_t count;
      cu.check(cu.captureInfo(gpu.stream, &status, nullptr, nullptr, &latest, &count));
      ends.emplace_back(latest, latest + count);
      unfollowed.insert(latest, latest + count);
      Node& node = captured.nodes[index];
      if (!node.function) continue;
      node.handle = latest[0];
      node.arguments = bytesOf(command);
    }
    // A capture ends with all of its branches joined.
    follow(unfollowed);
  } catch (const std::runtime_error&) {
    // A library may refuse to be captured. If the GPU has faulted, the plain launches say so.
    captured.hasFailed = true;
  }
  captured.hasFailed |= cu.endCapture(gpu.stream, &captured.graph) != 0;
  captured.hasFailed = captured.hasFailed || cu.instantiate(&captured.executable, captured.graph, 0) != 0;
}

bool Graphs::launch(uint32_t header) {
  const Driver& cu = gpu.driver;
  const uint32_t first = header + 1;
  Captured& captured = find(header);
  if (captured.hasFailed) return false;
  std::string fixed;
  for (size_t index = 0; index < captured.nodes.size(); index++) {
    if (!captured.nodes[index].function) fixed += bytesOf(ring.at(first + index));
  }
  if (!captured.executable || fixed != captured.fixed) {
    // Capturing takes far longer than launching, so it waits until the addresses have settled.
    const bool hasSettled = fixed == captured.lastFixed;
    captured.lastFixed = fixed;
    if (!hasSettled) return false;
    capture(captured, first);
    if (captured.hasFailed) return false;
    captured.fixed = fixed;
  }
  captured.lastFixed = std::move(fixed);

  for (size_t index = 0; index < captured.nodes.size(); index++) {
    Node& node = captured.nodes[index];
    Command& command = ring.at(first + index);
    if (!node.function || (index > 0 && node.arguments == bytesOf(command))) continue;
    Launch changed(gpu, command, progressFor(index), first + 1);
    const KernelNode parameters = changed.asNode(node.function);
    cu.check(cu.setKernelNode(captured.executable, node.handle, &parameters));
    node.arguments = bytesOf(command);
  }
  if (!captured.nodes[0].function) gpu.stamp(first);
  cu.check(cu.launchGraph(captured.executable, gpu.stream));
  return true;
}

}  // namespace metalbook::cuda
