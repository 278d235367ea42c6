// What kernel/msl/phases writes a kernel in terms of: the body runs once for a threadgroup, and loops over its threads.
#pragma once

#include "cpu_entry.h"

struct _mb_Place {
  void* address;
};
_MB_INLINE void* operator new(unsigned long, _mb_Place place) { return place.address; }
_MB_INLINE void* operator new[](unsigned long, _mb_Place place) { return place.address; }

_MB_NAMESPACE(_mb)

struct Lane {
  Thread thread;
  // The first thread of its row, and its distance from that one.
  const Thread& first;
  long step;
  long slot;
};

// Runs the threads whose slots are from `begin` up to `end`. `group` is the group's first thread.
template <class Body>
_MB_INLINE void each_between(const Thread& group, unsigned begin, unsigned end, const Body& body) {
  const auto [width, height, depth] = group.size;
  unsigned y = 0, z = 0;
  for (unsigned row = 0; row < end; row += width) {
    const Triple origin{group.position.x, group.position.y + y, group.position.z + z};
    const Thread first{group.grid, group.group, group.size, {0, y, z}, origin, row};
    long step = begin > row ? begin - row : 0;
    const unsigned stop = origin.x + (end - row < width ? end - row : width);
    // Counting by the position shows the compiler that it does not wrap round.
    _MB_INDEPENDENT for (unsigned x = step < width ? origin.x + step : stop; x < stop; x++, step++) {
      const unsigned local = x - origin.x;
      const Thread thread{group.grid, group.group, group.size, {local, y, z}, {x, origin.y, origin.z}, row + local};
      body(Lane{thread, first, step, row + step});
    }
    if (++y == height) y = 0, z++;
  }
}

template <class Body>
_MB_INLINE void each(const Thread& group, const Body& body) {
  const auto [width, height, depth] = group.size;
  for (unsigned z = 0; z < depth; z++) {
    for (unsigned y = 0; y < height; y++) {
      const unsigned row = (z * height + y) * width;
      const Triple origin{group.position.x, group.position.y + y, group.position.z + z};
      const Thread first{group.grid, group.group, group.size, {0, y, z}, origin, row};
      long step = 0;
      _MB_INDEPENDENT for (unsigned x = origin.x; x < origin.x + width; x++, step++) {
        const unsigned local = x - origin.x;
        const Thread thread{group.grid, group.group, group.size, {local, y, z}, {x, origin.y, origin.z}, row + local};
        body(Lane{thread, first, step, row + step});
      }
    }
  }
}

_MB_INLINE Thread thread_in_slot(const Thread& group, unsigned slot) {
  return thread_at(group.grid, group.group, group.size, group.position, position_of_index(group.size, slot));
}

// Runs the first lane of each SIMD group, unless it is parked under one of `labels`.
template <class Body>
_MB_INLINE void each_simdgroup(const Thread& group, const int* labels, const Body& body) {
  _Pragma("GCC unroll 1") for (unsigned slot = 0; slot < group.size.volume(); slot += 32) {
    Thread thread = thread_in_slot(group, slot);
    thread.index = slot;
    if (!labels || labels[slot] == 0) body(Lane{thread, thread, 0, slot});
  }
}

#ifdef __clang__
#define _MB_APART __attribute__((noinline))
#else
#define _MB_APART __attribute__((noipa))
#endif

_MB_APART void call_each(Thread group, const int* labels, unsigned stride, void (*run)(const void*, const Lane&),
                         const void* body) {
  each(group, [&](const Lane& lane) {
    if ((lane.slot & (stride - 1)) == 0 && (!labels || labels[lane.slot] == 0)) run(body, lane);
  });
}

// Slower to run than `each`, and many times quicker to compile.
template <class Body>
_MB_INLINE void call_each(const Thread& group, const int* labels, unsigned stride, const Body& body) {
  const auto run = [](const void* given, const Lane& lane) { (*static_cast<const Body*>(given))(lane); };
  call_each(group, labels, stride, run, &body);
}

// For each thread, the label under which it is parked, or zero.
struct alignas(64) Labels {
  int of[max_threads];
};

class Mask {
 public:
  _MB_INLINE Mask(const Thread& group, Labels& labels) : group(group), labels(labels.of), size(group.size.volume()) {
    for (unsigned slot = 0; slot < size; slot++) labels.of[slot] = 0;
    active = {0, size, size};
  }

  _MB_INLINE bool any() const { return active.count != 0; }
  _MB_INLINE void park_unless(const Lane& lane, bool stays, int label) { labels[lane.slot] = stays ? 0 : label; }
  _MB_INLINE void recount() { active = relabel(labels, size, 0, 0); }
  _MB_INLINE void resume(int label) { active = relabel(labels, size, label, 0); }
  _MB_INLINE void swap(int label) { active = relabel(labels, size, label, label); }

  // `Hot` code gets a second copy, for when the active threads are all neighbours.
  template <bool Hot, class Body>
  _MB_INLINE void each(const Body& body) const {
    if (Hot && active.count == size) return _mb::each(group, body);
    each_between(group, active.begin, active.end, [&](const Lane& lane) {
      if (labels[lane.slot] == 0) body(lane);
    });
  }

