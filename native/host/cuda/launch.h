// One dispatch, with the addresses that the GPU understands.
#pragma once

#include <algorithm>

#include "host/cuda/gpu.h"

namespace metalbook::cuda {

class Launch {
 public:
  // A kernel writes `stamp` to the Progress at `progress` as it starts.
  Launch(const Gpu& gpu, Command& command, Address progress, uint32_t stamp)
      : gpu(gpu),
        sharedBytes(command.dispatch.threadgroupBytes + (command.dispatch.flags & Guarded ? _mb_abi::guard_bytes : 0)) {
    // The ring keeps the offsets, in case the next host has to run this again.
    memcpy(arguments, command.payload(), command.payloadBytes);
    for (uint32_t slot = 0; slot < command.dispatch.bufferCount; slot++) {
      char*& address = bufferArguments(arguments)[slot].address;
      address = reinterpret_cast<char*>(gpu.address(reinterpret_cast<uint64_t>(address)));
    }
    grid().command = stamp;
    grid().threadgroup_bytes = command.dispatch.threadgroupBytes;
    grid().progress = reinterpret_cast<_mb_abi::Progress*>(progress);
    grid().first_group[1] = grid().first_group[2] = 0;
    // A kernel may declare the addresses of the first buffers as parameters too. The driver reads only what it
    // declares.
    for (size_t slot = 0; slot + 1 < std::size(parameters); slot++)
      parameters[slot + 1] = bufferArguments(arguments) + slot;
  }

  static bool takesOneLaunch(const _mb_abi::Grid& grid) {
    return grid.groups[1] <= maxGridHeight && grid.groups[2] <= maxGridHeight;
  }

  void queue(const Pipeline& pipeline) {
    if (pipeline.routine) return (*pipeline.routine)(arguments);
    const unsigned *groups = grid().groups, *size = grid().group_size;
    unsigned &y = grid().first_group[1], &z = grid().first_group[2];
    for (z = 0; z < groups[2]; z += std::min(groups[2] - z, maxGridHeight)) {
      for (y = 0; y < groups[1]; y += std::min(groups[1] - y, maxGridHeight)) {
        gpu.driver.check(gpu.driver.launch(pipeline.function, groups[0], std::min(groups[1] - y, maxGridHeight),
                                           std::min(groups[2] - z, maxGridHeight), size[0], size[1], size[2],
                                           sharedBytes, gpu.stream, parameters, nullptr));
      }
    }
  }

  // NVIDIA's programmatic dependent launch, for a kernel that takes one launch and waits for earlier ones by itself.
  void queueEarly(Function function) {
    static const LaunchAttribute early{programmaticSerialization, 1};
    const unsigned *groups = grid().groups, *size = grid().group_size;
    const LaunchConfig config{
        {groups[0], groups[1], groups[2]}, {size[0], size[1], size[2]}, sharedBytes, gpu.stream, &early, 1};
    // Drivers before CUDA 12 may lack it.
    Result (*launchWith)(const LaunchConfig*, Function, void**, void**) = gpu.driver.library["cuLaunchKernelEx"];
    gpu.driver.check(launchWith(&config, function, parameters, nullptr));
  }

  // For a kernel that takes one launch. It points into this object.
  KernelNode asNode(Function function) {
    const unsigned *groups = grid().groups, *size = grid().group_size;
    return {function, {groups[0], groups[1], groups[2]}, {size[0], size[1], size[2]}, sharedBytes, parameters, nullptr};
  }

 private:
  static constexpr unsigned maxGridHeight = 65535;

  _mb_abi::Grid& grid() { return *reinterpret_cast<_mb_abi::Grid*>(arguments); }

  const Gpu& gpu;
  const unsigned sharedBytes;
  alignas(64) char arguments[maxArgumentBytes];
  void* parameters[9] = {arguments};
};

// Queues a Copy, a Fill, an Upload or a Download.
inline void queueTransfer(const Gpu& gpu, Command& command) {
  const Driver& cu = gpu.driver;
  const auto [source, destination, length] = command.transfer;
  if (command.kind == CommandKind::Fill) return cu.check(cu.fillBytes(gpu.address(destination), 0, length, gpu.stream));
  const Address payload = addressOf(command.payload());
  cu.check(cu.copy(command.kind == CommandKind::Download ? payload : gpu.copyAddress(destination),
                   command.kind == CommandKind::Upload ? payload : gpu.copyAddress(source), length, gpu.stream));
}

}  // namespace metalbook::cuda
