// Where the windows of a run of pixels lie.
#pragma once

#include "pixels.h"

namespace {

// A task of the weights' gradient takes fewer at a time.
constexpr long maxPixels = 210, gradientPixels = 96;

// Targets along one axis that use the same taps. Going backward with a stride, each remainder of it is such a phase.
struct Phase {
  long targets, firstTarget, targetStep, targetLength;
  long taps, firstTap, tapStep;
  // Tap j of target i reads the source at `origin + i * stride + j * spacing`.
  long origin, stride, spacing, sourceLength;
};

inline Phase phaseOf(const Axis& a, bool isBackward, long remainder) {
  if (!isBackward) return {a.output, 0, 1, a.output, a.kernel, 0, 1, -a.padding, a.stride, a.dilation, a.input};
  long period = 1, last = a.kernel - 1;
  while (period * a.dilation % a.stride != 0) period++;
  while (last >= 0 && (remainder + a.padding - last * a.dilation) % a.stride != 0) last--;
  const long targets = partsOf(a.input - remainder, a.stride), taps = last < 0 ? 0 : last / period + 1;
  const long origin = (remainder + a.padding - last * a.dilation) / a.stride;
  return {targets, remainder, a.stride, a.input, taps, last, -period, origin, 1, period * a.dilation / a.stride,
          a.output};
}

_MB_INLINE Phase nextPhase(const Axis& a, bool isBackward, Task& task) {
  return phaseOf(a, isBackward, task.next(isBackward ? a.stride : 1, 1));
}

_MB_INLINE long tapInKernel(const Problem& p, const Phase& y, const Phase& x, long down, long across) {
  return (y.firstTap + down * y.tapStep) * p.x.kernel + x.firstTap + across * x.tapStep;
}

// A run of up to `most` of a phase's targets, which may span images.
struct Pixels {
  const Problem& p;
  const Phase &y, &x;
  long count;
  struct {
    long imageRow, top, side, target;
  } at[maxPixels];

  __attribute__((noinline)) Pixels(const Problem& p, const Phase& y, const Phase& x, long first, long most)
      : p(p), y(y), x(x), count(lesser(most, p.images * y.targets * x.targets - first)) {
    if (count <= 0) return;
    long column = first % x.targets, row = first / x.targets % y.targets, image = first / x.targets / y.targets;
    for (long i = 0; i < count; i++) {
      const long targetRow = image * y.targetLength + y.firstTarget + row * y.targetStep;
      at[i] = {image * y.sourceLength, y.origin + row * y.stride, x.origin + column * x.stride,
               (targetRow * x.targetLength + x.firstTarget + column * x.targetStep) * p.targetStep()};
      if (++column < x.targets) continue;
      column = 0;
      if (++row == y.targets) row = 0, image++;
    }
  }

  // Writes [tap, channel] for each pixel, in rows `pitch` apart, which have a vector to spare.
  template <class T>
  __attribute__((noinline)) void gather(const T* source, long channel, long channels, float* windows,
                                        long pitch) const {
    const long step = p.sourceStep(), height = y.sourceLength, length = x.sourceLength;
    const T* const end = source + p.images * height * length * step;
    // Neighbouring taps that take every channel are one run.
    const long together = channels == step && x.spacing == 1 ? x.taps : 1, run = together * channels;
    for (long ty = 0; ty < y.taps; ty++) {
      for (long tx = 0; tx < x.taps; tx += together) {
        const long down = ty * y.spacing, across = tx * x.spacing, pixels = count;
        float* to = windows + (ty * x.taps + tx) * channels;
        for (long i = 0; i < pixels; i++, to += pitch) {
          const long row = at[i].top + down, column = at[i].side + across;
          const T* from = source + ((at[i].imageRow + row) * length + column) * step + channel;
          if (row >= 0 && row < height && column >= 0 && column + together <= length) {
            readRun(from, end, run, to);
            continue;
          }
          const long begin = greater(-column, 0) * channels, stop = lesser(length - column, together) * channels;
          if (row < 0 || row >= height || begin >= stop) {
            clearRun(to, run);
            continue;
          }
          clearRun(to, begin);
          readRun(from + begin, end, stop - begin, to + begin);
          clearRun(to + stop, run - stop);
        }
      }
    }
  }
};

}  // namespace
