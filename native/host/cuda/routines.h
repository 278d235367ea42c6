// Heavy operations that one of NVIDIA's libraries does better than a shader.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace metalbook::cuda {

struct Gpu;

// Queues work on the GPU's stream, from the ring's thread. `arguments` is laid out as for a kernel (abi.h), with device
// addresses. An exception ends the host.
using Routine = std::function<void(const char* arguments)>;

// The first setting is the library's path. Throws if it cannot be used.
Routine openRoutine(const Gpu& gpu, const std::string& name, const std::vector<std::string>& settings);

}  // namespace metalbook::cuda
