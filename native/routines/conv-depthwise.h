// Convolution in which each channel has a kernel of its own. There are at least 16 channels, and the weights and their
// gradient are floats of [tap, channel].
#pragma once

#include "conv-direct.h"

namespace {

constexpr long maxChannels = 4096, maxTaps = 128;
constexpr int together = 8;
const Element noChannels[maxChannels] = {};

// Where each tap of a few pixels reads. Padding, and pixels past the end, read zeros.
struct Taps {
  const Element* at[maxTaps][together];

  __attribute__((noinline)) Taps(const Pixels& pixels, long first, const Element* source, long step) {
    const Phase &y = pixels.y, &x = pixels.x;
    const unsigned long height = y.sourceLength, length = x.sourceLength;
    for (long i = 0; i < together; i++) {
      const auto [imageRow, top, side, target] = pixels.at[lesser(first + i, pixels.count - 1)];
      for (long ty = 0, tap = 0; ty < y.taps; ty++) {
        const unsigned long row = top + ty * y.spacing;
        const unsigned long inside = row < height && first + i < pixels.count ? length : 0;
        const Element* line = source + (imageRow + row) * length * step;
        _Pragma("GCC unroll 1") for (unsigned long tx = 0, column = side; tx < x.taps; tx++, column += x.spacing) {
          at[tap++][i] = column < inside ? line + column * step : noChannels;
          asm("");
        }
      }
    }
  }
};

void convolveDepthwise(const Problem& p, Task task, const Element* source, const float* weights, const Output& out) {
  const Phase x = nextPhase(p.x, p.isBackward, task), y = nextPhase(p.y, p.isBackward, task);
  const long first = task.rest * p.taskPixels, channels = p.groups, count = y.taps * x.taps;
  const Pixels pixels(p, y, x, first, p.taskPixels);
  const float* kernel[maxTaps];
  for (long tap = 0; tap < count; tap++) kernel[tap] = weights + pixels.tapInKernel(tap) * channels;
  for (long done = 0; done < pixels.count; done += together) {
    const Taps taps(pixels, done, source, channels);
    for (long start = 0; start < channels; start += width) {
      // The last vector overlaps the one before.
      const long c = lesser(start, channels - width);
      Vector sums[together] = {};
      for (long tap = 0; tap < count; tap++) {
        const Vector weight = load(kernel[tap] + c);
        UNROLLED for (int i = 0; i < together; i++) sums[i] += weight * loadElements(taps.at[tap][i] + c);
      }
      const auto finish = out.finishFor(c);
      UNROLLED for (int i = 0; i < together; i++) {
        if (done + i < pixels.count) out.write(finish, sums[i], pixels.at[done + i].target + c);
      }
    }
  }
}

void weightGradientDepthwise(const Problem& p, Task task, const Element* source, const Element* gradient, float* out,
                             float* sums) {
  const Phase y = phaseOf(p.y, false, 0), x = phaseOf(p.x, false, 0);
  const long channels = p.groups, count = p.taps(), begin = task.rest * p.taskPixels;
  const long end = lesser(begin + p.taskPixels, p.images * y.targets * x.targets);
  clearRun(sums, count * (channels + width));
  for (long first = begin; first < end; first += gradientPixels) {
    const Pixels pixels(p, y, x, first, lesser(gradientPixels, end - first));
    for (long done = 0; done < pixels.count; done += together) {
      const Taps taps(pixels, done, source, channels);
      for (long start = 0; start < channels; start += width) {
        const long c = lesser(start, channels - width);
        Vector given[together];
        UNROLLED for (int i = 0; i < together; i++) {
          given[i] = loadElements((done + i < pixels.count ? gradient + pixels.at[done + i].target : noChannels) + c);
        }
        for (long tap = 0; tap < count; tap++) {
          Vector sum{};
          UNROLLED for (int i = 0; i < together; i++) sum += given[i] * loadElements(taps.at[tap][i] + c);
          vectorAt(sums + start * count + tap * width) += sum;
        }
      }
    }
  }
  for (long tap = 0; tap < count; tap++) {
    for (long start = 0; start < channels; start += width) {
      float* to = out + (task.rest * count + tap) * channels + lesser(start, channels - width);
      vectorAt(to) = load(sums + start * count + tap * width);
    }
  }
}

}  // namespace
