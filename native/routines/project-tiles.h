// A projection of many rows, in two launches. The first packs the input, with its rows along the vectors. In the
// second, each word of a weight meets whole vectors of those rows, so the weights need no transposing: only the results
// do.
#include "projection.h"

namespace {

constexpr int stripRows = registers == 32 ? 12 : 6;
constexpr int panelRows = 2 * width, groupWords = groupLength / termsInWord;
// A strip of weights this deep stays in the first-level cache, and the task's inputs for it in the second.
constexpr long chunkWords = 384, chunkGroups = chunkWords / groupWords;

// Of the rows of one panel. The packed input has all the groups of a panel together.
struct Group {
  Vector words[groupWords][2];
#if ROUNDS
  // The sums that undo the weights' lift, and the inputs' scales.
  Vector start[2], scales[2];
#endif
};

// Which input of a group meets the term at this place among the weights' words.
constexpr int inputFor(int place) {
  constexpr int evens = ROUNDS ? groupLength / 2 : width;
  return BITS != 4 ? place : place / (2 * evens) * 2 * evens + place % evens * 2 + place / evens % 2;
}

_MB_INLINE void packGroup(const Vector (&inputs)[groupLength], Group& group, int side) {
#if ROUNDS
  Lanes most = {}, lifted = {};
  for (const Vector& input : inputs) most = magnitudeBits(input) > most ? magnitudeBits(input) : most;
  const Vector factor = levelsPerUnit(Vector(most));
  UNROLLED for (int word = 0; word < groupWords; word++) {
    Words levels = {};
    UNROLLED for (int i = 0; i < 4; i++) levels |= nearestByte(inputs[inputFor(4 * word + i)] * factor) << 8 * i;
    group.words[word][side] = Vector(levels);
    lifted = addProducts<BITS>(lifted, Lanes(lift<BITS> * 0x01010101u - Words{}), Lanes(levels));
  }
  group.start[side] = Vector(-lifted);
  group.scales[side] = Vector(most) * (1 / 127.0f);
#else
  for (int word = 0; word < groupWords; word++) {
    group.words[word][side] =
        termsInWord == 1 ? inputs[inputFor(word)] : Vector(Words(inputs[2 * word]) >> 16 | Words(inputs[2 * word + 1]));
  }
#endif
}

// Packs one vector of rows. The last row stands in for any that are missing.
__attribute__((noinline)) void packRows(const Projection& call, long top) {
  const long groups = partsOf(call.constants.depth, groupLength);
  InputRow rows[width];
  for (int r = 0; r < width; r++) rows[r] = {call, lesser(top + r, call.constants.rows - 1)};
  Group* panel = call.buffer<Group>(Results) + top / panelRows * groups;
  for (long group = 0; group < groups; group++) {
    Vector square[width], inputs[groupLength];
    _Pragma("GCC unroll 1") for (int k = 0; k < groupLength; k += width) {
      _Pragma("GCC unroll 1") for (int r = 0; r < width; r++) square[r] = rows[r].at(call, group * groupLength + k);
      transposeSquare(reinterpret_cast<float*>(square), width, reinterpret_cast<float*>(inputs + k), width);
    }
    packGroup(inputs, panel[group], top / width % 2);
  }
}

// Part of some rows of weights, as words.
struct Strip {
  // Levels of four bits that stay bytes have the even ones in the first half of a row, and the odd ones in the second.
  static constexpr bool isSplit = ROUNDS && BITS == 4;
  float words[stripRows][chunkWords + width];
  float scales[stripRows][chunkGroups + width];

  _MB_INLINE float at(int row, long group, int word) const {
    return isSplit ? words[row][word / 4 * (chunkWords / 2) + group * 4 + word % 4]
                   : words[row][group * groupWords + word];
  }

