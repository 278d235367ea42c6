#include "host/cuda/routines.h"

#include "host/cuda/gpu.h"

namespace metalbook::cuda {

Routine openRoutine(const Gpu& gpu, const std::string& name, const std::vector<std::string>& settings) {
  static const std::map<std::string, Routine (*)(const Gpu&, const std::vector<std::string>&)> openers;
  return openers.at(name)(gpu, settings);
}

}  // namespace metalbook::cuda
