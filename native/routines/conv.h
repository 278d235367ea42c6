// Convolution of float images, with no matrix of windows. kernel/ops/conv/cpu.ts plans the tasks.
//
// A task copies the patch of input that it needs into zero-padded planes, one for each channel and each phase of the
// stride. Flattened, such a plane holds the inputs of one tap of the kernel for neighbouring outputs side by side, so
// each row of the matrix of windows is a plane read from some offset. The price is a few unused outputs in each row.
#include "tile.h"

namespace {

struct Axis {
  long input, output, kernel, stride, dilation, padding, inputStep, outputStep;
  // How many outputs a task makes along it.
  long task;

  long halo() const { return (kernel - 1) * dilation / stride; }
  long phases() const { return kernel == 1 ? 1 : stride; }
};

struct Problem {
  long inputOffset, imageStep, channelStep, weightOffset, outImageStep, outFilterStep;
  // Both counts are of one group.
  long groups, channels, filters, taskFilters, blockChannels;
  Axis y, x;
};

constexpr long maxPatch = 1 << 18, maxSums = 1 << 17, maxDepth = 4096;

// `top` and `side` are the input coordinates of the plane's first element, and may lie in the padding.
void fillPlane(const float* channel, const Axis& y, const Axis& x, long top, long side, long rows, long pitch,
               float* plane) {
  const long begin = lesser(side < 0 ? partsOf(-side, x.stride) : 0, pitch);
  const long end = greater(begin, lesser(side < x.input ? partsOf(x.input - side, x.stride) : 0, pitch));
  const long step = x.stride * x.inputStep;
  if (begin > 0 || end < pitch || top < 0 || top + (rows - 1) * y.stride >= y.input) {
    for (long i = 0; i < rows * pitch; i += width) vectorAt(plane + i) = Vector{};
  }
  for (long r = 0, row = top; r < rows && row < y.input; r++, row += y.stride) {
    if (row < 0) continue;
    const float* __restrict from = channel + row * y.inputStep + side * x.inputStep;
    float* __restrict to = plane + r * pitch;
    if (step == 1) copyFloats(from + begin, to + begin, end - begin);
    else if (step == 2)
      for (long c = begin; c < end; c++) to[c] = from[2 * c];
    else
      for (long c = begin; c < end; c++) to[c] = from[c * step];
  }
}

void convolve(const Problem& p, const float* input, const float* weights, float* out, long filters, long top,
              long side) {
  SCRATCH(float, patch, maxPatch);
  SCRATCH(float, sums, maxSums);
  SCRATCH(int, offsets, maxDepth);
  const auto &y = p.y, &x = p.x;
  const long tall = lesser(y.task, y.output - top), wide = lesser(x.task, x.output - side);
  const long pitch = wide + x.halo(), rows = tall + y.halo(), columns = (tall - 1) * pitch + wide;
  // An odd number of cache lines spreads the planes over the cache's sets.
  const long planeStep = (partsOf(rows * pitch, 16) | 1) * 16, sumStep = (partsOf(columns, 16) | 1) * 16;
  const long taps = y.kernel * x.kernel, phases = y.phases() * x.phases();

  for (long tap = 0; tap < taps; tap++) {
    const long dy = tap / x.kernel * y.dilation, dx = tap % x.kernel * x.dilation;
    offsets[tap] = (dy % y.stride * x.phases() + dx % x.stride) * planeStep + dy / y.stride * pitch + dx / x.stride;
  }
  for (long k = taps; k < p.blockChannels * taps; k++) offsets[k] = offsets[k - taps] + phases * planeStep;

  for (long done = 0; done < p.channels; done += p.blockChannels) {
    const long some = lesser(p.blockChannels, p.channels - done);
    float* plane = patch;
    for (long c = done; c < done + some; c++) {
      for (long phaseY = 0; phaseY < y.phases(); phaseY++) {
        for (long phaseX = 0; phaseX < x.phases(); phaseX++, plane += planeStep) {
          fillPlane(input + c * p.channelStep, y, x, top * y.stride - y.padding + phaseY,
                    side * x.stride - x.padding + phaseX, rows, pitch, plane);
        }
      }
    }
    const Matrix<float> left{weights + done * taps, p.channels * taps, 1};
    for (long c = 0; c < columns; c += tileColumns) {
      multiplyPanel(left, filters, ListedRows{patch + c, offsets}, lesser(tileColumns, columns - c), some * taps,
                    {sums + c, sumStep, done > 0});
    }
  }

  out += top * y.outputStep + side * x.outputStep;
  if (x.outputStep == 1) {
    for (long f = 0; f < filters; f++) {
      for (long r = 0; r < tall; r++) {
        copyFloats(sums + f * sumStep + r * pitch, out + f * p.outFilterStep + r * y.outputStep, wide);
      }
    }
    return;
  }
  // The filters are the last axis.
  for (long r = 0; r < tall; r++) {
    copyMatrix({sums + r * pitch, 1, sumStep}, wide, filters, out + r * y.outputStep, x.outputStep);
  }
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<3, Problem>*>(arguments);
  const auto floats = [](const _mb_abi::BufferArgument& buffer) { return reinterpret_cast<float*>(buffer.address); };
  for (unsigned long task = first; task < end; task++) {
    long rest = task;
    const auto next = [&](long length, long part) {
      const long parts = partsOf(length, part), start = rest % parts * part;
      rest /= parts;
      return start;
    };
    const long filter = next(p.filters, p.taskFilters), side = next(p.x.output, p.x.task);
    const long top = next(p.y.output, p.y.task), group = next(p.groups, 1), image = rest;
    const long firstFilter = group * p.filters + filter;
    convolve(p, floats(buffers[0]) + p.inputOffset + image * p.imageStep + group * p.channels * p.channelStep,
             floats(buffers[1]) + p.weightOffset + firstFilter * p.channels * p.y.kernel * p.x.kernel,
             floats(buffers[2]) + image * p.outImageStep + firstFilter * p.outFilterStep,
             lesser(p.taskFilters, p.filters - filter), top, side);
  }
}