  __attribute__((noinline)) void fill(const Weights& weights, const Blocks& given, long top, long count, long done,
                                      long groups) {
    const Blocks blocks = given;
    const long left = weights.depth - done;
    for (int row = 0; row < count; row++) {
      const char* from = weights.bytes + (top + row) * weights.rowBytes() + done * weightBits / 8;
      float* to = words[row];
      for (long k = 0; k < groups * groupLength; k += pieceLength, from += pieceBytes) {
        const Piece piece = readPiece(from, blocks.of(row, done + k), left - k);
        UNROLLED for (int v = 0; v < pieceVectors; v++) vectorAt(to + v * (isSplit ? chunkWords / 2 : width)) =
            piece.words[v];
        to += isSplit ? width : pieceVectors * width;
      }
      for (long g = 0; ROUNDS && g < groups; g += width) vectorAt(scales[row] + g) = load(blocks.of(row, done) + g);
    }
  }
};

// Floats are words already. With one panel of inputs, copying them to a strip would take a third of the time.
struct StripInPlace {
  const float* start;
  long step;

  _MB_INLINE float at(int row, long group, int word) const { return start[row * step + group * groupWords + word]; }
};

// Asks for the weights of the next strip while this one is multiplied.
struct Lookahead {
  const char* start;
  long rowBytes;

