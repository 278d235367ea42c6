// Convolution and its gradients, on images of ELEMENT whose channels are last. kernel/ops/conv/cpu-channels-last.ts
// plans the tasks. The passes are one routine so that a network waits for one compile.
#include "conv-depthwise.h"
#include "conv-direct.h"
#include "conv-winograd.h"

namespace {

enum Pass {
  PackDirect,
  Direct,
  WeightGradientDirect,
  PackWinograd,
  Winograd,
  WeightGradientWinograd,
  Depthwise,
  WeightGradientDepthwise
};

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
  const auto floats = [all = buffers](int at, bool isThere) {
    return isThere ? reinterpret_cast<const float*>(all[at].address) : nullptr;
  };
  const Output output{out,
                      floats(2, p.hasBias),
                      floats(3, p.hasNorm),
                      floats(4, p.hasNorm),
                      floats(5, p.hasNorm),
                      floats(6, p.hasResidual),
                      p.rectifies != 0};
  for (Task task{long(first)}; task.rest < long(end); task.rest++) {
    switch (p.pass) {
      case PackDirect:
        packDirect(p, task, a, out, scratch);
        break;
      case Direct:
        convolveDirect(p, task, a, b, output, scratch);
        break;
      case WeightGradientDirect:
        weightGradientDirect(p, task, a, b, out, scratch);
        break;
      case Depthwise:
        convolveDepthwise(p, task, a, b, output);
        break;
      case WeightGradientDepthwise:
        weightGradientDepthwise(p, task, a, b, out, scratch);
        break;
      case PackWinograd:
        packWinograd(p, task, a, out, scratch);
        break;
      case Winograd:
        if (p.isUnpacked) convolveUnpackedWinograd(p, task, a, b, output, scratch);
        else convolveWinograd(p, task, a, b, output, scratch);
        break;
      case WeightGradientWinograd:
        weightGradientWinograd(p, task, a, b, out, scratch);
        break;
    }
  }
}
