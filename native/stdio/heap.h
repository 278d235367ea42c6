// Hears from V8 that the main thread's heap is in trouble, while there is still time to act.
#pragma once

#include <cstddef>

namespace heap {

// Each is written to the descriptor as one byte. stdio-addon.ts has the same numbers.
enum class Alarm : char { full = 0, hugeObject = 1 };

// Call these on the main thread.
void Watch(int descriptor, bool reportsHugeObjects);
// The limit in bytes if the heap has reached it since the last `Rearm`, and otherwise 0.
size_t LimitReached();
// Takes back the room that a full heap was lent, but for a quarter of what it holds, so that small cells still run.
void Rearm();

}  // namespace heap
