// Convolution in which each channel has a kernel of its own. There are at least 16 channels. The weights' gradient is
// floats of [tap, channel].
#pragma once

#include "conv-windows.h"

namespace {

constexpr long maxChannels = 4096, maxTaps = 128;

// Images' sides are so often multiples of seven that no other length of run wastes less.
constexpr int runLength = 7, runsTogether = 2;

// One vector of channels of the source under a task's pixels, as floats, with its padding. A row has the columns of
// each remainder of the stride together, so that neighbouring pixels read neighbouring vectors.
struct Patch {
  const Phase &y, &x;
  Vector* start;
  long rows, pitch;

  Patch(const Phase& y, const Phase& x, long height, long length, float* scratch)
      : y(y),
        x(x),
        start(reinterpret_cast<Vector*>(scratch)),
        rows((height - 1) * y.stride + greater(y.taps - 1, 0) * y.spacing + 1),
        pitch(partsOf(length, runLength) * runLength + greater(x.taps - 1, 0) * x.spacing / x.stride) {}

  long offsetOf(long row, long column) const {
    return (row * x.stride + column % x.stride) * pitch + column / x.stride;
  }

  void fill(const Element* image, long step, long top, long side) const {
    for (long remainder = 0; remainder < x.stride; remainder++) {
      const long first = side + remainder, begin = lesser(partsOf(greater(-first, 0), x.stride), pitch);
      const long end = lesser(partsOf(greater(x.sourceLength - first, 0), x.stride), pitch), across = x.stride * step;
      for (long r = 0; r < rows; r++) {
        Vector* const to = start + (r * x.stride + remainder) * pitch;
        const long stop = top + r >= 0 && top + r < y.sourceLength ? end : begin;
        const Element* const from = image + ((top + r) * x.sourceLength + first) * step;
        clearRun(reinterpret_cast<float*>(to), begin * width);
        _Pragma("GCC unroll 2") for (long k = begin; k < stop; k++) {
          to[k] = load(from + k * across);
          // The next task's channels, which the processor does not foresee.
          __builtin_prefetch(from + k * across + 32, 0, 2);
        }
        clearRun(reinterpret_cast<float*>(to + stop), (pitch - stop) * width);
      }
    }
  }
};

// A task takes a block of channels, in a rectangle of one image.
void convolveDepthwise(const Problem& p, Task task, const Element* source, const Element* weights, const Output& given,
                       float* scratch) {
  const Output out = given;
  const long channels = p.groups, channel = task.next(channels, p.blockChannels), allTaps = p.taps();
  const Phase x = nextPhase(p.x, p.isBackward, task), y = nextPhase(p.y, p.isBackward, task);
  const long side = task.next(partsOf(x.targetLength, x.targetStep), p.taskColumns);
  const long top = task.next(partsOf(y.targetLength, y.targetStep), p.taskPixels / p.taskColumns), image = task.rest;
  const long length = lesser(p.taskColumns, x.targets - side);
  const long height = lesser(p.taskPixels / p.taskColumns, y.targets - top);
  if (length <= 0 || height <= 0) return;
  const Patch patch(y, x, height, length, scratch);
  const long taps = y.taps * x.taps, across = x.targetStep * channels;
  struct {
    int inPatch, inKernel;
  } places[maxTaps];
  _Pragma("GCC unroll 1") for (int ty = 0, tap = 0; ty < y.taps; ty++) {
    _Pragma("GCC unroll 1") for (int tx = 0; tx < x.taps; tx++) {
      places[tap++] = {int(patch.offsetOf(ty * y.spacing, tx * x.spacing)), int(tapInKernel(p, y, x, ty, tx))};
    }
  }
  for (long start = channel; start < lesser(channel + p.blockChannels, channels); start += width) {
    // The last vector overlaps the one before, and writes the same there.
    const long c = lesser(start, channels - width);
    float byChannel[width * (maxTaps + 1)];
    Vector kernel[maxTaps];
    readRun(weights + c * allTaps, weights + channels * allTaps, width * allTaps, byChannel);
    _Pragma("GCC unroll 1") for (long tap = 0; tap < allTaps; tap += width) {
      transposeSquare(byChannel + tap, allTaps, reinterpret_cast<float*>(kernel + tap), width);
    }
    patch.fill(source + image * y.sourceLength * x.sourceLength * channels + c, channels, y.origin + top * y.stride,
               x.origin + side * x.stride);
    const Finish finish = out.finishFor(c);
    for (long row = 0, column = 0; row < height;) {
      const Vector* corners[runsTogether];
      long targets[runsTogether], counts[runsTogether];
      UNROLLED for (int run = 0; run < runsTogether; run++) {
        corners[run] = patch.start + (row < height ? row * y.stride * x.stride * patch.pitch + column : 0);
        counts[run] = row < height ? length - column : 0;
        const long line = image * y.targetLength + y.firstTarget + (top + row) * y.targetStep;
        targets[run] = (line * x.targetLength + x.firstTarget) * channels + (side + column) * across + c;
        if ((column += runLength) >= length) column = 0, row++;
      }
      Vector sums[runsTogether][runLength] = {};
      _Pragma("GCC unroll 1") for (long tap = 0; tap < taps; tap++) {
        const Vector weight = kernel[places[tap].inKernel];
        UNROLLED for (int run = 0; run < runsTogether; run++) {
          UNROLLED for (int i = 0; i < runLength; i++) sums[run][i] += weight * corners[run][places[tap].inPatch + i];
        }
      }
      UNROLLED for (int run = 0; run < runsTogether; run++) {
        UNROLLED for (int i = 0; i < runLength; i++) {
          if (i < counts[run]) out.write(finish, sums[run][i], targets[run] + i * across);
        }
      }
    }
  }
}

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
          given[i] = load((done + i < pixels.count ? gradient + pixels.at[done + i].target : noChannels) + c);
        }
        for (long tap = 0; tap < count; tap++) {
          Vector sum{};
          UNROLLED for (int i = 0; i < together; i++) sum += given[i] * load(taps.at[tap][i] + c);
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
