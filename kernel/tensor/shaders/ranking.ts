// MSL that finds a place in a row's ranking without sorting it. topK and sampling are built on it.
//
// Each element has a distinct integer "place": its value's bits, arranged so that greater values come first, then its
// index. find() narrows the range of places ten bits at a time, by a histogram. Weights are integers, whose sums do
// not depend on the order in which threads add them, so the result is the same on every run.

import { DTYPES, isFloat, type DType } from "../dtype.js";
import type { Shader } from "./shader.js";

/** The greatest element's weight is 2^40, so the weights of this many elements fit in 64 bits. */
export const MAX_WEIGHED_LENGTH = 2 ** 23;

const COOPERATIVE_LANES = 512;

const COOPERATIVE = `
#define LANES ${COOPERATIVE_LANES}u
#define SHARED threadgroup
typedef atomic_uint Cell;
inline void meet() { threadgroup_barrier(mem_flags::mem_threadgroup); }
inline uint get(threadgroup Cell* cell) { return atomic_load_explicit(cell, memory_order_relaxed); }
inline void put(threadgroup Cell* cell, uint x) { atomic_store_explicit(cell, x, memory_order_relaxed); }
inline uint bump(threadgroup Cell* cell, uint x) { return atomic_fetch_add_explicit(cell, x, memory_order_relaxed); }
inline void lower(threadgroup Cell* cell, uint x) { atomic_fetch_min_explicit(cell, x, memory_order_relaxed); }

// Metal has no 64-bit atomic add: whichever thread overflows the low word carries into the high one.
struct Sum { Cell low; Cell high; };
inline ulong get_sum(threadgroup Sum* sum) { return (ulong(get(&sum->high)) << 32) | get(&sum->low); }
inline void clear_sum(threadgroup Sum* sum) { put(&sum->low, 0); put(&sum->high, 0); }
inline void add_to_sum(threadgroup Sum* sum, ulong x) {
  uint low = uint(x), high = uint(x >> 32) + (bump(&sum->low, low) > ~low ? 1u : 0u);
  if (high != 0) bump(&sum->high, high);
}`;

const SERIAL = `
#define LANES 1u
#define SHARED thread
typedef uint Cell;
inline void meet() {}
inline uint get(thread Cell* cell) { return *cell; }
inline void put(thread Cell* cell, uint x) { *cell = x; }
inline uint bump(thread Cell* cell, uint x) { *cell += x; return *cell - x; }
inline void lower(thread Cell* cell, uint x) { *cell = x < *cell ? x : *cell; }

typedef ulong Sum;
inline ulong get_sum(thread Sum* sum) { return *sum; }
inline void clear_sum(thread Sum* sum) { *sum = 0; }
inline void add_to_sum(thread Sum* sum, ulong x) { *sum += x; }`;

