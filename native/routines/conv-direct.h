// Convolution of any geometry. A task copies the windows of a few pixels into the cache, and multiplies those.
#pragma once

#include "pixels.h"

namespace {

constexpr long maxPixels = 96;

// Targets along one axis that use the same taps. Going backward with a stride, each remainder of it is such a phase.
struct Phase {
  long targets, firstTarget, targetStep, targetLength;
  long taps, firstTap, tapStep;
  // Tap j of target i reads the source at `origin + i * stride + j * spacing`.
  long origin, stride, spacing, sourceLength;
};

Phase phaseOf(const Axis& a, bool isBackward, long remainder) {
  if (!isBackward) return {a.output, 0, 1, a.output, a.kernel, 0, 1, -a.padding, a.stride, a.dilation, a.input};
  long period = 1, last = a.kernel - 1;
  while (period * a.dilation % a.stride != 0) period++;
  while (last >= 0 && (remainder + a.padding - last * a.dilation) % a.stride != 0) last--;
  const long targets = partsOf(a.input - remainder, a.stride), taps = last < 0 ? 0 : last / period + 1;
  const long origin = (remainder + a.padding - last * a.dilation) / a.stride;
  return {targets, remainder, a.stride, a.input, taps, last, -period, origin, 1, period * a.dilation / a.stride,
          a.output};
}

// A run of a phase's targets, which may span images.
struct Pixels {
  const Problem& p;
  const Phase &y, &x;
  long count;
  struct {
    long imageRow, top, side, target;
  } at[maxPixels];

