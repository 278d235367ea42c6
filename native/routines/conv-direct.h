// Convolution of any geometry. A task copies the windows of a few pixels into the cache, and multiplies those.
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

_MB_INLINE Phase nextPhase(const Axis& a, bool isBackward, Task& task) {
  return phaseOf(a, isBackward, task.next(isBackward ? a.stride : 1, 1));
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

  long tapInKernel(long tap) const {
    return (y.firstTap + tap / x.taps * y.tapStep) * p.x.kernel + x.firstTap + tap % x.taps * x.tapStep;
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

// An odd number of cache lines spreads the rows over the cache's sets.
_MB_INLINE long windowPitch(long depth) { return ((partsOf(depth, 16) + 1) | 1) * 16; }

#ifdef IN_PAIRS
using PixelTerms = PairTerms;
#else
using PixelTerms = FloatTerms;
#endif
constexpr bool hasPairs = !msl::_mb::same<PixelTerms, FloatTerms>;

// Whether two neighbouring channels pass for one, whose elements are words. Every block of channels is then even.
_MB_INLINE bool hasPairedChannels(const Problem& p) { return hasPairs && p.channels % 2 == 0 && p.taps() <= 64; }

_MB_INLINE Problem inWords(Problem p) {
  p.channels /= 2, p.blockChannels /= 2;
  return p;
}

// Makes words from two rows of floats that were bfloats.
_MB_INLINE void pairRows(const float* low, const float* high, long count, float* to) {
  for (long i = 0; i < count; i += width) vectorAt(to + i) = Vector(Words(load(low + i)) >> 16 | Words(load(high + i)));
}

void packDirect(const Problem& p, Task task, const Element* weights, float* packed, float* scratch) {
  const Block b = nextBlock(p, task);
  const long taps = p.taps(), pitch = pitchOf(p), inWord = hasPairedChannels(p) ? 2 : 1;
  readWeights(p, weights, b, scratch);
  packed += panelStart(p, b.group, b.filter, taps) / inWord;
  for (long tap = 0; tap < taps; tap++) {
    float* to = packed + (tap * p.channels + b.channel) / inWord * pitch;
    for (long c = 0; c < b.channels; c += inWord, to += pitch) {
      const float* from = scratch + (c * taps + tap) * panelFilters;
      if (inWord == 2) pairRows(from, from + taps * panelFilters, b.filters, to);
      else copyFloats(from, to, partsOf(b.filters, width) * width);
    }
  }
}

// From the sums of some pixels, in rows `pitch` apart.
__attribute__((noinline)) void writePixels(const Pixels& pixels, long first, long count, const float* sums, long pitch,
                                           long filter, long filters, const Output& given) {
  const Output out = given;
  long f = 0;
  for (; f + width <= filters; f += width) {
    const auto finish = out.finishFor(filter + f);
    _Pragma("GCC unroll 1") for (long i = 0; i < count; i++) {
      out.write(finish, load(sums + i * pitch + f), pixels.at[first + i].target + filter + f);
    }
  }
  _Pragma("GCC unroll 1") for (; f < filters; f++) {
    const auto finish = out.finishFor<float>(filter + f);
    _Pragma("GCC unroll 1") for (long i = 0; i < count; i++) {
      out.write(finish, sums[i * pitch + f], pixels.at[first + i].target + filter + f);
    }
  }
}

template <class Terms, class T>
void convolveWords(const Problem& p, Task task, const T* source, const float* weights, const Output& out,
                   float* scratch) {
  const long filter = task.next(p.filters, p.taskFilters), filters = lesser(p.taskFilters, p.filters - filter);
  const Phase x = nextPhase(p.x, p.isBackward, task), y = nextPhase(p.y, p.isBackward, task);
  const long group = task.next(p.groups, 1), first = task.rest * p.taskPixels;
  const Pixels pixels(p, y, x, first, p.taskPixels);
  const long count = pixels.count, taps = y.taps * x.taps, firstFilter = group * p.filters + filter;
  if (count <= 0) return;
  const long sumPitch = windowPitch(filters), filterPitch = pitchOf(p);
  float *const panel = scratch, *const sums = panel + maxDepth * panelFilters, *const windows = sums + count * sumPitch;
  if (taps == 0) {
    clearRun(sums, count * sumPitch);
    return writePixels(pixels, 0, count, sums, sumPitch, firstFilter, filters, out);
  }
  // Each pixel is then its own window.
  const auto isPlain = [](const Axis& a) {
    return a.kernel == 1 && a.stride == 1 && a.padding == 0 && a.input == a.output;
  };
  const bool isInPlace = p.sourceStep() % 1024 != 0 && msl::_mb::same<T, float> && isPlain(p.y) && isPlain(p.x);
  for (long channel = 0; channel < p.channels; channel += p.blockChannels) {
    const long some = lesser(p.blockChannels, p.channels - channel), depth = taps * some;
    const bool isLast = channel + some == p.channels;
    RowsWithLookahead::Table table;
    table.aheadStep = p.channels * taps * sizeof(float);
    int* const offsets = table.offsets;
    for (long tap = 0; tap < taps; tap++) {
      const long own = pixels.tapInKernel(tap);
      const long start = p.isUnpacked ? own * panelFilters : (own * p.channels + channel) * filterPitch;
      const long step = p.isUnpacked ? p.taps() * panelFilters : filterPitch;
      for (int c = 0; c < some; c++) offsets[tap * some + c] = start + c * step;
    }
    Matrix<float> left{windows, windowPitch(depth), 1};
    const T* const corner = source + first * p.sourceStep() + group * p.channels + channel;
    if (isInPlace) left = {reinterpret_cast<const float*>(corner), p.sourceStep(), 1};
    else pixels.gather(source, group * p.channels + channel, some, windows, left.rowStep);

    for (long f = 0; f < filters; f += panelFilters) {
      const long wide = lesser(panelFilters, filters - f);
      const float* next = nullptr;
      if (p.isUnpacked) {
        readWeights(p, reinterpret_cast<const Element*>(weights), {group, channel, some, filter + f, wide}, panel);
        const float* const block = weights + (firstFilter * p.channels + channel) * taps;
        next = f + wide < filters ? block + (f + wide) * p.channels * taps
               : isLast           ? weights + (firstFilter + filters) * p.channels * taps
                                  : block + depth;
      }
      const float* const right = p.isUnpacked ? panel : weights + panelStart(p, group, filter + f, p.taps());
      for (long r = 0; r < count; r += tileRows) {
        const long tall = lesser(tileRows, count - r);
        // With one block of channels, every tile's sums have the same place, which stays in the cache.
        float* const tile = some == p.channels ? sums : sums + r * sumPitch + f;
        for (long i = 0; isLast && i < tall; i++) {
          for (long at = pixels.at[r + i].target + firstFilter + f, end = at + wide; at < end; at += 16) {
            __builtin_prefetch(out.start + at, 1);
            if (out.residual) __builtin_prefetch(out.residual + at);
          }
        }
        const Target target{tile, sumPitch, channel > 0};
        const long ahead = r / tileRows * RowsWithLookahead::rowsAhead;
        if (next && ahead < panelFilters) {
          table.ahead = reinterpret_cast<const char*>(next) + ahead * table.aheadStep;
          multiplyFilters(left.from(r, 0), tall, RowsWithLookahead{right, &table}, wide, depth, target);
        } else {
          multiplyFilters<Terms>(left.from(r, 0), tall, ListedRows{right, offsets}, wide, depth, target);
        }
        if (isLast) writePixels(pixels, r, tall, tile, sumPitch, firstFilter + f, wide, out);
      }
    }
  }
}

void convolveDirect(const Problem& p, Task task, const Element* source, const float* weights, const Output& out,
                    float* scratch) {
  if constexpr (hasPairs) {
    const float* words = reinterpret_cast<const float*>(source);
    if (hasPairedChannels(p)) return convolveWords<PixelTerms>(inWords(p), task, words, weights, out, scratch);
  }
  convolveWords<FloatTerms>(p, task, source, weights, out, scratch);
}

// Leaves in the first half of the rows the words of all of them.
void pairPixels(float* rows, long count, long length, long pitch) {
  if (count % 2 != 0) clearRun(rows + count * pitch, length);
  for (long i = 0; i < count; i += 2) pairRows(rows + i * pitch, rows + (i + 1) * pitch, length, rows + i / 2 * pitch);
}

void weightGradientDirect(const Problem& p, Task task, const Element* source, const Element* gradient, float* out,
                          float* scratch) {
  const Block b = nextBlock(p, task);
  const Phase y = phaseOf(p.y, false, 0), x = phaseOf(p.x, false, 0);
  const long all = p.images * y.targets * x.targets, begin = task.rest * p.taskPixels,
             end = lesser(begin + p.taskPixels, all);
  const long taps = p.taps(), depth = taps * b.channels, pitch = windowPitch(depth);
  float *const sums = scratch, *const rows = sums + depth * panelFilters,
               *const windows = rows + (gradientPixels + 1) * panelFilters;
  for (long first = begin; first < end; first += gradientPixels) {
    const long count = lesser(gradientPixels, end - first);
    const Pixels pixels(p, y, x, first, count);
    for (long i = 0; i < count; i++) {
      const Element* from = gradient + pixels.at[i].target + b.group * p.filters + b.filter;
      readRun(from, gradient + all * p.targetStep(), b.filters, rows + i * panelFilters);
    }
    pixels.gather(source, b.group * p.channels + b.channel, b.channels, windows, pitch);
    if (hasPairs) pairPixels(rows, count, b.filters, panelFilters), pairPixels(windows, count, depth, pitch);
    multiplyFilters<PixelTerms>({windows, 1, pitch}, depth, EvenRows{rows, panelFilters}, b.filters,
                                hasPairs ? partsOf(count, 2) : count, {sums, panelFilters, first > begin});
  }
  for (long tap = 0; tap < taps; tap++) {
    for (long c = 0; c < b.channels; c++) {
      copyFloats(sums + (tap * b.channels + c) * panelFilters, windows + (c * taps + tap) * panelFilters, b.filters);
    }
  }
  writeWeights(p, windows, b, task.rest, out);
}

}  // namespace
