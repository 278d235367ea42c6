// Convolution and its gradients, on images of ELEMENT whose channels are last. kernel/ops/conv/cpu-channels-last.ts
// plans the tasks. Each METHOD is a build of its own, and so is its weights' gradient, since inference needs few of
// them.
#include "conv-depthwise.h"
#include "conv-direct.h"
#include "conv-winograd.h"

namespace {

enum Method { direct, winograd, depthwise };

struct Address {
  char* address;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
};

}  // namespace

// The buffers are a pass's two operands, the five of `Output`, and the result.
void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<8, Problem>*>(arguments);
  SCRATCH(float, scratch, maxScratch);
  const Address a{(char*)buffers[0].address}, b{(char*)buffers[1].address}, out{(char*)buffers[7].address};
  const auto elements = [all = buffers](int at, bool isThere) {
    return isThere ? reinterpret_cast<const Element*>(all[at].address) : nullptr;
  };
  const Output output{out,
                      elements(2, p.hasBias),
                      elements(3, p.hasNorm),
                      elements(4, p.hasNorm),
                      elements(5, p.hasNorm),
                      elements(6, p.hasResidual),
                      p.least,
                      p.most};
  for (Task task{long(first)}; task.rest < long(end); task.rest++) {
    if constexpr (IS_GRADIENT) {
      constexpr auto gradient = METHOD == direct     ? weightGradientDirect
                                : METHOD == winograd ? weightGradientWinograd
                                                     : weightGradientDepthwise;
      gradient(p, task, a, b, out, scratch);
    } else if constexpr (METHOD == depthwise) {
      convolveDepthwise(p, task, a, b, output, scratch);
    } else if constexpr (METHOD == direct) {
      if (p.packs) packDirect(p, task, a, out, scratch);
      else convolveDirect(p, task, a, b, output, scratch);
    } else {
      if (p.packs) packWinograd(p, task, a, out, scratch);
      else if (p.isUnpacked) convolveUnpackedWinograd(p, task, a, b, output, scratch);
      else convolveWinograd(p, task, a, b, output, scratch);
    }
  }
}
