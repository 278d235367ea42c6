// 3 × 3 convolution with no stride by Winograd's F(4 × 4, 3 × 3), which makes 16 outputs with 36 multiplications in
// place of 144. There is one group, and the channels and the filters are multiples of 16.
#pragma once

#include "pixels.h"

namespace {

// The polynomials are evaluated at 0, ±near, ±far and infinity. These points round less than ±1 and ±2 do.
constexpr float near = 0.625f, far = 1.5f, near2 = near * near, far2 = far * far;
constexpr int points = 6, planes = points * points, tileSide = 4;
constexpr long maxTiles = 32;

// The denominators of Lagrange's polynomials, inverted.
constexpr float scaleAt(int point) {
  if (point == 0) return 1 / (near2 * far2);
  return point <= 2 ? 1 / (2 * near2 * (near2 - far2)) : point <= 4 ? 1 / (2 * far2 * (far2 - near2)) : 1;
}

// Each transform is along one axis. This one applies the numerators of Lagrange's polynomials.
struct FromImage {
  static constexpr int inputs = points, outputs = points;

  _MB_INLINE static void apply(const Vector* d, Vector* v) {
    const Vector nearEven = d[4] - far2 * d[2], nearOdd = d[3] - far2 * d[1];
    const Vector farEven = d[4] - near2 * d[2], farOdd = d[3] - near2 * d[1];
    v[0] = d[4] - (near2 + far2) * d[2] + near2 * far2 * d[0];
    v[1] = nearEven + near * nearOdd, v[2] = nearEven - near * nearOdd;
    v[3] = farEven + far * farOdd, v[4] = farEven - far * farOdd;
    v[5] = d[5] - (near2 + far2) * d[3] + near2 * far2 * d[1];
  }
};

// From a polynomial's coefficients to its values.
template <int Terms>
struct Evaluate {
  static constexpr int inputs = Terms, outputs = points;

  _MB_INLINE static void apply(const Vector* c, Vector* v) {
    const Vector nearEven = c[0] + near2 * c[2], nearOdd = Terms == 4 ? c[1] + near2 * c[Terms - 1] : c[1];
    const Vector farEven = c[0] + far2 * c[2], farOdd = Terms == 4 ? c[1] + far2 * c[Terms - 1] : c[1];
    v[0] = c[0], v[5] = c[Terms - 1];
    v[1] = nearEven + near * nearOdd, v[2] = nearEven - near * nearOdd;
    v[3] = farEven + far * farOdd, v[4] = farEven - far * farOdd;
  }
};

// The transpose of `Evaluate`.
template <int Terms>
struct Combine {
  static constexpr int inputs = points, outputs = Terms;

  _MB_INLINE static void apply(const Vector* v, Vector* c) {
    const Vector nearSum = v[1] + v[2], nearGap = v[1] - v[2], farSum = v[3] + v[4], farGap = v[3] - v[4];
    c[0] = v[0] + nearSum + farSum;
    c[1] = near * nearGap + far * farGap;
    c[2] = near2 * nearSum + far2 * farSum;
    if constexpr (Terms == 4) c[3] = near * near2 * nearGap + far * far2 * farGap;
    c[Terms - 1] += v[5];
  }
};

// Along both axes. `read` and `write` take a row and a column.
template <class Transform, class Read, class Write>
_MB_INLINE void transform(Read read, Write write) {
  constexpr int inputs = Transform::inputs, outputs = Transform::outputs;
  Vector half[outputs][inputs], from[inputs], to[outputs];
  UNROLLED for (int column = 0; column < inputs; column++) {
    UNROLLED for (int row = 0; row < inputs; row++) from[row] = read(row, column);
    Transform::apply(from, to);
    UNROLLED for (int row = 0; row < outputs; row++) half[row][column] = to[row];
  }
  UNROLLED for (int row = 0; row < outputs; row++) {
    Transform::apply(half[row], to);
    UNROLLED for (int column = 0; column < outputs; column++) write(row, column, to[column]);
  }
}

struct Image {
  long height, length, step, top, side;
};

struct Tiling {
  Image source, target;
  long down, across, count;

  explicit Tiling(const Problem& p) {
    source = {p.y.input, p.x.input, p.channels, -p.y.padding, -p.x.padding};
    target = {p.y.output, p.x.output, p.filters, 0, 0};
    if (p.isBackward) {
      source = {p.y.output, p.x.output, p.channels, p.y.padding - 2, p.x.padding - 2};
      target = {p.y.input, p.x.input, p.filters, 0, 0};
    }
    down = partsOf(target.height, tileSide), across = partsOf(target.length, tileSide);
    count = p.images * down * across;
  }