  // Of the SIMD group that starts at `base`.
  _MB_INLINE unsigned lanes(unsigned base) const {
    if (base >= active.end || base + 32 <= active.begin) return 0;
    unsigned bits = 0;
    for (unsigned lane = 0; lane < 32; lane++) bits |= unsigned(labels[base + long(lane)] == 0) << lane;
    return bits;
  }

 private:
  struct Active {
    unsigned begin, end, count;
  };

  // Wakes the threads under `waking`, and parks under `parking` those that were awake.
  __attribute__((noinline)) static Active relabel(int* labels, unsigned size, int waking, int parking) {
    unsigned begin = max_threads, end = 0, count = 0;
    for (unsigned slot = 0; slot < size; slot++) {
      const int label = labels[slot] == waking ? 0 : labels[slot] == 0 ? parking : labels[slot];
      const unsigned awake = -unsigned(label == 0), low = slot | ~awake, high = (slot + 1) & awake;
      labels[slot] = label;
      begin = low < begin ? low : begin;
      end = high > end ? high : end;
      count -= awake;
    }
    return {begin, end, count};
  }

  const Thread& group;
  int* labels;
  unsigned size;
  Active active;
};

template <class T>
struct TypeOf {
  using Type = T;
};

template <class T>
struct Extent;
template <class T, unsigned long N>
struct Extent<T[N]> {
  using Element = T;
  static constexpr unsigned long length = N;
};

// These serve kernel/msl/inlining, and the probes that find types.
template <class T>
T& nowhere() {
  __builtin_unreachable();
}

template <auto Value>
struct Constant {
  static constexpr auto value = Value;
};
// GCC instantiates a function template only if it sees a call by name, and a call through `value` is none.
template <class Result, class... Parameters, Result (*Function)(Parameters...)>
struct Constant<Function> {
  static auto call(Parameters... given) { return Function(static_cast<Parameters&&>(given)...); }
  static constexpr auto value = (void(&call), Function);
};

template <class A, class B>
constexpr bool alike = same<Bare<A>, Bare<B>>;

#define _MB_IS_VALID(...) requires { __VA_ARGS__; }

// The answer of a probe that Metal's own SIMD function wins.
template <Numeric T>
struct MetalsCall {
  enum { __overload = -1 };
  using __Result = T;
};

template <class Unknown, class T>
using Late = Choose<same<Unknown, void>, T, void>;

template <class Unknown, class T>
_MB_INLINE T&& late(T&& value) {
  return static_cast<T&&>(value);
}

// A variable that outlives a phase, with a copy for every `Sharing` threads. The union keeps constructors from running
// before its declaration does.
template <class T, unsigned long Sharing>
union alignas(64) Kept {
  using Type = T;
  typename Writable<T>::Type values[max_threads / Sharing];

  _MB_INLINE Kept() {}
  _MB_INLINE _mb_Place place(const Lane& lane) { return {(void*)&values[lane.slot / Sharing]}; }
  _MB_INLINE T& operator[](const Lane& lane) { return values[lane.slot / Sharing]; }
};

template <class T>
_MB_INLINE unsigned whole(T value) {
  static_assert(Integral<T> || __is_enum(T));
  return value;
}

// An index, from its value in the row's first thread. That one may be out of range, on either side.
template <class T>
_MB_INLINE Along along(const Lane& lane, T first) {
  return {int(whole(first)), lane.step, int(whole(first) + unsigned(lane.step))};
}

template <class T>
_MB_INLINE Along unsplit(T index) {
  return {long(index), 0, int(long(index) >> 32)};
}

template <class Operation, class Result, class T>
struct alignas(64) Exchange {
  T values[max_threads];
  unsigned operands[max_threads];
  Result results[max_threads];

  struct Deposit {
    Exchange& exchange;
    long slot;

    _MB_INLINE unsigned lane() const { return slot & 31; }

    template <class, class>
    _MB_INLINE void run(T value) const {
      exchange.values[slot] = value;
    }
    template <class, class>
    _MB_INLINE void run(T value, unsigned operand) const {
      exchange.values[slot] = value;
      exchange.operands[slot] = operand;
    }
  };

  _MB_INLINE Deposit deposit(const Lane& lane) { return {*this, lane.slot}; }
  _MB_INLINE Result result(const Lane& lane) const { return results[lane.slot]; }

  _MB_INLINE void apply(const Thread& group, const auto&... mask) {
    const unsigned size = group.size.volume();
    for (unsigned base = 0; base < size; base += 32) {
      const unsigned active = ((size - base < 32 ? (1u << (size - base)) - 1 : ~0u) & ... & mask.lanes(base));
      if (active == ~0u) Operation::apply(values + base, operands + base, results + base, ~0u);
      else if (active != 0) Operation::apply(values + base, operands + base, results + base, active);
    }
  }

  _MB_APART void apply_apart(Thread group, const auto... mask) { apply(group, mask...); }
};

// Makes a SIMD function give the type of the Exchange that it needs.
struct Probe {
  unsigned lane() const { return 0; }

  template <class Operation, class Result, class T>
  TypeOf<Exchange<Operation, Result, T>> run(T, unsigned = 0) const {
    return {};
  }
};

_MB_END
