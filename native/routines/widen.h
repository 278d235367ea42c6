// Converts halves to floats. A task takes TASK of them.
#include "halves.h"

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, count] = *reinterpret_cast<const Arguments<2, long>*>(arguments);
  const half* from = reinterpret_cast<const half*>(buffers[0].address);
  float* to = reinterpret_cast<float*>(buffers[1].address);
  const long stop = lesser(end * TASK, count);
  long i = first * TASK;
  for (; i + width <= stop; i += width) vectorAt(to + i) = load(from + i);
  for (; i < stop; i++) to[i] = widenOne(from[i]);
}
