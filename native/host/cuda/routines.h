// Heavy operations that one of NVIDIA's libraries does better than a shader.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "metal_stdlib/runtime/abi.h"

namespace metalbook::cuda {

struct Gpu;

// Queues work on the GPU's stream, from the ring's thread. `arguments` is laid out as for a kernel (abi.h), with device
// addresses. An exception ends the host.
using Routine = std::function<void(const char* arguments)>;

inline const _mb_abi::BufferArgument* routineBuffers(const char* arguments) {
  return reinterpret_cast<const _mb_abi::BufferArgument*>(arguments + sizeof(_mb_abi::Grid));
}

template <class Constants>
const Constants* routineConstants(const char* arguments, size_t bufferCount) {
  return reinterpret_cast<const Constants*>(routineBuffers(arguments) + (bufferCount + 1) / 2 * 2);
}

// The first field is the library's path. Each throws if the library cannot do the work.
Routine openCublas(const Gpu& gpu, const std::vector<std::string>& fields);
// Its last buffer is scratch memory of `workspaceBytes`.
Routine openCudnn(const Gpu& gpu, const std::vector<std::string>& fields, int64_t& workspaceBytes);

}  // namespace metalbook::cuda
