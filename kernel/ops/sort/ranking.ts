// MSL with which a team finds a place in a row's ranking without sorting the row. topK and sampling are built on it.
//
// Each element has a distinct integer "place": its key, then its index. The team copies the places of the few elements
// that matter into a list, and find() narrows their range by one histogram after another. If too many matter for the
// list, it reads them from the row each time, which is slower and gives the same result.

import type { Value } from "../../graph/value.js";
import { lanesFor, MAX_LANES } from "../../graph/shaders/lanes.js";
import type { Shader } from "../../graph/shaders/shader.js";
import type { Style } from "../../graph/shaders/style.js";
import { MAX_CHUNKS, passRows, type Rows } from "./summaries.js";
import { TEAM } from "../../graph/shaders/team.js";

/** The greatest element's weight is 2^40, so the weights of this many elements fit in 64 bits. */
export const MAX_WEIGHED_LENGTH = 2 ** 23;
export const BINS = 1024;
export const LIST_CAPACITY = 2048;

/** What the teams that read the same row must agree on. */
export const WEIGHTS = `
#define BINS ${BINS}u

// A temperature of 0 stands for counting: every element weighs 1.
inline ulong weight_of(float x, float greatest, float temperature) {
  float share = x == greatest ? 1.0f : exp((x - greatest) / temperature);
  return temperature == 0 ? 1 : ulong(long(share * 1099511627776.0f + 0.5f));
}

// Coarse bins divide the distance below the greatest element evenly.
inline float coarse_depth(float x, float greatest, float scale) {
  float depth = x == greatest ? 0.0f : (greatest - x) * scale;
  return depth < float(BINS - 1) ? depth : float(BINS - 1);
}

struct Extremes { uint best; uint worst; };
inline Extremes find_extremes(device const Summary* summaries, uint chunks, SHARED Cell* cells, uint lane, uint lanes) {
  if (lane == 0) {
    put(&cells[0], ~0u);
    put(&cells[1], ~0u);
  }
  uint best = ~0u, worst = 0;
  for (uint chunk = lane; chunk < chunks; chunk += lanes) {
    best = min(best, summaries[chunk].best);
    worst = max(worst, summaries[chunk].worst);
  }
  barrier();
  lower(&cells[0], best, lane);
  lower(&cells[1], ~worst, lane);
  barrier();
  return Extremes{get(&cells[0]), ~get(&cells[1])};
}`;

/** MSL that runs `statement` for each element at `start + step × k` whose bit k is set in `passes`. */
const overPasses = (step: number, statement: string): string => `
  for (; passes != 0; passes &= passes - 1) {
    uint index = start + ${step} * ctz(passes);
    Element x = row.elements[index];
    ${statement}
  }`;

/** MSL that runs `statement` for each element `x`, at `index`, that passes a `test`. Most fail, so tests do not branch. */
const overLiveChunks: Record<Style, (test: string, statement: string) => string> = {
  serial: (test, statement) => `
    for (uint which = 0; which < row.live; which++) {
      uint begin = w->live[which] * row.chunk, end = min(begin + row.chunk, row.length);
      for (uint start = begin; start < end; start += 32) {
        uint passes = 0, count = min(end - start, 32u);
        device const Element* some = row.elements + start;
        for (uint k = 0; k < count; k++) {
          Element x = some[k];
          passes |= uint(${test}) << k;
        }
        ${overPasses(1, statement)}
      }
    }`,
  cooperative: (test, statement) => `
    for (uint which = row.lane / 32; which < row.live; which += row.lanes / 32) {
      uint begin = w->live[which] * row.chunk, end = min(begin + row.chunk, row.length);
      for (uint start = begin + row.lane % 32; start < end; start += 256) {
        uint passes = 0, count = min((end - start + 31) / 32, 8u);
        device const Element* some = row.elements + start;
        if (count == 8) {
          #pragma unroll
          for (uint k = 0; k < 8; k++) {
            Element x = some[32 * k];
            passes |= ${test} ? 1u << k : 0u;
          }
        } else {
          for (uint k = 0; k < count; k++) {
            Element x = some[32 * k];
            passes |= uint(${test}) << k;
          }
        }
        ${overPasses(32, statement)}
      }
    }`,
};

/** MSL that runs `statement` for the `place` of each candidate from `first` to `last`, which are MSL too. */
export function overCandidates(first: string, last: string, statement: string): string {
  return `
    for (uint slot = row.lane; slot < slots(row); slot += LANES(row.lanes)) {
      ulong place = place_in_slot(row, w, slot);
      if (place >= ${first} && place <= ${last}) {
        ${statement}
      }
    }`;
}