  Pixels(const Problem& p, const Phase& y, const Phase& x, long first, long count) : p(p), y(y), x(x), count(count) {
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
  __attribute__((noinline)) void gather(const Element* source, long channel, long channels, float* windows,
                                        long pitch) const {
    const long step = p.sourceStep(), height = y.sourceLength, length = x.sourceLength;
    const Element* const end = source + p.images * height * length * step;
    // Neighbouring taps that take every channel are one run.
    const long together = channels == step && x.spacing == 1 ? x.taps : 1, run = together * channels;
    for (long ty = 0; ty < y.taps; ty++) {
      for (long tx = 0; tx < x.taps; tx += together) {
        const long down = ty * y.spacing, across = tx * x.spacing, pixels = count;
        float* to = windows + (ty * x.taps + tx) * channels;
        for (long i = 0; i < pixels; i++, to += pitch) {
          const long row = at[i].top + down, column = at[i].side + across;
          const long begin = greater(-column, 0) * channels, stop = lesser(length - column, together) * channels;
          if (row < 0 || row >= height || begin >= stop) {
            clearRun(to, run);
            continue;
          }
          const Element* from = source + ((at[i].imageRow + row) * length + column) * step + channel;
          clearRun(to, begin);
          readRun(from + begin, end, stop - begin, to + begin);
          clearRun(to + stop, run - stop);
        }
      }
    }
  }
};

// An odd number of cache lines spreads the rows over the cache's sets.
_MB_INLINE long windowPitch(long depth) { return ((partsOf(depth, 16) + 1) | 1) * 16; }

void packDirect(const Problem& p, Task task, const Element* weights, float* packed, float* scratch) {
  const Block b = nextBlock(p, task);
  const long taps = p.taps(), pitch = pitchOf(p);
  readWeights(p, weights, b, scratch);
  packed += panelStart(p, b.group, b.filter, taps);
  for (long tap = 0; tap < taps; tap++) {
    for (long c = 0; c < b.channels; c++) {
      const float* from = scratch + (c * taps + tap) * panelFilters;
      copyFloats(from, packed + (tap * p.channels + b.channel + c) * pitch, partsOf(b.filters, width) * width);
    }
  }
}

void convolveDirect(const Problem& p, Task task, const Element* source, const float* packed, Element* out,
                    float* scratch) {
  const long strideY = p.isBackward ? p.y.stride : 1, strideX = p.isBackward ? p.x.stride : 1;
  const long filter = task.next(p.filters, p.taskFilters), filters = lesser(p.taskFilters, p.filters - filter);
  const Phase x = phaseOf(p.x, p.isBackward, task.next(strideX, 1));
  const Phase y = phaseOf(p.y, p.isBackward, task.next(strideY, 1));
  const long group = task.next(p.groups, 1), first = task.rest * p.taskPixels;
  const long count = lesser(p.taskPixels, p.images * y.targets * x.targets - first);
  if (count <= 0) return;
  const Pixels pixels(p, y, x, first, count);
  const long taps = y.taps * x.taps, sumPitch = windowPitch(filters);
  float *const sums = scratch, *const windows = sums + count * sumPitch;
  int offsets[maxDepth];
  const auto listRows = [&](long channel, long channels) {
    for (long tap = 0; tap < taps; tap++) {
      const long own = (y.firstTap + tap / x.taps * y.tapStep) * p.x.kernel + x.firstTap + tap % x.taps * x.tapStep;
      const long pitch = pitchOf(p), start = (own * p.channels + channel) * pitch;
      for (long c = 0; c < channels; c++) offsets[tap * channels + c] = start + c * pitch;
    }
  };

  if (taps == 0) {
    clearRun(sums, count * sumPitch);
  } else if (p.isDepthwise) {
    listRows(0, 1);
    for (long done = 0; done < filters; done += panelFilters) {
      const long some = lesser(panelFilters, filters - done), pitch = windowPitch(taps * some);
      const float* weights = packed + panelStart(p, 0, filter + done, p.taps());
      pixels.gather(source, filter + done, some, windows, pitch);
      for (long i = 0; i < count; i++) {
        for (long f = 0; f < some; f += width) {
          Vector sum{};
          for (long tap = 0; tap < taps; tap++)
            sum += load(windows + i * pitch + tap * some + f) * load(weights + offsets[tap] + f);
          vectorAt(sums + i * sumPitch + done + f) = sum;
        }
      }
    }
  } else {
    for (long channel = 0; channel < p.channels; channel += p.blockChannels) {
      const long some = lesser(p.blockChannels, p.channels - channel), pitch = windowPitch(taps * some);
      listRows(channel, some);
      pixels.gather(source, group * p.channels + channel, some, windows, pitch);
      for (long f = 0; f < filters; f += panelFilters) {
        const ListedRows weights{packed + panelStart(p, group, filter + f, p.taps()), offsets};
        multiplyFilters({windows, pitch, 1}, count, weights, lesser(panelFilters, filters - f), taps * some,
                        {sums + f, sumPitch, channel > 0});
      }
    }
  }
  for (long i = 0; i < count; i++)
    writeRun(sums + i * sumPitch, filters, out + pixels.at[i].target + group * p.filters + filter);
}

void weightGradientDirect(const Problem& p, Task task, const Element* source, const Element* gradient, float* out,
                          float* scratch) {
  const Block b = nextBlock(p, task);
  const Phase y = phaseOf(p.y, false, 0), x = phaseOf(p.x, false, 0);
  const long all = p.images * y.targets * x.targets, begin = task.rest * p.taskPixels,
             end = lesser(begin + p.taskPixels, all);
  const long taps = p.taps(), depth = taps * b.channels, pitch = windowPitch(p.isDepthwise ? taps * b.filters : depth);
  const long most = p.isDepthwise ? 16 : maxPixels;
  float *const sums = scratch, *const rows = sums + depth * panelFilters,
               *const windows = rows + (maxPixels + 1) * panelFilters;
  clearRun(sums, depth * panelFilters);
  for (long first = begin; first < end; first += most) {
    const long count = lesser(most, end - first);
    const Pixels pixels(p, y, x, first, count);
    for (long i = 0; i < count; i++) {
      const Element* from = gradient + pixels.at[i].target + b.group * p.filters + b.filter;
      readRun(from, gradient + all * p.targetStep(), b.filters, rows + i * panelFilters);
    }
    if (!p.isDepthwise) {
      pixels.gather(source, b.group * p.channels + b.channel, b.channels, windows, pitch);
      multiplyFilters({windows, 1, pitch}, depth, EvenRows{rows, panelFilters}, b.filters, count,
                      {sums, panelFilters, true});
      continue;
    }
    pixels.gather(source, b.filter, b.filters, windows, pitch);
    for (long tap = 0; tap < taps; tap++) {
      for (long f = 0; f < b.filters; f += width) {
        Vector sum{};
        for (long i = 0; i < count; i++)
          sum += load(windows + i * pitch + tap * b.filters + f) * load(rows + i * panelFilters + f);
        vectorAt(sums + tap * panelFilters + f) += sum;
      }
    }
  }
  for (long tap = 0; tap < taps; tap++) {
    for (long c = 0; c < b.channels; c++) {
      copyFloats(sums + (tap * b.channels + c) * panelFilters, windows + (c * taps + tap) * panelFilters, b.filters);
    }
  }
  writeWeights(p, windows, b, task.rest, out);
}

}  // namespace