const RANKING = `
#define BINS 1024u
#define SHORTLIST 1024u

struct Workspace {
  Cell counts[BINS];
  Cell members[BINS];
  Sum weights[BINS];
  uint shortlist[SHORTLIST];
  Cell taken;
  ulong block_weights[32];
  uint block_counts[32];
  ulong weight_before;
  uint count_before;
  uint bin;
};

struct Row {
  device const Element* elements;
  uint length;
  uint index_bits;
  uint lane;
  // When not 0, the first this many places are in the shortlist, and nothing after them matters any more.
  uint listed;
  float greatest;
};

// A place, and how many elements come up to and including it.
struct Cut { ulong place; uint count; };

inline ulong place_of(Row row, uint index) { return (ulong(key_of(row.elements[index])) << row.index_bits) | index; }
inline uint index_of(Row row, ulong place) { return uint(place & ((1ul << row.index_bits) - 1)); }
inline ulong last_place(Row row, uint key) { return (ulong(key) << row.index_bits) | index_of(row, ~0ul); }
inline uint candidates(Row row) { return row.listed != 0 ? row.listed : row.length; }
inline uint candidate(Row row, SHARED Workspace* w, uint i) { return row.listed != 0 ? w->shortlist[i] : i; }

// A temperature of 0 stands for counting: every element weighs 1.
inline ulong weight_of(Row row, uint index, float temperature) {
  if (temperature == 0) return 1;
  float x = float(row.elements[index]);
  float share = x == row.greatest ? 1.0f : exp((x - row.greatest) / temperature);
  return ulong(long(share * 1099511627776.0f + 0.5f));
}

inline ulong bin_weight(SHARED Workspace* w, uint bin, float temperature) {
  return temperature == 0 ? ulong(get(&w->counts[bin])) : get_sum(&w->weights[bin]);
}

// Finds the first bin at which the running weight reaches the target, or else the last that is not empty.
inline void choose_bin(SHARED Workspace* w, uint lane, float temperature, ulong target) {
  for (uint block = lane; block < 32; block += LANES) {
    ulong weight = 0;
    uint count = 0;
    for (uint i = 0; i < 32; i++) {
      // Each lane starts in another memory bank.
      uint bin = block * 32 + (i + lane) % 32;
      weight += bin_weight(w, bin, temperature);
      count += get(&w->counts[bin]);
    }
    w->block_weights[block] = weight;
    w->block_counts[block] = count;
  }
  meet();
  if (lane == 0) {
    uint all = 0, count = 0, block = 0;
    ulong weight = 0;
    for (uint i = 0; i < 32; i++) all += w->block_counts[i];
    for (; weight + w->block_weights[block] < target && count + w->block_counts[block] < all; block++) {
      weight += w->block_weights[block];
      count += w->block_counts[block];
    }
    uint bin = block * 32;
    for (; weight + bin_weight(w, bin, temperature) < target && count + get(&w->counts[bin]) < all; bin++) {
      weight += bin_weight(w, bin, temperature);
      count += get(&w->counts[bin]);
    }
    w->bin = bin;
    w->weight_before = weight;
    w->count_before = count;
  }
  meet();
}

// The first place, no later than \`last\`, at which the running weight reaches \`target\`, which is at least 1.
inline Cut find(thread Row& state, SHARED Workspace* w, ulong last, float temperature, ulong target) {
  ulong first = 0;
  uint before = 0;
  for (uint shift = 32 + state.index_bits;;) {
    Row row = state;
    shift = shift > 10 ? shift - 10 : 0;
    for (uint bin = row.lane; bin < BINS; bin += LANES) {
      put(&w->counts[bin], 0);
      clear_sum(&w->weights[bin]);
    }
    if (row.lane == 0) put(&w->taken, 0);
    meet();
    for (uint i = row.lane; i < candidates(row); i += LANES) {
      uint index = candidate(row, w, i);
      ulong place = place_of(row, index);
      if (place - first > last - first) continue;
      uint bin = uint((place - first) >> shift);
      if (bump(&w->counts[bin], 1) == 0) put(&w->members[bin], index);
      if (temperature != 0) add_to_sum(&w->weights[bin], weight_of(row, index, temperature));
    }
    meet();
    choose_bin(w, row.lane, temperature, target);
    uint inside = get(&w->counts[w->bin]), member = get(&w->members[w->bin]);
    target -= w->weight_before;
    before += w->count_before;
    first += ulong(w->bin) << shift;
    if (last - first >= (1ul << shift)) last = first + (1ul << shift) - 1;

    if (row.listed == 0 && before + inside <= SHORTLIST) {
      for (uint index = row.lane; index < row.length; index += LANES) {
        if (place_of(row, index) <= last) w->shortlist[bump(&w->taken, 1)] = index;
      }
      state.listed = before + inside;
    }
    meet();
    if (inside <= 1 || shift == 0) return Cut{place_of(row, member), before + 1};
  }
}`;

/** Keys run from the greatest value to the least. NaN is the greatest of all, with key 0, and −0 equals 0. */
function keyFunction(dtype: DType): string {
  if (!isFloat(dtype)) {
    const bits = DTYPES[dtype].kind === "signed" ? "uint(int(element)) ^ 0x7FFFFFFFu" : "~uint(element)";
    return `inline uint key_of(Element element) { return ${bits}; }`;
  }
  return `
inline uint flip(uint bits) { return bits ^ (bits < 0x80000000u ? 0x7FFFFFFFu : 0u); }
inline uint key_of(Element element) {
  uint bits = as_type<uint>(float(element));
  return (bits & 0x7FFFFFFFu) > 0x7F800000u ? 0u : flip(bits == 0x80000000u ? 0u : bits);
}`;
}

/** Adds the ranking functions, for elements of at most 32 bits. Call before including code that uses them. */
export function includeRanking(shader: Shader, dtype: DType): void {
  shader.include(`typedef ${DTYPES[dtype].stored} Element;`);
  shader.include(keyFunction(dtype));
  shader.include(shader.serial ? SERIAL : COOPERATIVE);
  shader.include(RANKING);
}

/**
 * Runs `body` with one threadgroup for each row of the shader's input `elements`. It sees `row`, the first `length`
 * of every `stride` elements, and a workspace `w`.
 */
export function runOnRows(shader: Shader, body: string, rows: number, length: number, stride: number): void {
  shader.scalar("length", "uint", length);
  shader.scalar("index_bits", "uint", 32 - Math.clz32(length - 1));
  shader.position("stride", stride);
  const setup = `
  SHARED Workspace workspace;
  SHARED Workspace* w = &workspace;
  Row row = {elements + group * p.stride, p.length, p.index_bits, lane, 0, 0.0f};`;
  shader.runGroups(setup + body, rows, shader.serial ? 1 : COOPERATIVE_LANES);
}