const ENLIST = `
  uint key = key_of(x);
  ulong place = place_of(row, key, index);
  if (place <= last) {
    uint slot = bump(&w->listed, 1);
    if (slot < LIST_CAPACITY) w->list[slot] = place;
    least = min(least, key);
    greatest = max(greatest, key);
  }`;

const ranking = (style: Style): string => `
#define LIST_CAPACITY ${LIST_CAPACITY}u

struct Workspace {
  ulong list[LIST_CAPACITY];
  Sum weights[BINS];
  ulong scratch[32];
  ulong weight_before;
  Cell counts[BINS];
  Cell extremes[2];
  Cell least_key;
  Cell greatest_key_inverted;
  Cell listed;
  Cell live_count;
  uint bin;
  uint inside;
  ushort live[${MAX_CHUNKS}];
};

struct Row {
  device const Element* elements;
  device const Summary* summaries;
  uint length, index_bits, chunk, chunks, lane, lanes;
  float greatest, scale;
  // The candidates are all the elements from the first place to the last: so many, in so many chunks.
  ulong first, last;
  uint candidates, live;
};

struct Span { ulong first; ulong last; };

inline ulong place_of(thread const Row& row, uint key, uint index) { return (ulong(key) << row.index_bits) | index; }
inline uint index_at(thread const Row& row, ulong place) { return uint(place & ((1ul << row.index_bits) - 1)); }
inline uint key_at(thread const Row& row, ulong place) { return uint(place >> row.index_bits); }
inline ulong last_place(thread const Row& row, uint key) { return place_of(row, key, index_at(row, ~0ul)); }

inline bool is_listed(thread const Row& row) { return !IS_LONG || row.candidates <= LIST_CAPACITY; }
inline uint slots(thread const Row& row) { return is_listed(row) ? row.candidates : row.live * row.chunk; }

inline ulong place_in_slot(thread const Row& row, SHARED Workspace* w, uint slot) {
  if (is_listed(row)) return w->list[slot];
  uint index = w->live[slot / row.chunk] * row.chunk + slot % row.chunk;
  return index < row.length ? place_of(row, key_of(row.elements[index]), index) : ~0ul;
}

// Makes candidates of the elements up to a place that are in a coarse bin. With a scale of 0, all are in bin 0.
LARGE void shortlist(thread Row& row, SHARED Workspace* w, ulong last, uint bin) {
  barrier();
  if (row.lane == 0) {
    put(&w->least_key, ~0u);
    put(&w->greatest_key_inverted, ~0u);
    put(&w->listed, 0);
    put(&w->live_count, 0);
  }
  barrier();
  bool binned = IS_LONG && row.scale != 0;
  float top = row.greatest, scale = row.scale, low = float(bin);
  for (uint chunk = row.lane; chunk < row.chunks; chunk += LANES(row.lanes)) {
    uint best = row.summaries[chunk].best;
    bool reaches = !binned || coarse_depth(float_of_key(best), top, scale) < low + 1;
    if (reaches && place_of(row, best, chunk * row.chunk) <= last) w->live[bump(&w->live_count, 1)] = ushort(chunk);
  }
  barrier();
  row.live = get(&w->live_count);
  uint least = ~0u, greatest = 0, last_key = key_at(row, last);
  if (binned) {
    // A quick test that every member of the bin passes comes first. The last bin has no far edge.
    float middle = low + 0.5f, radius = bin == BINS - 1 ? INFINITY : 0.51f;
    ${overLiveChunks[style](
      "!(fabs((top - float(x)) * scale - middle) > radius)",
      `if (floor(coarse_depth(float(x), top, scale)) != low) continue;${ENLIST}`,
    )}
  } else {
    ${overLiveChunks[style]("key_of(x) <= last_key", ENLIST)}
  }
  lower(&w->least_key, least, row.lane);
  lower(&w->greatest_key_inverted, ~greatest, row.lane);
  barrier();
  row.candidates = get(&w->listed);
  row.first = place_of(row, get(&w->least_key), 0);
  row.last = min(last, last_place(row, ~get(&w->greatest_key_inverted)));
}

// Finds the first bin at which the running weight reaches the target, or else the last that has any weight.
LARGE void choose_bin(thread const Row& row, SHARED Workspace* w, uint bins, ulong target) {
  uint share = (bins + row.lanes - 1) / row.lanes, begin = min(row.lane * share, bins), end = min(begin + share, bins);
  ulong mine = 0;
  for (uint bin = begin; bin < end; bin++) mine += get_sum(&w->weights[bin]);
  Tally all = tally(w->scratch, mine, row.lane, row.lanes);
  target = min(target, all.total);
  ulong before = all.before;
  if (before < target && target <= before + mine) {
    uint bin = begin;
    for (; before + get_sum(&w->weights[bin]) < target; bin++) before += get_sum(&w->weights[bin]);
    w->bin = bin;
    w->inside = get(&w->counts[bin]);
    w->weight_before = before;
  }
  barrier();
}

// A span of places with one candidate in it: the first, up to the last place, at which the running weight reaches
// the target, which is at least 1.
LARGE Span find(thread const Row& row, SHARED Workspace* w, ulong last, float temperature, ulong target) {
  Span span = {row.first, min(row.last, last)};
  for (uint inside = row.candidates; inside > 1 && span.first < span.last;) {
    // About sixteen bins for each candidate, so that one round mostly does.
    uint bits = min(36u - clz(inside), 10u), bins = 1u << bits;
    ulong width = span.last - span.first;
    uint needed = width >> 32 != 0 ? 64u - clz(uint(width >> 32)) : 32u - clz(uint(width));
    uint shift = needed > bits ? needed - bits : 0u;
    for (uint bin = row.lane; bin < bins; bin += LANES(row.lanes)) {
      put(&w->counts[bin], 0);
      put_sum(&w->weights[bin], 0);
    }
    barrier();
    ${overCandidates(
      "span.first",
      "span.last",
      `uint bin = uint((place - span.first) >> shift);
      bump(&w->counts[bin], 1);
      add_to_sum(&w->weights[bin], temperature == 0 ? 1 : weight_of(float_of_key(key_at(row, place)), row.greatest, temperature));`,
    )}
    barrier();
    choose_bin(row, w, bins, target);
    inside = w->inside;
    target -= w->weight_before;
    span.first += ulong(w->bin) << shift;
    span.last = min(span.last, span.first + (1ul << shift) - 1);
  }
  return span;
}

// A place, no later than the last, by which at least k elements have come: one in each of the k best chunks.
inline ulong bound_of_first(thread Row& row, SHARED Workspace* w, Extremes extremes, uint k, ulong last) {
  if (k > row.chunks || row.length <= 256) return last;
  if (row.lane == 0) put(&w->greatest_key_inverted, ~0u);
  uint greatest = 0;
  for (uint chunk = row.lane; chunk < row.chunks; chunk += LANES(row.lanes)) {
    uint best = row.summaries[chunk].best;
    w->list[chunk] = place_of(row, best, min(chunk * row.chunk + row.chunk, row.length) - 1);
    greatest = max(greatest, best);
  }
  barrier();
  lower(&w->greatest_key_inverted, ~greatest, row.lane);
  barrier();
  row.candidates = row.chunks;
  row.first = place_of(row, extremes.best, 0);
  row.last = last_place(row, ~get(&w->greatest_key_inverted));
  return min(last, find(row, w, ~0ul, 0.0f, ulong(k)).last);
}`;

