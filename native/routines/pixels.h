// What the passes of conv-channels-last.h share: the problem, and moving runs of channels to and from floats.
#pragma once

#include "halves.h"
#include "tile.h"

#if IS_BFLOAT && defined(__AVX512BF16__)
#define IN_PAIRS 1
#include "pairs.h"
#endif

namespace {

using Element = ELEMENT;
constexpr bool isFloat = sizeof(Element) == 4;

struct Axis {
  long input, output, kernel, stride, dilation, padding;
};

// A pass reads a source image and writes a target. Going backward, those are the convolution's output and input.
struct Problem {
  long packs, isBackward, images, groups;
  // The source's and the target's, in one group.
  long channels, filters;
  // A task's share. Winograd's passes count tiles in place of pixels. Only depthwise ones have columns.
  long taskPixels, taskColumns, taskFilters, blockChannels;
  // Whether a task reads the weights as the caller has them, and packs each block as it goes.
  long isUnpacked;
  // The steps of `Output`.
  long hasBias, hasNorm, hasResidual;
  Axis y, x;
  float least;
  alignas(8) float most;

  long taps() const { return y.kernel * x.kernel; }
  long sourceStep() const { return groups * channels; }
  long targetStep() const { return groups * filters; }
};

// Packed weights are [group, panel, tap, channel, filter of the panel].
constexpr long panelFilters = 64;
constexpr long maxDepth = 1024, maxScratch = 1 << 19;

_MB_INLINE long pitchOf(const Problem& p) { return lesser(partsOf(p.filters, 16) * 16, panelFilters); }

_MB_INLINE long panelStart(const Problem& p, long group, long filter, long taps) {
  return (group * partsOf(p.filters, panelFilters) + filter / panelFilters) * taps * p.channels * pitchOf(p);
}

// Splits the number of a task into where it starts along each axis.
struct Task {
  long rest;

  long next(long length, long part) {
    const long parts = partsOf(length, part), start = rest % parts * part;
    rest /= parts;
    return start;
  }
};

_MB_INLINE void storeElements(Vector vector, Element* to) {
#ifdef IN_PAIRS
  store(to, vector);
#else
  storeAs(to, vector);
#endif
}

// Writes whole vectors, and reads nothing from `end` on.
template <class T>
_MB_INLINE void readRun(const T* from, const T* end, long count, float* to) {
  const long whole = from + count + width <= end ? count : count / width * width;
  long i = 0;
  _Pragma("GCC unroll 1") for (; i < whole; i += width) {
    vectorAt(to + i) = load(from + i);
    asm("");
  }
  if (i < count) vectorAt(to + i) = loadFirst(from + i, count - i);
}

// Writes whole vectors.
_MB_INLINE void clearRun(float* to, long count) {
  for (long i = 0; i < count; i += width) {
    vectorAt(to + i) = Vector{};
    asm("");
  }
}

// What happens to a vector of sums on its way to the target. See kernel/ops/conv/epilogue.ts. A step that is absent has
// numbers that change nothing, not even the sign of a zero.
struct Finish {
  Vector bias = -Vector{}, mean = {}, scale = Vector{} + 1, shift = -Vector{};
};

// A convolution's target. The residual is laid out as it is. Only floats have a norm.
struct Output {
  Element* start;
  const Element *bias, *mean, *scale, *shift, *residual;
  float least, most;

  _MB_INLINE Finish finishFor(long filter, long count = width) const {
    Finish finish;
    if (bias) finish.bias = loadFirst(bias + filter, count);
    if (isFloat && mean) {
      finish.mean = loadFirst(mean + filter, count), finish.scale = loadFirst(scale + filter, count);
      finish.shift = loadFirst(shift + filter, count);
    }
    return finish;
  }

