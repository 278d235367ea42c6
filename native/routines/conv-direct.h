// Convolution of any geometry. A task copies the windows of a few pixels into the cache, and multiplies those.
#pragma once

#include "conv-windows.h"

namespace {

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

// From the sums of a tile's pixels, in rows `pitch` apart.
__attribute__((noinline)) void writeTile(const long* targets, long count, const float* sums, long pitch, long filter,
                                         long filters, const Output& given) {
  const Output out = given;
  long f = 0;
  _Pragma("GCC unroll 1") for (; f + width <= filters; f += width) {
    const auto finish = out.finishFor(filter + f);
    UNROLLED for (int i = 0; i < tileRows; i++) {
      if (i < count) out.write(finish, load(sums + i * pitch + f), targets[i] + filter + f);
    }
  }
  if (f == filters) return;
  const auto finish = out.finishFor(filter + f, filters - f);
  _Pragma("GCC unroll 1") for (long i = 0; i < count; i++) {
    out.write(finish, load(sums + i * pitch + f), targets[i] + filter + f, filters - f);
  }
}

template <class Terms, class T>
void convolveWords(const Problem& p, Task task, const T* source, const float* weights, const Output& out,
                   float* scratch) {
  const long filter = task.next(p.filters, p.taskFilters), filters = lesser(p.taskFilters, p.filters - filter);
  const Phase x = nextPhase(p.x, p.isBackward, task), y = nextPhase(p.y, p.isBackward, task);
  const long group = task.next(p.groups, 1), first = task.rest * p.taskPixels;
  // Each pixel is then its own window.
  const auto isPlain = [](const Axis& a) {
    return a.kernel == 1 && a.stride == 1 && a.padding == 0 && a.input == a.output;
  };
  const bool isPointwise = isPlain(p.y) && isPlain(p.x);
  const bool isInPlace = isPointwise && p.sourceStep() % 1024 != 0 && msl::_mb::same<T, float>;
  const long all = p.images * y.targets * x.targets, count = lesser(p.taskPixels, all - first);
  const long taps = y.taps * x.taps, firstFilter = group * p.filters + filter;
  if (count <= 0) return;
  const Pixels pixels(p, y, x, first, isPointwise ? 0 : count);
  long targets[maxPixels];
  _Pragma("GCC unroll 1") for (long i = 0; i < count; i++) {
    targets[i] = isPointwise ? (first + i) * p.targetStep() : pixels.at[i].target;
    asm("");
  }
  const long sumPitch = windowPitch(filters), filterPitch = pitchOf(p);
  float *const panel = scratch, *const sums = panel + maxDepth * panelFilters, *const windows = sums + count * sumPitch;
  if (taps == 0) {
    clearRun(sums, sumPitch);
    for (long r = 0; r < count; r++) writeTile(targets + r, 1, sums, 0, firstFilter, filters, out);
    return;
  }
  for (long channel = 0; channel < p.channels; channel += p.blockChannels) {
    const long some = lesser(p.blockChannels, p.channels - channel), depth = taps * some;
    const bool isLast = channel + some == p.channels;
    RowsWithLookahead::Table table;
    table.aheadStep = p.channels * taps * sizeof(Element);
    int* const offsets = table.offsets;
    for (long tap = 0; tap < taps; tap++) {
      const long own = tapInKernel(p, y, x, tap / x.taps, tap % x.taps);
      const long start = p.isUnpacked ? own * panelFilters : (own * p.channels + channel) * filterPitch;
      const long step = p.isUnpacked ? p.taps() * panelFilters : filterPitch;
      _Pragma("GCC unroll 1") for (int c = 0; c < some; c++) offsets[tap * some + c] = start + c * step;
    }
    Matrix<float> left{windows, windowPitch(depth), 1};
    const T* const corner = source + first * p.sourceStep() + group * p.channels + channel;
    if (isInPlace) left = {reinterpret_cast<const float*>(corner), p.sourceStep(), 1};
    if (!isPointwise) pixels.gather(source, group * p.channels + channel, some, windows, left.rowStep);

    for (long f = 0; f < filters; f += panelFilters) {
      const long wide = lesser(panelFilters, filters - f);
      const Element* next = nullptr;
      if (p.isUnpacked) {
        const Element* const given = reinterpret_cast<const Element*>(weights);
        readWeights(p, given, {group, channel, some, filter + f, wide}, panel);
        const Element* const block = given + (firstFilter * p.channels + channel) * taps;
        next = f + wide < filters ? block + (f + wide) * p.channels * taps
               : isLast           ? given + (firstFilter + filters) * p.channels * taps
                                  : block + depth;
      }
      const float* const right = p.isUnpacked ? panel : weights + panelStart(p, group, filter + f, p.taps());
      for (long r = 0; r < count; r += tileRows) {
        const long tall = lesser(tileRows, count - r);
        // With one block of channels, every tile's sums have the same place, which stays in the cache.
        float* const tile = some == p.channels ? sums : sums + r * sumPitch + f;
        const long widened = isPointwise && !isInPlace && f == 0 ? tall : 0;
        _Pragma("GCC unroll 1") for (long i = r; i < r + widened; i++) {
          readRun(corner + i * p.sourceStep(), source + all * p.sourceStep(), some, windows + i * left.rowStep);
        }
        for (long i = 0; isLast && i < tall; i++) {
          _Pragma("GCC unroll 1") for (long at = targets[r + i] + firstFilter + f, end = at + wide; at < end;
                                       at += 64 / sizeof(Element)) {
            __builtin_prefetch(out.start + at, 1);
            if (out.residual) __builtin_prefetch(out.residual + at);
          }
        }
        const Target target{tile, sumPitch, channel > 0};
        const long ahead = r / tileRows * RowsWithLookahead::rowsAhead;
        if (next && ahead < panelFilters && wide == panelFilters && tall == tileRows) {
          table.ahead = reinterpret_cast<const char*>(next) + ahead * table.aheadStep;
          for (long v = 0; v < panelFilters; v += tileColumns) {
            multiplyTile<tileVectors>(RowsWithLookahead{right + v, &table}, left.at(r, 0), left.rowStep, 1, tall, depth,
                                      tile + v, sumPitch, channel > 0);
          }
        } else {
          multiplyFilters<Terms>(left.from(r, 0), tall, ListedRows{right, offsets}, wide, depth, target);
        }
        if (isLast) writeTile(targets + r, tall, tile, sumPitch, firstFilter + f, wide, out);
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