const RANKING = { serial: ranking("serial"), cooperative: ranking("cooperative") };

/** Passes the rows and their summaries, and adds what a team needs to weigh them. */
export function passSummarized(shader: Shader, rows: Rows, summaries: Value): void {
  passRows(shader, rows);
  shader.input("summary_words", summaries);
  shader.include(TEAM[shader.serial ? "serial" : "cooperative"]);
  shader.include(WEIGHTS);
}

/** Call after `passSummarized`, and before including code that uses the ranking. */
export function includeRanking(shader: Shader, { length }: Rows): void {
  // A row that fits the list needs half of the code, and so compiles sooner.
  shader.include(length > LIST_CAPACITY ? "#define IS_LONG true" : "#define IS_LONG false");
  shader.include(RANKING[shader.serial ? "serial" : "cooperative"]);
}

/** What a body for `runOnRows` starts with. It gives `row`, its `extremes`, and a workspace `w`. */
export const ON_A_ROW = `
  SHARED Workspace workspace;
  SHARED Workspace* w = &workspace;
  device const Summary* summaries = (device const Summary*)summary_words + ulong(group) * p.chunks;
  Row row = {elements + group * p.stride, summaries, p.length, p.index_bits, p.chunk, p.chunks, lane, LANES(p.lanes)};
  Extremes extremes = find_extremes(summaries, row.chunks, w->extremes, lane, row.lanes);`;

/** Runs `body` with one team for each row. */
export function runOnRows(shader: Shader, rows: Rows, body: string): void {
  const lanes = shader.serial ? 1 : Math.max(lanesFor(rows.length, 32, MAX_LANES), 32);
  shader.scalar("index_bits", "uint", 32 - Math.clz32(rows.length - 1));
  shader.scalar("lanes", "uint", lanes);
  shader.runGroups(body, rows.count, lanes);
}