  template <int Rows>
  _MB_INLINE void fetch(long group) const {
    constexpr int bytes = groupLength * weightBits / 8, period = bytes < 64 ? 64 / bytes : 1;
    constexpr int rows = (Rows + period - 1) / period;
    const char* from =
        start + (unsigned long)group % period * rows * rowBytes + (unsigned long)group / period * period * bytes;
    UNROLLED for (int row = 0; row < rows; row++, from += rowBytes) {
      UNROLLED for (int line = 0; line < bytes; line += 64) __builtin_prefetch(from + line, 0, 2);
    }
  }
};

// Bytes need a second register for each sum.
constexpr int tileHeight(int vectors) { return ROUNDS ? stripRows / vectors : stripRows; }
constexpr long sumStep = MAX_TASK_ROWS + width;

// Multiplies the strip's rows from `top` on by a panel. `out` has a row for each of them.
template <int Vectors, class Source>
__attribute__((noinline)) void sumTile(const Source& strip, long top, const Group* panel, long groups, Lookahead next,
                                       float* out, bool adds) {
  constexpr int height = tileHeight(Vectors);
  Vector sums[height][Vectors];
  UNROLLED for (int r = 0; r < height; r++) {
    UNROLLED for (int v = 0; v < Vectors; v++) sums[r][v] = adds ? load(out + r * sumStep + v * width) : Vector{};
  }
  _Pragma("GCC unroll 1") for (long g = 0; g < groups; g++) {
    const Group& group = panel[g];
    next.fetch<height>(g);
#if ROUNDS
    Lanes wholes[height][Vectors];
    UNROLLED for (int word = 0; word < groupWords; word++) {
      UNROLLED for (int r = 0; r < height; r++) {
        const Lanes weights = __builtin_bit_cast(int, strip.at(top + r, g, word)) - Lanes{};
        UNROLLED for (int v = 0; v < Vectors; v++) {
          wholes[r][v] =
              addProducts<BITS>(word ? wholes[r][v] : Lanes(group.start[v]), weights, Lanes(group.words[word][v]));
        }
      }
    }
    UNROLLED for (int r = 0; r < height; r++) {
      UNROLLED for (int v = 0; v < Vectors; v++) {
        sums[r][v] += __builtin_convertvector(wholes[r][v], Vector) * (strip.scales[top + r][g] * group.scales[v]);
      }
    }
#else
    _Pragma("GCC unroll 2") for (int word = 0; word < groupWords; word++) {
      UNROLLED for (int r = 0; r < height; r++) {
        UNROLLED for (int v = 0; v < Vectors; v++) sums[r][v] =
            Terms::add(sums[r][v], strip.at(r, g, word), group.words[word][v]);
      }
    }
#endif
  }
  UNROLLED for (int r = 0; r < height; r++) {
    UNROLLED for (int v = 0; v < Vectors; v++) vectorAt(out + r * sumStep + v * width) = sums[r][v];
  }
}

struct Scratch {
  Strip strip;
  float scales[(1 + HAS_OFFSETS) * Blocks::room];
  // For each of two layers, a row for each output.
  alignas(64) float sums[2][MAX_TASK_OUTPUTS][sumStep];
};

// Some rows of the packed input, and some of their groups.
struct Panels {
  const Group* start;
  long step, rows, groups;
};

template <class Source>
_MB_INLINE void multiplyStrip(const Source& strip, long count, Panels panels, Lookahead next, float* sums, bool adds) {
  for (long row = 0; row < panels.rows; row += panelRows) {
    const int vectors = panels.rows - row > width ? 2 : 1;
    auto tile = sumTile<1, Source>;
    if (vectors == 2) tile = sumTile<2, Source>;
    for (long r = 0; r < count; r += tileHeight(vectors)) {
      tile(strip, r, panels.start + row / panelRows * panels.step, panels.groups,
           {next.start + r * next.rowBytes, next.rowBytes}, sums + r * sumStep + row, adds);
    }
  }
}

__attribute__((noinline)) void multiply(const Projection& call, Span span, long top, long rows, Scratch& scratch) {
  const Problem& p = call.constants;
  const long groups = partsOf(p.depth, groupLength), rowBytes = call.weights(0).rowBytes();
  // Even chunks, of whole pieces.
  const long chunk = partsOf(partsOf(groups, partsOf(groups, chunkGroups)), 4) * 4;
  const Blocks blocks(call.weights(0), scratch.scales);
  const auto startOf = [&](long done, int which, long output) {
    return call.weights(span.layer + which).bytes + output * rowBytes + done * groupLength * weightBits / 8;
  };
  for (long done = 0; done < groups; done += chunk) {
    const Group* first = call.buffer<Group>(Input) + top / panelRows * groups + done;
    const Panels panels{first, groups, rows, lesser(chunk, groups - done)};
    for (int which = 0; which <= p.isGated; which++) {
      const Weights weights = call.weights(span.layer + which);
      for (long output = span.first; output < span.end; output += stripRows) {
        const long count = lesser(stripRows, span.end - output);
        const char* next = output + stripRows < span.end ? startOf(done, which, output + stripRows)
                           : which < p.isGated           ? startOf(done, 1, span.first)
                           : done + chunk < groups       ? startOf(done + chunk, 0, span.first)
                                                         : startOf(0, 0, span.end);
        float* sums = scratch.sums[which][output - span.first];
#if BITS == 0
        // Rows that are a multiple of a page apart would all fall in one set of the cache.
        if (sizeof(WEIGHT) == 4 && count == stripRows && p.depth % groupLength == 0 && rowBytes % 4096 != 0) {
          const StripInPlace strip{reinterpret_cast<const float*>(startOf(done, which, output)), p.depth};
          multiplyStrip(strip, count, panels, {next, rowBytes}, sums, done > 0);
          continue;
        }
#else
        blocks.fill(weights, output, count);
#endif
        scratch.strip.fill(weights, blocks, output, count, done * groupLength, panels.groups);
        multiplyStrip(scratch.strip, count, panels, {next, rowBytes}, sums, done > 0);
      }
    }
  }
  for (long row = 0; row < rows; row += width) {
    for (long output = span.first; output < span.end; output += width) {
      Vector products[2][width];
      _Pragma("GCC unroll 1") for (int which = 0; which <= p.isGated; which++) {
        transposeSquare(scratch.sums[which][output - span.first] + row, sumStep,
                        reinterpret_cast<float*>(products[which]), width);
      }
      finish(call, span.layer, output, top + row, lesser(width, rows - row), products[0], products[1]);
    }
  }
}

}  // namespace

// A launch with no outputs packs, and its tasks take 16 rows each.
void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const Projection& call = *reinterpret_cast<const Projection*>(arguments);
  const Problem& p = call.constants;
  if (p.taskOutputs == 0) {
    for (long top = 16 * first; top < lesser(16 * end, p.rows); top += width) packRows(call, top);
    return;
  }
  SCRATCH(Scratch, scratch, 1);
  const long across = call.grid.threads[0] / partsOf(p.rows, p.taskRows);
  for (long task = first; task < long(end); task++) {
    const long top = task / across * p.taskRows;
    multiply(call, call.span(task % across), top, lesser(p.taskRows, p.rows - top), *scratch);
  }
}
