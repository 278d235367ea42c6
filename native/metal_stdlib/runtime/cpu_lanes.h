// SIMD operations on the CPU. Each works on the values of all 32 lanes at once; inactive lanes hold anything.
#pragma once

#include "../common.h"

#ifdef _MB_CHECKED
#include "checked.h"
#endif

_MB_NAMESPACE(_mb)

constexpr _MB_INLINE bool is_active(unsigned active, unsigned lane) { return active >> lane & 1; }

struct Named;

// `Source` says which lane of its group of `Width` a lane reads.
template <class Source, unsigned Width>
struct Shuffle {
  static _MB_INLINE unsigned source_of(unsigned lane, unsigned operand, unsigned active) {
    const unsigned base = lane & -Width;
    return base + Source::of(lane - base, operand, Width, active >> base) % Width;
  }

#ifdef _MB_CHECKED
  // A lane past the group's last is undefined too, though here it wraps round.
  static _MB_INLINE void check(void* result, unsigned size, unsigned operand, unsigned active, unsigned site) {
    const unsigned source = source_of(_mb_lane(), operand, active);
    if (same<Source, Named> && operand >= Width) _mb_checked_inactive_lane(result, size, operand, Width, site);
    else if (!is_active(active, source)) _mb_checked_inactive_lane(result, size, source, 32, site);
  }
#endif

  template <class T>
  static _MB_INLINE void apply(const T* in, const unsigned* operand, T* out, unsigned active) {
    for (unsigned lane = 0; lane < 32; lane++) {
      const unsigned source = source_of(lane, operand[lane], active);
      out[lane] = is_active(active, source) ? in[source] : T();
    }
  }
};

template <class Combine, unsigned Width>
struct Reduce {
  template <class T>
  static _MB_INLINE void apply(const T* in, const unsigned*, T* out, unsigned active) {
    for (unsigned base = 0; base < 32; base += Width) {
      T tree[Width];
      for (unsigned i = 0; i < Width; i++)
        tree[i] = is_active(active, base + i) ? in[base + i] : Combine::template identity<T>();
      _MB_EACH_LANE for (unsigned step = Width / 2; step > 0; step /= 2) {
        for (unsigned i = 0; i < step; i++) tree[i] = Combine::of(tree[i], tree[i + step]);
      }
      for (unsigned i = 0; i < Width; i++) out[base + i] = tree[0];
    }
  }
};

template <class Combine, unsigned Width, bool Inclusive>
struct Scan {
  template <class T>
  static _MB_INLINE void apply(const T* in, const unsigned*, T* out, unsigned active) {
    for (unsigned base = 0; base < 32; base += Width) {
      T running = Combine::template identity<T>();
      for (unsigned lane = base; lane < base + Width; lane++) {
        const T before = running;
        if (is_active(active, lane)) running = Combine::of(running, in[lane]);
        out[lane] = Inclusive ? running : before;
      }
    }
  }
};

// `Verdict` turns the votes and the active lanes of a group into a lane's result.
template <class Verdict, unsigned Width>
struct Vote {
  template <class Result>
  static _MB_INLINE void apply(const bool* in, const unsigned*, Result* out, unsigned active) {
    unsigned votes = 0;
    for (unsigned lane = 0; lane < 32; lane++) votes |= unsigned(is_active(active, lane) && in[lane]) << lane;
    for (unsigned lane = 0; lane < 32; lane++) {
      const unsigned base = lane & -Width, group = ~0u >> (32 - Width);
      out[lane] = Verdict::of(votes >> base & group, active >> base & group, lane - base);
    }
  }
};

// Where a SIMD function is called from. The fibers that reach it together share one application of the operation.
struct Here {
  unsigned site;

  _MB_INLINE Here(unsigned site) : site(site) {}
  _MB_INLINE unsigned lane() const { return _mb_lane(); }

  template <class Operation, class Result, class T>
  _MB_INLINE Result run(T value, unsigned operand = 0) const {
    struct Lane {
      T value;
      unsigned operand;
      Result result;
      unsigned active;
    } mine{value, operand, Result(), 0};
    const auto combine = [](void* const* lanes, unsigned active) {
      T in[32] = {};
      unsigned operands[32] = {};
      Result out[32];
      for (unsigned rest = active; rest != 0; rest &= rest - 1) {
        const unsigned index = __builtin_ctz(rest);
        in[index] = static_cast<Lane*>(lanes[index])->value;
        operands[index] = static_cast<Lane*>(lanes[index])->operand;
      }
      Operation::apply(in, operands, out, active);
      for (unsigned rest = active; rest != 0; rest &= rest - 1) {
        static_cast<Lane*>(lanes[__builtin_ctz(rest)])->result = out[__builtin_ctz(rest)];
#ifdef _MB_CHECKED
        static_cast<Lane*>(lanes[__builtin_ctz(rest)])->active = active;
#endif
      }
    };
    meet(combine, &mine);
#ifdef _MB_CHECKED
    if constexpr (requires { &Operation::check; })
      Operation::check(&mine.result, sizeof(Result), operand, mine.active, site);
#endif
    return mine.result;
  }

  _MB_INLINE void meet(void (*combine)(void* const*, unsigned) = nullptr, void* data = nullptr) const {
    _mb_simd(site, combine, data);
#ifdef _MB_CHECKED
    _mb_lanes_met();
#endif
  }
};

_MB_INLINE unsigned this_lane() { return _mb_lane(); }

_MB_END
