// Products of stacks of float64 matrices. A task takes a rectangle of one result.
#include "doubles.h"

namespace {

struct Problem {
  Stack a, b;
  long rows, depth, columns, taskRows, taskColumns;
};

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<3, Problem>*>(arguments);
  const long down = partsOf(p.rows, p.taskRows), across = partsOf(p.columns, p.taskColumns);
  for (long task = first; task < long(end); task++) {
    const long matrix = task / across / down, top = task / across % down * p.taskRows;
    const long left = task % across * p.taskColumns;
    const Rows out{reinterpret_cast<double*>(buffers[2].address) + matrix * p.rows * p.columns, p.columns};
    multiply(p.a.in(buffers[0], matrix).from(top, 0), p.b.in(buffers[1], matrix).from(0, left),
             lesser(p.taskRows, p.rows - top), p.depth, lesser(p.taskColumns, p.columns - left), out.from(top, left),
             Combine::replace);
  }
}
