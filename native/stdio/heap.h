// Hears from V8 that the main thread's heap is in trouble, while there is still time to act.
#pragma once

namespace heap {

// Each is written to the descriptor as one byte. heap-watch.ts has the same numbers.
enum class Alarm : char { full = 0, hugeObject = 1 };

// Call these on the main thread. `reached` is set to the limit in bytes when the heap reaches it, and to 0 by `Rearm`.
void Watch(int descriptor, double* reached, bool reportsHugeObjects);
// Takes back the room that a full heap was lent, but for a quarter of what it holds, so that small cells still run.
void Rearm();

}  // namespace heap
