// Launches the commands after a Graph command as one CUDA graph.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/cuda/gpu.h"

namespace metalbook::cuda {

class Graphs {
 public:
  Graphs(const Gpu& gpu, Ring& ring, PipelineTable<Pipeline>& pipelines) : gpu(gpu), ring(ring), pipelines(pipelines) {}

  // `header` is the number of the Graph command. False if its commands are to be launched one by one this time.
  bool launch(uint32_t header);

 private:
  struct Node {
    // Null for what cannot be given other arguments: a library's work, or a transfer.
    Function function;
    GraphNode handle;
    std::string arguments;
  };

  struct Captured {
    std::vector<Node> nodes;
    Graph graph = nullptr;
    GraphExec executable = nullptr;
    // The commands that are not our kernels: as they were captured, and as they were last time.
    std::string fixed, lastFixed;
    bool hasFailed = false;
    uint64_t lastUse = 0;
  };

  Captured& find(uint32_t header);
  void capture(Captured& captured, uint32_t first);
  void destroy(Captured& captured);
  Address progressFor(size_t index) const;

  const Gpu& gpu;
  Ring& ring;
  PipelineTable<Pipeline>& pipelines;
  std::map<uint32_t, Captured> byId;
  uint64_t clock = 0;
};

}  // namespace metalbook::cuda
