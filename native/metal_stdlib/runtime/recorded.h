// What kernel/msl/debug puts round a shader's statements. All of it may stand in a constexpr function, and does nothing
// while the compiler evaluates one.
#pragma once

#include "../vectors.h"
#include "recorder_abi.h"

#define _MB_AT_RUN_TIME(...) \
  if (!__builtin_is_constant_evaluated() && _mb_is_recording()) __VA_ARGS__

_MB_NAMESPACE(_mb::debug)

template <class T>
unsigned type_of();

// Each of the user's structs is given a method that lists its fields to one of these.
struct Layout {
  unsigned type;
  const char* start;

  template <class T>
  void field(const char* name, T& value) const {
    _mb_record_field(type, name, (const char*)&value - start, type_of<T>());
  }

  template <class T>
  void base(const T& value) const {
    if constexpr (requires { value._mb_fields(*this); }) value._mb_fields(*this);
  }
};

template <class T>
constexpr bool is_c_array = false;
template <class T, unsigned long N>
constexpr bool is_c_array<T[N]> = true;

template <class T>
unsigned describe() {
  const auto plain = [](char kind) { return _mb_record_type(kind, sizeof(T), 0, 0); };
  if constexpr (same<T, bool>) return plain('b');
  else if constexpr (same<T, Half>) return plain('h');
  else if constexpr (same<T, Bfloat>) return plain('g');
  else if constexpr (same<T, float>) return plain('f');
  else if constexpr (Integral<T>) return plain(Signed<T> ? 'i' : 'u');
  else if constexpr (__is_enum(T)) return type_of<__underlying_type(T)>();
  else if constexpr (Vector<T>) return _mb_record_type('v', sizeof(T), lanes<T>, type_of<Element<T>>());
  else if constexpr (is_c_array<T>) {
    using E = decltype(some<T&>()[0]);
    return _mb_record_type('a', sizeof(T), sizeof(T) / sizeof(E), type_of<E>());
  } else if constexpr (is_pointer<T>) {
    if constexpr (requires(T pointer) { sizeof *pointer; }) {
      return _mb_record_type('p', 8, sizeof *some<T>(), type_of<decltype(*some<T>())>());
    }
    return _mb_record_type('p', 8, 1, 0);
  } else if constexpr (requires(const T& value, Layout layout) { value._mb_fields(layout); }) {
    // Only the addresses of its fields are used.
    const Layout layout{plain('s'), reinterpret_cast<const char*>(4096)};
    reinterpret_cast<const T*>(layout.start)->_mb_fields(layout);
    return layout.type;
  } else if constexpr (requires(T atomic) { atomic._mb_value; }) return type_of<decltype(T::_mb_value)>();
  else if constexpr (requires(T tile) { tile._mb_pair; }) return type_of<decltype(T::_mb_pair)>();
  else if constexpr (requires(T matrix) { matrix.columns[0]; }) return type_of<decltype(T::columns)>();
  else if constexpr (requires(T array) { array.elements[0]; }) return type_of<decltype(T::elements)>();
  else return 0;
}

// Zero for what has no value to show, such as a texture or a lambda.
template <class T>
unsigned type_of() {
  if constexpr (!same<T, Bare<T>>) return type_of<Bare<T>>();
  else if constexpr (!requires { sizeof(T); }) return 0;
  else {
    // A struct may point to its own kind.
    static bool is_met;
    static unsigned number;
    if (!is_met) is_met = true, number = describe<T>();
    return number;
  }
}

struct Call {
  constexpr Call(unsigned site) { _MB_AT_RUN_TIME(_mb_record_enter(site)); }
  constexpr ~Call() { _MB_AT_RUN_TIME(_mb_record_leave()); }
};

constexpr void begin(unsigned site) { _MB_AT_RUN_TIME(_mb_record_begin(site)); }
constexpr void end(unsigned site, unsigned slots) { _MB_AT_RUN_TIME(_mb_record_end(site, slots, -1)); }

constexpr bool is_in(unsigned site) {
  _MB_AT_RUN_TIME(return _mb_record_is_in(site));
  return false;
}

constexpr bool decided(unsigned site, unsigned slots, bool outcome) {
  _MB_AT_RUN_TIME(_mb_record_end(site, slots, outcome));
  return outcome;
}

// Ends a `return` statement, after its value has been computed.
struct Returning {
  unsigned site, slots;

  constexpr ~Returning() { end(site, slots); }
};

template <class T>
constexpr void watch(unsigned slot, unsigned probe, T& variable) {
  _MB_AT_RUN_TIME(_mb_record_variable(slot, probe, type_of<T>(), (const volatile void*)__builtin_addressof(variable)));
}

template <class T>
constexpr void unset(T& variable) {
  if constexpr (same<T, Bare<T>> && __is_trivially_constructible(T)) {
    _MB_AT_RUN_TIME(_mb_record_unset(__builtin_addressof(variable), sizeof(T)));
  }
}

template <class T>
void share(unsigned probe, T& variable, bool is_unset) {
  _mb_record_shared(probe, type_of<T>(), __builtin_addressof(variable), is_unset);
}

// The left side of an assignment. A temporary stands for a place that we cannot see.
template <class T>
constexpr T&& stored(unsigned probe, T&& place) {
  if constexpr (is_reference<T>) {
    _MB_AT_RUN_TIME(_mb_record_store(probe, type_of<T>(), __builtin_addressof(place)));
  }
  return static_cast<T&&>(place);
}

template <class T>
constexpr T* stored_at(unsigned probe, T* place) {
  return __builtin_addressof(stored(probe, *place));
}

// `(Noted{probe}, value)` is the value. As an operator it can also stand before a call that returns nothing.
struct Noted {
  unsigned probe;

  template <class T>
  constexpr T operator,(T&& value) const {
    _MB_AT_RUN_TIME(_mb_record_value(probe, type_of<T>(), (const volatile void*)__builtin_addressof(value)));
    return static_cast<T&&>(value);
  }
};

template <class T>
constexpr T chosen(unsigned site, unsigned slots, unsigned probe, T value) {
  (void)(Noted{probe}, value);
  end(site, slots);
  return value;
}

_MB_END
