// Products of stacks of matrices of ELEMENT, summed as floats. kernel/ops/matmul/cpu.ts plans the tasks.
#include "halves.h"
#include "tile.h"

#if IS_BFLOAT && defined(__AVX512BF16__)
#define IN_PAIRS 1
#include "pairs.h"
#endif

namespace {

// The tiles multiply words, each of `termsInWord` elements. A left matrix whose rows are words is read where it lies.
#ifdef IN_PAIRS
using Terms = PairTerms;
constexpr long termsInWord = 2;
constexpr auto packWords = packPairs;
constexpr auto hasRowsOfWords = hasPairedRows;
constexpr auto sumOfWord = sumOfPair;
#else
using Terms = FloatTerms;
constexpr long termsInWord = 1;
constexpr auto packWords = pack<ELEMENT>;
bool hasRowsOfWords(Matrix<ELEMENT> matrix, long) { return sizeof(ELEMENT) == 4 && matrix.columnStep == 1; }
Matrix<float> asWords(Matrix<ELEMENT> matrix) {
  return {reinterpret_cast<const float*>(matrix.start), matrix.rowStep, 1};
}
Vector sumOfWord(Vector words) { return words; }
#endif

struct Stack {
  long offset, matrixStep, rowStep, columnStep;

  Matrix<ELEMENT> matrix(const _mb_abi::BufferArgument& buffer, long index) const {
    return {reinterpret_cast<const ELEMENT*>(buffer.address) + offset + index * matrixStep, rowStep, columnStep};
  }
};

// The buffers are the two stacks, a bias of floats if there is one, the product, and its left rows' sums if it has
// them.
struct Problem {
  Stack left, right;
  long rows, depth, columns, taskRows, taskColumns, givesFloats, hasBias, rectifies, hasSums;
};

// The packed part of the right matrix stays in the second-level cache, and a tile's rows of the left in the first.
constexpr long blockWords = BLOCK_WORDS, blockRows = 48;

// One task's part of the work. The pointers are to its first row and column.
struct Task {
  Matrix<ELEMENT> left, right;
  long rows, columns;
  const float* bias;
  char* out;
  float* sums;
};

template <class T>
_MB_INLINE void store(T* to, Vector floats) {
  storeAs(to, floats);
}

// Takes a tile's sums to the result, adding the bias and rounding on the way.
template <class Out>
__attribute__((noinline)) void finish(const Problem& p, EvenRows sums, long rows, long columns, const float* bias,
                                      Out* out) {
  const Vector least = (p.rectifies ? 0.0f : -__builtin_inff()) - Vector{};
  const long outStep = p.columns;
  const auto finishVectors = [&](long c, Vector added, Out* to, long toStep) {
    _Pragma("GCC unroll 1") for (long r = 0; r < rows; r++) {
      const Vector total = load(sums[r] + c) + added;
      store(to + r * toStep, total < least ? least : total);
    }
  };
  const long whole = columns / width * width, rest = columns - whole;
  for (long c = 0; c < whole; c += width) finishVectors(c, bias ? load(bias + c) : Vector{}, out + c, outStep);
  if (rest == 0) return;
  float added[width] = {};
  Out edge[tileRows * width];
  if (bias) __builtin_memcpy(added, bias + whole, rest * sizeof(float));
  finishVectors(whole, load(added), edge, width);
  for (long r = 0; r < rows; r++) __builtin_memcpy(out + r * outStep + whole, edge + r * width, rest * sizeof(Out));
}

void addRowSums(const float* packed, long words, long rows, float* sums, bool adds) {
  Vector totals[blockRows / width] = {};
  _Pragma("GCC unroll 1") for (long k = 0; k < words; k++) {
    UNROLLED for (int v = 0; v < blockRows / width; v++) totals[v] +=
        sumOfWord(load(packed + k * blockRows + v * width));
  }
  _Pragma("GCC unroll 1") for (long r = 0; r < rows; r++) sums[r] = (adds ? sums[r] : 0) + totals[r / width][r % width];
}

void packRight(Matrix<ELEMENT> right, long depth, long columns, float* to) {
  // A few rows at a time, so that each is read from end to end.
  const long words = partsOf(depth, termsInWord), together = right.columnStep == 1 ? 8 * termsInWord : depth;
  for (long k = 0; k < depth; k += together) {
    for (long c = 0; c < columns; c += tileColumns) {
      packWords(right.from(k, c), lesser(together, depth - k), lesser(tileColumns, columns - c),
                to + c * words + k / termsInWord * tileColumns, tileColumns);
    }
  }
}

void multiply(const Problem& p, const Task& task) {
  SCRATCH(float, rights, blockWords* MAX_TASK_COLUMNS);
  SCRATCH(float, lefts, (blockWords + width) * blockRows);
  // Sums that the result cannot hold: one tile's, or the whole task's if the depth takes several blocks.
  SCRATCH(float, partial, MAX_TASK_ROWS* MAX_TASK_COLUMNS);
  const long blocks = partsOf(p.depth, blockWords * termsInWord), unit = width * termsInWord;
  const long blockDepth = partsOf(partsOf(p.depth, blocks), unit) * unit;
  const long partialStep = partsOf(task.columns, width) * width;
  for (long done = 0; done < p.depth; done += blockDepth) {
    const long some = lesser(blockDepth, p.depth - done), words = partsOf(some, termsInWord);
    const bool isLast = done + some == p.depth;
    packRight(task.right.from(done, 0), some, task.columns, rights);
    for (long top = 0; top < task.rows; top += blockRows) {
      const long height = lesser(blockRows, task.rows - top);
      const Matrix<ELEMENT> block = task.left.from(top, done);
      const bool isPacked = task.sums || !hasRowsOfWords(block, some);
      // Rows of halves only need widening.
      const bool isWidened = isPacked && !task.sums && termsInWord == 1 && block.columnStep == 1;
      const long pitch = partsOf(words, width) * width + width;
      if (isWidened) packWords(block, height, some, lefts, pitch);
      else if (isPacked) packWords(block.transposed(), some, height, lefts, blockRows);
      if (task.sums) addRowSums(lefts, words, height, task.sums + top, done > 0);
      const Matrix<float> left = isWidened  ? Matrix<float>{lefts, pitch, 1}
                                 : isPacked ? Matrix<float>{lefts, 1, blockRows}
                                            : asWords(block);
      for (long r = 0; r < height; r += tileRows) {
        const long tall = lesser(tileRows, height - r);
        for (long c = 0; c < task.columns; c += tileColumns) {
          const long wide = lesser(tileColumns, task.columns - c), at = (top + r) * p.columns + c;
          float* floats = reinterpret_cast<float*>(task.out) + at;
          const bool isDirect = p.givesFloats && wide % width == 0;
          const Target target = isDirect     ? Target{floats, p.columns, done > 0}
                                : blocks > 1 ? Target{partial + (top + r) * partialStep + c, partialStep, done > 0}
                                             : Target{partial, tileColumns, false};
          multiplyPanel<Terms>(left.from(r, 0), tall, EvenRows{rights + c * words, tileColumns}, wide, words, target);
          if (!isLast || (isDirect && !task.bias && !p.rectifies)) continue;
          const EvenRows sums{target.start, target.step};
          const float* bias = task.bias ? task.bias + c : nullptr;
          if (p.givesFloats) finish(p, sums, tall, wide, bias, floats);
          else finish(p, sums, tall, wide, bias, reinterpret_cast<ELEMENT*>(task.out) + at);
        }
      }
    }
  }
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  // Three buffers take the room of four.
  static_assert(sizeof(Arguments<3, Problem>) == sizeof(Arguments<4, Problem>));
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<4, Problem>*>(arguments);
  const long down = partsOf(p.rows, p.taskRows), across = partsOf(p.columns, p.taskColumns);
  for (long task = first; task < long(end); task++) {
    const long side = task % across * p.taskColumns, top = task / across % down * p.taskRows,
               index = task / across / down;
    const long corner = (index * p.rows + top) * p.columns + side;
    multiply(p, {p.left.matrix(buffers[0], index).from(top, 0), p.right.matrix(buffers[1], index).from(0, side),
                 lesser(p.taskRows, p.rows - top), lesser(p.taskColumns, p.columns - side),
                 p.hasBias ? reinterpret_cast<const float*>(buffers[2].address) + side : nullptr,
                 buffers[2 + p.hasBias].address + corner * (p.givesFloats ? sizeof(float) : sizeof(ELEMENT)),
                 p.hasSums && side == 0 ? reinterpret_cast<float*>(buffers[3].address) + top : nullptr});
  }
}
