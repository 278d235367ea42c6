#include "host/cuda/routines.h"

#include "host/cuda/gpu.h"

namespace metalbook::cuda {

Routine openRoutine(const Gpu& gpu, const std::string& name, const std::string& library) {
  static const std::map<std::string, Routine (*)(const Gpu&, const std::string&)> openers;
  return openers.at(name)(gpu, library);
}

}  // namespace metalbook::cuda
