// MSL for a team of threads that works on one row: a threadgroup on a GPU, and a single thread on a CPU. Teams only
// add up integers, so the order in which their threads run cannot change a result.

import type { Style } from "./style.js";

const COOPERATIVE = `
#define SHARED threadgroup
#define LANES(count) (count)
#define LARGE inline
typedef atomic_uint Cell;
inline void barrier() { threadgroup_barrier(mem_flags::mem_threadgroup); }
inline uint get(threadgroup Cell* cell) { return atomic_load_explicit(cell, memory_order_relaxed); }
inline void put(threadgroup Cell* cell, uint x) { atomic_store_explicit(cell, x, memory_order_relaxed); }
inline uint bump(threadgroup Cell* cell, uint x) { return atomic_fetch_add_explicit(cell, x, memory_order_relaxed); }

// Every thread of the team must call this.
inline void lower(threadgroup Cell* cell, uint x, uint lane) {
  uint least = simd_min(x);
  if (lane % 32 == 0) atomic_fetch_min_explicit(cell, least, memory_order_relaxed);
}

// Metal has no 64-bit atomic add: whichever thread overflows the low word carries into the high one.
struct Sum { Cell low; Cell high; };
inline ulong get_sum(threadgroup Sum* sum) { return (ulong(get(&sum->high)) << 32) | get(&sum->low); }
inline void put_sum(threadgroup Sum* sum, ulong x) { put(&sum->low, uint(x)); put(&sum->high, uint(x >> 32)); }
inline void add_to_sum(threadgroup Sum* sum, ulong x) {
  uint low = uint(x), high = uint(x >> 32) + (bump(&sum->low, low) > ~low ? 1u : 0u);
  if (high != 0) bump(&sum->high, high);
}

// SIMD functions take 32 bits, so x goes in three parts that cannot overflow.
inline ulong running_in_simdgroup(ulong x) {
  uint3 parts = simd_prefix_inclusive_sum(uint3(uint(x) & 0x3FFFFFu, uint(x >> 22) & 0x3FFFFFu, uint(x >> 44)));
  return ulong(parts.x) + (ulong(parts.y) << 22) + (ulong(parts.z) << 44);
}

// The sum of x over the earlier threads, and over all. The team must pass a barrier before it calls this again.
struct Tally { ulong before; ulong total; };
inline Tally tally(threadgroup ulong* scratch, ulong x, uint lane, uint lanes) {
  ulong running = running_in_simdgroup(x);
  if (lane % 32 == 31) scratch[lane / 32] = running;
  barrier();
  if (lane < 32) scratch[lane] = running_in_simdgroup(lane < lanes / 32 ? scratch[lane] : 0);
  barrier();
  return Tally{(lane < 32 ? 0 : scratch[lane / 32 - 1]) + running - x, scratch[31]};
}`;

const SERIAL = `
#define SHARED thread
#define LANES(count) 1u
// A copy at each call would double the time to compile.
#define LARGE __attribute__((noinline, noclone, flatten))
typedef uint Cell;
inline void barrier() {}
inline uint get(thread Cell* cell) { return *cell; }
inline void put(thread Cell* cell, uint x) { *cell = x; }
inline uint bump(thread Cell* cell, uint x) { *cell += x; return *cell - x; }
inline void lower(thread Cell* cell, uint x, uint lane) { *cell = x < *cell ? x : *cell; }

typedef ulong Sum;
inline ulong get_sum(thread Sum* sum) { return *sum; }
inline void put_sum(thread Sum* sum, ulong x) { *sum = x; }
inline void add_to_sum(thread Sum* sum, ulong x) { *sum += x; }

struct Tally { ulong before; ulong total; };
inline Tally tally(thread ulong* scratch, ulong x, uint lane, uint lanes) { return Tally{0, x}; }`;

export const TEAM: Record<Style, string> = { cooperative: COOPERATIVE, serial: SERIAL };
