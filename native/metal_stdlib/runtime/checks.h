// What kernel/msl/checks adds to a build for the checker. The translator has no types, so each of these decides for
// itself whether it applies. All may stand in constant expressions, where they do nothing.
#pragma once

#include "../vectors.h"
#include "checked.h"

_MB_NAMESPACE(metal)
template <class T, unsigned long N>
struct array;
template <class T, int Columns, int Rows>
struct matrix;
_MB_END

_MB_NAMESPACE(_mb)

// How many subscripts a type allows, or zero if that is unknown. An array of one stands for one of any length.
template <class T>
constexpr long extent_of = lanes<T>;
template <class T, unsigned long N>
constexpr long extent_of<T[N]> = N > 1 ? N : 0;
template <class T, unsigned long N>
constexpr long extent_of<metal::array<T, N>> = N;
template <class T, int Columns, int Rows>
constexpr long extent_of<metal::matrix<T, Columns, Rows>> = Columns;

template <class T>
struct Innermost {
  using Type = T;
};
template <class T, unsigned long N>
struct Innermost<T[N]> : Innermost<T> {};
template <class T, unsigned long N>
struct Innermost<metal::array<T, N>> : Innermost<T> {};

// An index that is out of bounds becomes zero, so that the run can go on. Scalars are passed by value, since a
// bit-field binds to no reference.
template <class Array, Scalar Index>
constexpr _MB_INLINE Index subscript(unsigned token, bool writes, Index index) {
  if constexpr (constexpr long extent = extent_of<Bare<Array>>; extent > 0 && Integral<Index>) {
    if ((unsigned long)index >= extent && !__builtin_is_constant_evaluated()) {
      _mb_checked_subscript(sizeof index == 4 ? long(int(index)) : long(index), extent, token, writes);
      return 0;
    }
  }
  return index;
}

template <class Array, PassedByReference Index>
constexpr _MB_INLINE Index&& subscript(unsigned, bool, Index&& index) {
  return static_cast<Index&&>(index);
}

// An integer's divisor that is zero becomes one.
template <class Dividend, class Divisor>
  requires Numeric<Divisor>
constexpr _MB_INLINE Divisor divisor(unsigned token, Divisor value) {
  if constexpr (Integral<Element<Bare<Dividend>>> && Integral<Element<Divisor>>) {
    if (__builtin_is_constant_evaluated()) return value;
    bool hasZero = false;
    for (int i = 0; i < (Vector<Divisor> ? lanes<Divisor> : 1); i++) hasZero |= lane(value, i) == 0;
    if (hasZero) return _mb_checked_zero_divisor(token), Divisor(1);
  }
  return value;
}

template <class Dividend, class Divisor>
  requires(!Numeric<Bare<Divisor>>)
constexpr _MB_INLINE Divisor&& divisor(unsigned, Divisor&& value) {
  return static_cast<Divisor&&>(value);
}

template <class T>
constexpr _MB_INLINE T& aligned(unsigned token, bool writes, T& place) {
  if constexpr (alignof(T) > 1) {
    if (!__builtin_is_constant_evaluated())
      _mb_checked_alignment((const void*)__builtin_addressof(place), alignof(T), token, writes);
  }
  return place;
}

// A temporary is no place in memory.
template <class T>
constexpr _MB_INLINE T aligned(unsigned, bool, T&& value) {
  return static_cast<T&&>(value);
}

template <class P>
constexpr _MB_INLINE P&& aligned_pointer(unsigned token, bool writes, P&& pointer) {
  if constexpr (is_pointer<Bare<P>>) aligned(token, writes, *pointer);
  return static_cast<P&&>(pointer);
}

// Has the checker watch a variable until the end of its scope.
template <class T, unsigned Token, bool Moves, bool HasNoValue>
struct Watched {
  using Part = Bare<typename Innermost<Bare<T>>::Type>;
  static constexpr bool moves = Moves && __is_trivially_copyable(Part);
  static constexpr bool is_unset = HasNoValue && __is_trivially_constructible(Part) && !__is_empty(Part);
  static constexpr unsigned used_size = Vector<Part>                       ? lanes<Part> * sizeof(Element<Part>)
                                        : Scalar<Part> || is_pointer<Part> ? sizeof(Part)
                                                                           : 0;
  static constexpr _mb_abi::Local declared{Token, sizeof(T), sizeof(Part), used_size, moves, is_unset};

  T* place;

  constexpr _MB_INLINE explicit Watched(T& variable) : place(__builtin_addressof(variable)) {
    if (is_on()) place = (T*)_mb_checked_declare((void*)place, &declared);
  }
  constexpr _MB_INLINE ~Watched() {
    if (is_on()) _mb_checked_end_scope();
  }

  static constexpr _MB_INLINE bool is_on() { return (moves || is_unset) && !__builtin_is_constant_evaluated(); }
};

// At the end of a function that should have returned by now.
template <class Result>
_MB_INLINE Result no_return(unsigned token) {
  if constexpr (!same<Result, void>) {
    _mb_checked_no_return(token, !is_pointer<Result>);
    alignas(Result) static char zeros[sizeof(Result)];
    return *reinterpret_cast<Bare<Result>*>(zeros);
  }
}

// Where the type of the result is not spelt, no value can stand in for it.
[[noreturn]] _MB_INLINE void no_return_at_all(unsigned token) {
  _mb_checked_no_return(token, false);
  __builtin_trap();
}

constexpr _MB_INLINE unsigned way(unsigned token, unsigned taken) {
  if (!__builtin_is_constant_evaluated()) _mb_checked_branch(token, taken);
  return taken;
}

// `label_of` numbers the runs of labels of a `switch`.
template <class T, class Labels>
constexpr _MB_INLINE T switched(unsigned token, T value, Labels label_of) {
  way(token, label_of(value));
  return value;
}

// Round a loop, or a branch that calls a function. It is barriers.h's Path, but one that a constexpr function may hold.
struct Scope {
  unsigned long before;

  constexpr _MB_INLINE explicit Scope(unsigned token) : before(step(token)) {}
  constexpr _MB_INLINE ~Scope() {
    if (!__builtin_is_constant_evaluated()) _mb_checked_leave(before);
  }

  static constexpr _MB_INLINE unsigned long step(unsigned token) {
    return __builtin_is_constant_evaluated() ? 0 : _mb_checked_enter(token);
  }
};

_MB_END
