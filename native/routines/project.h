// A projection of a few rows. Its time is that of reading the weights, so those are read once, in order and as they
// lie. The vectors run along the depth. Each core prepares the input for itself, which saves a launch.
#include "projection.h"

namespace {

// How far past the rows in use the weights are asked for.
constexpr long prefetchBytes = BITS ? 2048 : 4096;

// The inputs that meet one piece of weights.
struct Inputs : Piece {
#if ROUNDS
  // For each lane: the sum that undoes the weights' lift, and the inputs' scale.
  Lanes start;
  Vector scales;
#endif
};

// GCC would rather load it again for each use.
_MB_INLINE Lanes inRegister(Lanes lanes) {
#ifdef __x86_64__
  asm("" : "+v"(lanes));
#endif
  return lanes;
}

constexpr int groupLanes = groupLength * weightBits / 32;

template <int... Lane, class Pick>
_MB_INLINE Vector permute(Vector a, Vector b, Pick pick) {
  if constexpr (sizeof...(Lane) < width) return permute<Lane..., sizeof...(Lane)>(a, b, pick);
#ifdef __clang__
  else return __builtin_shufflevector(a, b, Pick()(Lane)...);
#else
  else return __builtin_shuffle(a, b, Lanes{Pick()(Lane)...});
#endif
}

_MB_INLINE Vector evens(Vector a, Vector b) {
  return permute(a, b, [](int i) { return 2 * i; });
}
_MB_INLINE Vector odds(Vector a, Vector b) {
  return permute(a, b, [](int i) { return 2 * i + 1; });
}

#if ROUNDS

template <int Distance = width / 2>
_MB_INLINE Lanes greatestLane(Lanes lanes) {
  const Lanes others = Lanes(permute(Vector(lanes), Vector(lanes), [](int i) { return i ^ Distance; }));
  if constexpr (Distance == 1) return lanes > others ? lanes : others;
  else return greatestLane<Distance / 2>(lanes > others ? lanes : others);
}

// Every piece has whole groups, or on the narrowest vectors half of one.
void arrange(const Projection& call, const InputRow& row, long pieces, Inputs* inputs, long step) {
  typedef signed char Few __attribute__((vector_size(width), aligned(1)));
  constexpr int vectors = groupLength / width;
  for (long k = 0; k < pieces * pieceLength; k += groupLength) {
    Vector group[vectors];
    Lanes most = {};
    UNROLLED for (int v = 0; v < vectors; v++) {
      const Lanes own = magnitudeBits(group[v] = row.at(call, k + v * width));
      most = own > most ? own : most;
    }
    const Vector greatest = Vector(greatestLane(most)), factor = levelsPerUnit(greatest);
    UNROLLED for (int v = 0; v < vectors; v++) {
      const Vector a = group[v & ~1], b = group[v | 1], some = BITS == 8 ? group[v] : v % 2 ? odds(a, b) : evens(a, b);
      const unsigned long at = k + (BITS == 8 ? v : v & ~1) * width, byte = at % pieceLength * BITS / 8;
      Inputs& own = inputs[at / pieceLength * step];
      char* levels = reinterpret_cast<char*>(&own.words[BITS == 8 ? 0 : v % 2]);
      *reinterpret_cast<Few*>(levels + byte) = __builtin_convertvector(nearestByte(some * factor), Few);
      const Vector scale = greatest * (1 / 127.0f);
      __builtin_memcpy(reinterpret_cast<char*>(&own.scales) + byte, &scale, width);
    }
  }
  for (Inputs* own = inputs; own < inputs + pieces * step; own += step) {
    Lanes lifted = {};
    const Lanes lifts = Lanes(lift<BITS> * 0x01010101u - Words{});
    UNROLLED for (Vector levels : own->words) lifted = addProducts<BITS>(lifted, lifts, Lanes(levels));
    own->start = -lifted;
  }
}

// The weights' scale for each lane. Those past the row's end are another row's.
_MB_INLINE Vector scalesOf(const float* scales, long left) {
  if (groupLanes >= width) return *scales - Vector{};
  const Vector spread = permute(load(scales), Vector{}, [](int i) { return i / groupLanes; });
  return left >= pieceLength ? spread : laneNumbers() < int(left / groupLength * groupLanes) ? spread : Vector{};
}

template <int Count>
_MB_INLINE void addPieces(Vector (&sums)[Count], const Piece* weights, const Vector* scales, const Inputs& inputs) {
  Lanes wholes[Count];
  const Lanes start = inRegister(inputs.start);
  UNROLLED for (int v = 0; v < pieceVectors; v++) {
    const Lanes levels = inRegister(Lanes(inputs.words[v]));
    UNROLLED for (int i = 0; i < Count; i++) wholes[i] =
        addProducts<BITS>(v ? wholes[i] : start, Lanes(weights[i].words[v]), levels);
  }
  const Vector own = Vector(inRegister(Lanes(inputs.scales)));
  UNROLLED for (int i = 0; i < Count; i++) sums[i] += __builtin_convertvector(wholes[i], Vector) * (scales[i] * own);
}

#else

void arrange(const Projection& call, const InputRow& row, long pieces, Inputs* inputs, long step) {
  for (long piece = 0; piece < pieces; piece++) {
    const Vector a = row.at(call, piece * pieceLength), b = row.at(call, piece * pieceLength + width);
    Vector* words = inputs[piece * step].words;
    if (termsInWord == 2) *words = Vector(Words(evens(a, b)) >> 16 | Words(odds(a, b)));
    else words[0] = BITS == 4 ? evens(a, b) : a, words[pieceVectors - 1] = BITS == 4 ? odds(a, b) : b;
  }
}

_MB_INLINE Vector scalesOf(const float*, long) { return Vector{}; }

template <int Count>
_MB_INLINE void addPieces(Vector (&sums)[Count], const Piece* weights, const Vector*, const Inputs& inputs) {
  UNROLLED for (int v = 0; v < pieceVectors; v++) {
    const Vector words = Vector(inRegister(Lanes(inputs.words[v])));
    UNROLLED for (int i = 0; i < Count; i++) sums[i] = Terms::add(sums[i], weights[i].words[v], words);
  }
}

#endif

// Gives each of some rows of the input a vector of products, with the `count` rows of weights from `top` on. The inputs
// that meet one piece lie together.
template <int Rows>
__attribute__((noinline)) void multiply(const Weights& weights, const Blocks& given, long top, long count,
                                        const Inputs* inputs, Vector* products) {
  // Rows of weights that share each load of the input.
  constexpr int together = Rows == 4 && registers == 32 ? 4 : Rows == 8 && registers == 16 ? 1 : 2;
  const Blocks blocks = given;
  const long depth = weights.depth, rowBytes = weights.rowBytes(), whole = depth / pieceLength;
  // The rows whose scales are widened at once. Many deep rows' would crowd the inputs out of the cache.
  const long held = blocks.count > 64 ? together : width;
  Vector parts[Rows][width];
  _Pragma("GCC unroll 1") for (long first = 0; first < width; first += together) {
    const long start = first & -held;
    if (BITS && first == start && start < count) blocks.fill(weights, top + start, lesser(held, count - start));
    long own[together];
    UNROLLED for (int i = 0; i < together; i++) own[i] = lesser(first + i, count - 1);
    const char* ahead = weights.bytes + (top + first + together) * rowBytes + prefetchBytes;
    Vector sums[Rows][together] = {};
    const auto take = [&](long piece, long left) __attribute__((always_inline)) {
      Piece some[together];
      Vector scales[together];
      UNROLLED for (int i = 0; i < together; i++) {
        const char* from = weights.bytes + (top + own[i]) * rowBytes + piece * pieceBytes;
        UNROLLED for (int line = 0; line < pieceBytes; line += 64)
            __builtin_prefetch(ahead + (piece * together + i) * pieceBytes + line);
        const float* scale = blocks.of(own[i] & (held - 1), piece * pieceLength);
        some[i] = readPiece(from, scale, left);
        scales[i] = scalesOf(scale, left);
      }
      UNROLLED for (int r = 0; r < Rows; r++) addPieces(sums[r], some, scales, inputs[piece * Rows + r]);
    };
    _Pragma("GCC unroll 1") for (long piece = 0; piece < whole; piece++) take(piece, pieceLength);
    if (whole * pieceLength < depth) take(whole, (unsigned long)depth % pieceLength);
    UNROLLED for (int i = 0; i < together; i++) {
      UNROLLED for (int r = 0; r < Rows; r++) parts[r][first + i] = sums[r][i];
    }
  }
  _Pragma("GCC unroll 1") for (int r = 0; r < Rows; r++) products[r] = sumsOf(parts[r]);
}

// How many rows one pass over the weights takes, of those that are left. Its last may be spare. Floats need no
// widening, so they lose nothing by another pass.
constexpr int mostRows = weightBits == 32 ? 4 : 8;
constexpr long passRows(long left) { return left <= 2 ? left : left <= 4 ? 4 : mostRows; }

__attribute__((noinline)) void run(const Projection& call, Span span, const Inputs* inputs, float* scales) {
  const Problem& p = call.constants;
  const long pieces = partsOf(p.depth, pieceLength);
  const Blocks blocks(call.weights(0), scales);
  for (long top = span.first; top < span.end; top += width) {
    const long count = lesser(width, span.end - top);
    Vector products[2][MAX_ROWS];
    for (int which = 0; which <= p.isGated; which++) {
      const Weights weights = call.weights(span.layer + which);
      for (long row = 0, some; row < p.rows; row += some) {
        some = passRows(p.rows - row);
        const auto pass = some == 1   ? multiply<1>
                          : some == 2 ? multiply<2>
                          : some == 4 ? multiply<4>
                                      : multiply<mostRows>;
        pass(weights, blocks, top, count, inputs + row * pieces, products[which] + row);
      }
    }
    finish(call, span.layer, top, 0, p.rows, products[0], products[1]);
  }
}

__attribute__((noinline)) void prepare(const Projection& call, Span span, Inputs* inputs) {
  // The first weights arrive meanwhile.
  const Weights weights = call.weights(span.layer);
  for (long at = 0; at < 2 * prefetchBytes; at += 64)
    __builtin_prefetch(weights.bytes + span.first * weights.rowBytes() + at);
  if (BITS) __builtin_prefetch(weights.scales + span.first * (weights.depth / weights.block));
  const long pieces = partsOf(call.constants.depth, pieceLength);
  for (long top = 0, rows = call.constants.rows, some; top < rows; top += some) {
    some = passRows(rows - top);
    for (long r = 0; r < some; r++)
      arrange(call, {call, lesser(top + r, rows - 1)}, pieces, inputs + top * pieces + r, some);
  }
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const Projection& call = *reinterpret_cast<const Projection*>(arguments);
  SCRATCH(Inputs, inputs, 2 * MAX_INPUTS / pieceLength);
  SCRATCH(float, scales, (1 + HAS_OFFSETS) * Blocks::room);
  SCRATCH(unsigned, preparedFor, 1);
  if (*preparedFor != call.grid.command) prepare(call, call.span(first), inputs);
  *preparedFor = call.grid.command;
  for (long task = first; task < long(end); task++) run(call, call.span(task), inputs, scales);
}
