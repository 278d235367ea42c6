// Products of stacks of matrices of ELEMENT, as floats. kernel/ops/matmul/routines.ts plans the tasks.
#include "tile.h"

namespace {

struct Stack {
  long offset, matrixStep, rowStep, columnStep;

  Matrix<ELEMENT> matrix(const _mb_abi::BufferArgument& buffer, long index) const {
    return {reinterpret_cast<const ELEMENT*>(buffer.address) + offset + index * matrixStep, rowStep, columnStep};
  }
};

struct Problem {
  Stack left, right;
  long rows, depth, columns, taskRows, taskColumns;
};

// The packed part of the right matrix stays in the second-level cache, and a tile's rows of the left in the first.
constexpr long blockDepth = 256, maxTaskColumns = 512, blockRows = 48;
// Not a power of two, which would put every row in the same cache set.
constexpr long leftStep = blockDepth + 16;

void multiply(Matrix<ELEMENT> left, Matrix<ELEMENT> right, float* out, long outStep, long rows, long depth,
              long columns) {
  SCRATCH(float, rights, blockDepth* maxTaskColumns);
  SCRATCH(float, lefts, blockRows* leftStep);
  SCRATCH(float, edge, tileRows* tileColumns);
  for (long done = 0; done < depth; done += blockDepth) {
    const long some = lesser(blockDepth, depth - done);
    // A few rows at a time, so that each is read from end to end.
    const long together = right.columnStep == 1 ? 8 : some;
    for (long k = 0; k < some; k += together) {
      for (long c = 0; c < columns; c += tileColumns) {
        pack(right.from(done + k, c), lesser(together, some - k), lesser(tileColumns, columns - c),
             rights + c * some + k * tileColumns, tileColumns);
      }
    }
    for (long top = 0; top < rows; top += blockRows) {
      const long height = lesser(blockRows, rows - top);
      pack(left.from(top, done), height, some, lefts, leftStep);
      for (long r = 0; r < height; r += tileRows) {
        const Matrix<float> strip{lefts + r * leftStep, leftStep, 1};
        const long tall = lesser(tileRows, height - r);
        for (long c = 0; c < columns; c += tileColumns) {
          const long wide = lesser(tileColumns, columns - c);
          const EvenRows panel{rights + c * some, tileColumns};
          float* corner = out + (top + r) * outStep + c;
          if (wide % width == 0) {
            multiplyPanel(strip, tall, panel, wide, some, {corner, outStep, done > 0});
            continue;
          }
          multiplyPanel(strip, tall, panel, wide, some, {edge, tileColumns, false});
          for (long i = 0; i < tall; i++) {
            float *to = corner + i * outStep, *from = edge + i * tileColumns;
            for (long j = 0; j < wide; j++) to[j] = done > 0 ? to[j] + from[j] : from[j];
          }
        }
      }
    }
  }
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<3, Problem>*>(arguments);
  const long down = partsOf(p.rows, p.taskRows), across = partsOf(p.columns, p.taskColumns);
  for (long task = first; task < long(end); task++) {
    const long top = task % down * p.taskRows, side = task / down % across * p.taskColumns,
               index = task / down / across;
    multiply(p.left.matrix(buffers[0], index).from(top, 0), p.right.matrix(buffers[1], index).from(0, side),
             reinterpret_cast<float*>(buffers[2].address) + (index * p.rows + top) * p.columns + side, p.columns,
             lesser(p.taskRows, p.rows - top), p.depth, lesser(p.taskColumns, p.columns - side));
  }
}