  _MB_INLINE void write(const Finish& finish, Vector sum, long at, long count = width) const {
    sum += finish.bias;
    if (isFloat) sum = (sum - finish.mean) * finish.scale + finish.shift;
    if (residual) sum = roundedTo<Element>(sum) + loadFirst(residual + at, count);
    sum = clamped(sum, least - Vector{}, most - Vector{});
    if (count == width) storeElements(sum, start + at);
    else storeFirst(start + at, sum, count);
  }
};

// Rows of the right matrix, of which each read also asks for a little of the weights that will be packed next. Asking
// for them all at once would stall. A tile covers as much of eight rows of the weights as it is deep.
struct RowsWithLookahead {
  static constexpr int rowsAhead = 8;
  const float* start;
  struct Table {
    const char* ahead;
    long aheadStep;
    int offsets[maxDepth];
  }* table;

  _MB_INLINE const float* operator[](long k) const {
    __builtin_prefetch(table->ahead + (k & (rowsAhead - 1)) * table->aheadStep + (k & -rowsAhead) * sizeof(Element), 0,
                       2);
    return start + table->offsets[k];
  }
};

// `multiplyPanel` for up to `panelFilters` columns.
template <class Terms = FloatTerms, class Rows>
void multiplyFilters(Matrix<float> left, long rows, Rows right, long filters, long depth, Target target) {
  for (long f = 0; f < filters; f += tileColumns, right.start += tileColumns, target.start += tileColumns) {
    // A small image's pixels may end well short of a tile, as 7 × 7 do.
    const long rest = filters - f >= tileColumns && rows % tileRows <= 4 ? rows % tileRows : 0, top = rows - rest;
    multiplyPanel<Terms>(left, top, right, lesser(tileColumns, filters - f), depth, target);
    if (rest == 0) continue;
    const auto tile = rest <= 2 ? multiplyTile<tileVectors, Rows, Terms, 2> : multiplyTile<tileVectors, Rows, Terms, 4>;
    tile(right, left.at(top, 0), left.rowStep, left.columnStep, rest, depth, target.start + top * target.step,
         target.step, target.adds);
  }
}

// Some channels and filters of one group.
struct Block {
  long group, channel, channels, filter, filters;
};

_MB_INLINE Block nextBlock(const Problem& p, Task& task) {
  const long channel = task.next(p.channels, p.blockChannels), filter = task.next(p.filters, panelFilters);
  return {task.next(p.groups, 1), channel, lesser(p.blockChannels, p.channels - channel), filter,
          lesser(panelFilters, p.filters - filter)};
}

// Copies a block of the weights to [channel, tap, panelFilters], padded with zeros to whole vectors.
inline void readWeights(const Problem& p, const Element* weights, const Block& b, float* to) {
  const long taps = p.taps(), step = p.channels * taps;
  if (!p.isBackward) {
    const Element* start = weights + (b.group * p.filters + b.filter) * step + b.channel * taps;
    return pack(Matrix<Element>{start, 1, step}, b.channels * taps, b.filters, to, panelFilters);
  }
  for (long c = 0; c < b.channels; c++) {
    const Element* start = weights + ((b.group * p.channels + b.channel + c) * p.filters + b.filter) * taps;
    // Whole squares transpose fastest. The rows past the last tap are overwritten, or never read.
    const bool hasRoom = start + b.filters * taps + width <= weights + p.groups * p.filters * step;
    const long rows = hasRoom && taps > 1 ? partsOf(taps, width) * width : taps;
    pack(Matrix<Element>{start, 1, taps}, rows, b.filters, to + c * taps * panelFilters, panelFilters);
  }
}

// From [channel, tap, panelFilters] to one chunk's share of the weights' gradient.
inline void writeWeights(const Problem& p, const float* from, const Block& b, long chunk, float* out) {
  const long step = p.channels * p.taps();
  float* to = out + ((chunk * p.groups + b.group) * p.filters + b.filter) * step + b.channel * p.taps();
  copyMatrix({from, 1, panelFilters}, b.filters, b.channels * p.taps(), to, step);
}

}  // namespace