  // The address of each pixel of a tile, or `outside`.
  template <int Side, class T>
  _MB_INLINE void locate(const Image& image, T* start, long tile, T* outside, T* (&pixels)[Side][Side]) const {
    const long top = tile / across % down * tileSide + image.top, side = tile % across * tileSide + image.side;
    start += ((tile / across / down * image.height + top) * image.length + side) * image.step;
    UNROLLED for (int row = 0; row < Side; row++) {
      UNROLLED for (int column = 0; column < Side; column++) {
        const bool isInside =
            ((unsigned long)(top + row) < image.height) & ((unsigned long)(side + column) < image.length);
        pixels[row][column] = isInside ? start + (row * image.length + column) * image.step : outside;
      }
    }
  }
};

// The spare cache line spreads the planes over the cache's sets.
_MB_INLINE long planeStep(long rows, long columns) { return rows * columns + 16; }

// Writes [plane, tile, channel].
template <class Transform>
__attribute__((noinline)) void transformTiles(const Tiling& tiling, const Image& image, const Element* start,
                                              long first, long count, long channels, float* to) {
  static const Element zeros[maxDepth] = {};
  const long step = planeStep(count, channels);
  for (long tile = 0; tile < count; tile++, to += channels) {
    const Element* pixels[Transform::inputs][Transform::inputs];
    tiling.locate(image, start, first + tile, zeros, pixels);
    for (long c = 0; c < channels; c += width) {
      float* place = to + c;
      transform<Transform>([&](int row, int column) { return load(pixels[row][column] + c); },
                           [&](int, int, Vector value) { vectorAt(place) = value, place += step; });
    }
  }
}

// Writes [plane, channel, filter], with the planes `step` apart.
__attribute__((noinline)) void transformWeights(const Problem& p, const Element* weights, const Block& b, float* planar,
                                                long step, float* scratch) {
  const long pitch = pitchOf(p), tapStep = p.isBackward ? -panelFilters : panelFilters;
  readWeights(p, weights, b, scratch);
  for (long c = 0; c < b.channels; c++) {
    for (long f = 0; f < b.filters; f += width) {
      // Going backward, the kernel is mirrored.
      const float* from = scratch + (c * 9 + (p.isBackward ? 8 : 0)) * panelFilters + f;
      float* to = planar + c * pitch + f;
      transform<Evaluate<3>>([&](int row, int column) { return load(from + (row * 3 + column) * tapStep); },
                             [&](int row, int column, Vector value) {
                               vectorAt(to) = value * (scaleAt(row) * scaleAt(column)), to += step;
                             });
    }
  }
}

// From [plane, tile, filter].
__attribute__((noinline)) void writeTiles(const Tiling& tiling, const float* sums, long pitch, long first, long count,
                                          long filter, long filters, const Output& given) {
  const Output out = given;
  const long step = planeStep(count, pitch);
  for (long tile = 0; tile < count; tile++) {
    Element* pixels[tileSide][tileSide];
    tiling.locate<tileSide, Element>(tiling.target, out.start + filter, first + tile, nullptr, pixels);
    for (long f = 0; f < filters; f += width) {
      const float* from = sums + tile * pitch + f;
      const auto finish = out.finishFor(filter + f);
      transform<Combine<4>>([&](int row, int column) { return load(from + (row * points + column) * step); },
                            [&](int row, int column, Vector value) {
                              if (pixels[row][column]) out.write(finish, value, pixels[row][column] - out.start + f);
                            });
    }
  }
}

void packWinograd(const Problem& p, Task task, const Element* weights, float* packed, float* scratch) {
  const Block b = nextBlock(p, task);
  packed += panelStart(p, 0, b.filter, planes) + b.channel * pitchOf(p);
  transformWeights(p, weights, b, packed, p.channels * pitchOf(p), scratch);
}

void convolveWinograd(const Problem& p, Task task, const Element* source, const float* packed, const Output& out,
                      float* scratch) {
  const Tiling tiling(p);
  const long filter = task.next(p.filters, p.taskFilters), first = task.rest * p.taskPixels;
  const long count = lesser(p.taskPixels, tiling.count - first), pitch = pitchOf(p);
  const long inputStep = planeStep(count, p.channels), sumStep = planeStep(count, pitch);
  float *const inputs = scratch, *const sums = inputs + planes * inputStep;
  transformTiles<FromImage>(tiling, tiling.source, source, first, count, p.channels, inputs);
  for (long done = filter; done < lesser(filter + p.taskFilters, p.filters); done += panelFilters) {
    const long filters = lesser(panelFilters, p.filters - done);
    for (long plane = 0; plane < planes; plane++) {
      const float* weights = packed + panelStart(p, 0, done, planes) + plane * p.channels * pitch;
      for (long c = 0; c < p.channels; c += p.blockChannels) {
        multiplyFilters({inputs + plane * inputStep + c, p.channels, 1}, count, EvenRows{weights + c * pitch, pitch},
                        filters, lesser(p.blockChannels, p.channels - c), {sums + plane * sumStep, pitch, c > 0});
      }
    }
    writeTiles(tiling, sums, pitch, first, count, done, filters, out);
  }
}

// A task takes one panel of filters, and transforms a block of its weights at a time.
void convolveUnpackedWinograd(const Problem& p, Task task, const Element* source, const Element* weights,
                              const Output& out, float* scratch) {
  const Tiling tiling(p);
  const long filter = task.next(p.filters, panelFilters), filters = lesser(panelFilters, p.filters - filter);
  const long first = task.rest * p.taskPixels, count = lesser(p.taskPixels, tiling.count - first), pitch = pitchOf(p);
  const long sumStep = planeStep(count, pitch), weightStep = planeStep(p.blockChannels, pitch);
  float *const sums = scratch, *const planar = sums + planes * sumStep, *const inputs = planar + planes * weightStep;
  for (long c = 0; c < p.channels; c += p.blockChannels) {
    const long some = lesser(p.blockChannels, p.channels - c);
    transformWeights(p, weights, {0, c, some, filter, filters}, planar, weightStep, inputs);
    transformTiles<FromImage>(tiling, tiling.source, source + c, first, count, some, inputs);
    for (long plane = 0; plane < planes; plane++) {
      // The next block's weights arrive meanwhile.
      for (long f = 2 * plane; f < lesser(2 * plane + 2, filters) && c + some < p.channels; f++) {
        const Element* next = weights + ((filter + f) * p.channels + c + some) * 9;
        for (long at = 0; at < some * 9; at += 64 / sizeof(Element)) __builtin_prefetch(next + at, 0, 2);
      }
      multiplyFilters({inputs + plane * planeStep(count, some), some, 1}, count,
                      EvenRows{planar + plane * weightStep, pitch}, filters, some,
                      {sums + plane * sumStep, pitch, c > 0});
    }
  }
  writeTiles(tiling, sums, pitch, first, count, filter, filters, out);
}

void weightGradientWinograd(const Problem& p, Task task, const Element* source, const Element* gradient, float* out,
                            float* scratch) {
  const Tiling tiling(p);
  const Block b = nextBlock(p, task);
  const long begin = task.rest * p.taskPixels, end = lesser(begin + p.taskPixels, tiling.count);
  const long sumStep = planeStep(b.channels, b.filters);
  float *const sums = scratch, *const inputs = sums + planes * sumStep;
  float* const outputs = inputs + planes * planeStep(maxTiles, b.channels);
  for (long first = begin; first < end; first += maxTiles) {
    const long count = lesser(maxTiles, end - first);
    transformTiles<FromImage>(tiling, tiling.source, source + b.channel, first, count, b.channels, inputs);
    transformTiles<Evaluate<4>>(tiling, tiling.target, gradient + b.filter, first, count, b.filters, outputs);
    for (long plane = 0; plane < planes; plane++) {
      multiplyFilters({inputs + plane * planeStep(count, b.channels), 1, b.channels}, b.channels,
                      EvenRows{outputs + plane * planeStep(count, b.filters), b.filters}, b.filters, count,
                      {sums + plane * sumStep, b.filters, first > begin});
    }
  }
  for (long c = 0; c < b.channels; c++) {
    for (long f = 0; f < b.filters; f += width) {
      const float* from = sums + c * b.filters + f;
      transform<Combine<3>>(
          [&](int row, int column) {
            return load(from + (row * points + column) * sumStep) * (scaleAt(row) * scaleAt(column));
          },
          [&](int row, int column, Vector value) {
            vectorAt(inputs + (c * 9 + row * 3 + column) * panelFilters + f) = value;
          });
    }
  }
  writeWeights(p, inputs, b, task.rest, out);
}

}  // namespace
