// Type traits and numeric limits.
#pragma once

#include "integer.h"

_MB_NAMESPACE(metal)

template <class T, T Value>
struct integral_constant {
  using value_type = T;
  using type = integral_constant;
  static constexpr T value = Value;
  constexpr operator T() const { return Value; }
  constexpr T operator()() const { return Value; }
};
template <bool Value>
using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <class T, T... Values>
struct integer_sequence {
  using value_type = T;
  static constexpr size_t size() { return sizeof...(Values); }
};
template <size_t... Values>
using index_sequence = integer_sequence<size_t, Values...>;

template <class T, size_t Count, T... Values>
constexpr auto _mb_count_up() {
  if constexpr (Count == 0) return integer_sequence<T, Values...>();
  else return _mb_count_up<T, Count - 1, T(Count - 1), Values...>();
}
template <class T, T Count>
using make_integer_sequence = decltype(_mb_count_up<T, Count>());
template <size_t Count>
using make_index_sequence = make_integer_sequence<size_t, Count>;

template <class...>
using void_t = void;
template <class T>
T&& declval();

template <bool, class = void>
struct enable_if {};
template <class T>
struct enable_if<true, T> {
  using type = T;
};
template <bool Condition, class T = void>
using enable_if_t = typename enable_if<Condition, T>::type;

template <bool Condition, class A, class B>
struct conditional {
  using type = _mb::Choose<Condition, A, B>;
};
template <bool Condition, class A, class B>
using conditional_t = _mb::Choose<Condition, A, B>;

template <class... T>
struct common_type {
  using type = _mb::Common<_mb::Bare<T>...>;
};
template <class... T>
using common_type_t = typename common_type<T...>::type;

#define _MB_TRANSFORM(name, ...) \
  template <class T>             \
  struct name {                  \
    using type = __VA_ARGS__;    \
  };                             \
  template <class T>             \
  using name##_t = typename name<T>::type;
#define _MB_STRIPS(name, pattern) \
  template <class T>              \
  struct name<pattern> {          \
    using type = T;               \
  };

_MB_TRANSFORM(remove_const, T)
_MB_STRIPS(remove_const, const T)
_MB_TRANSFORM(remove_volatile, T)
_MB_STRIPS(remove_volatile, volatile T)
_MB_TRANSFORM(remove_cv, remove_const_t<remove_volatile_t<T>>)
_MB_TRANSFORM(remove_reference, T)
_MB_STRIPS(remove_reference, T&)
_MB_STRIPS(remove_reference, T&&)
_MB_TRANSFORM(remove_pointer, T)
_MB_STRIPS(remove_pointer, T*)
_MB_STRIPS(remove_pointer, T* const)
_MB_TRANSFORM(remove_extent, T)
template <class T, size_t N>
struct remove_extent<T[N]> {
  using type = T;
};
_MB_TRANSFORM(remove_addrspace, T)
_MB_TRANSFORM(add_const, const T)
_MB_TRANSFORM(decay, _mb::Bare<T>)
_MB_TRANSFORM(make_scalar, _mb::Element<T>)
_MB_TRANSFORM(make_unsigned, _mb::With<T, _mb::Unsigned<_mb::Element<T>>>)
_MB_TRANSFORM(make_signed, _mb::With<T, _mb::Choose<sizeof(_mb::Element<T>) == 1, char,
                                                    _mb::Choose<sizeof(_mb::Element<T>) == 2, short,
                                                                _mb::Choose<sizeof(_mb::Element<T>) == 4, int, long>>>>)

#define _MB_PREDICATE(name, ...)                 \
  template <class T>                             \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class T>                             \
  constexpr bool name##_v = name<T>::value;
#define _MB_RELATION(name, ...)                  \
  template <class A, class B>                    \
  struct name : bool_constant<(__VA_ARGS__)> {}; \
  template <class A, class B>                    \
  constexpr bool name##_v = name<A, B>::value;
// As in Metal, a vector has the properties of its elements.
#define _MB_ELEMENT _mb::Element<remove_cv_t<T>>

_MB_RELATION(is_same, _mb::same<A, B>)
_MB_RELATION(is_base_of, __is_base_of(A, B))
_MB_RELATION(is_convertible, requires(void (&take)(B)) { take(declval<A>()); })
_MB_PREDICATE(is_void, _mb::same<remove_cv_t<T>, void>)
_MB_PREDICATE(is_const, !_mb::same<remove_const_t<T>, T>)
_MB_PREDICATE(is_reference, !_mb::same<remove_reference_t<T>, T>)
_MB_PREDICATE(is_array, !_mb::same<remove_extent_t<T>, T>)
_MB_PREDICATE(is_pointer, _mb::is_pointer<remove_cv_t<T>>)
_MB_PREDICATE(is_integral, _mb::Integral<_MB_ELEMENT>)
_MB_PREDICATE(is_floating_point, _mb::Floating<_MB_ELEMENT>)
_MB_PREDICATE(is_arithmetic, is_integral_v<T> || is_floating_point_v<T>)
_MB_PREDICATE(is_signed, _mb::Signed<_MB_ELEMENT> || is_floating_point_v<T>)
_MB_PREDICATE(is_unsigned, is_arithmetic_v<T> && !is_signed_v<T>)
_MB_PREDICATE(is_scalar, _mb::Scalar<remove_cv_t<T>> || is_pointer_v<T>)
_MB_PREDICATE(is_vector, _mb::Vector<remove_cv_t<T>>)
_MB_PREDICATE(is_enum, __is_enum(T))
_MB_PREDICATE(is_class, __is_class(T) && !is_arithmetic_v<T>)
_MB_PREDICATE(is_empty, __is_empty(T))
_MB_PREDICATE(negation, !T::value)

template <class... T>
struct conjunction : bool_constant<(bool(T::value) && ...)> {};
template <class... T>
constexpr bool conjunction_v = conjunction<T...>::value;
template <class... T>
struct disjunction : bool_constant<(bool(T::value) || ...)> {};
template <class... T>
constexpr bool disjunction_v = disjunction<T...>::value;

template <class... T>
using _conjunction = conjunction<T...>;
template <class... T>
using _disjunction = disjunction<T...>;

template <class T>
struct vec_elements : integral_constant<int, _mb::Vector<remove_cv_t<T>> ? _mb::lanes<remove_cv_t<T>> : 1> {};
template <class T>
constexpr int vec_elements_v = vec_elements<T>::value;

template <class T>
struct _numeric_limits_impl {
  static constexpr bool is_specialized = false, has_infinity = false, has_quiet_NaN = false;
};

// Libraries give their own types limits by specializing the base, which has the same name in Apple's headers.
template <class T>
struct numeric_limits : _numeric_limits_impl<T> {};

template <_mb::Integral T>
struct numeric_limits<T> {
  static constexpr bool is_specialized = true, is_integer = true, is_exact = true, is_signed = _mb::Signed<T>;
  static constexpr bool has_infinity = false, has_quiet_NaN = false;
  static constexpr int radix = 2, digits = _mb::same<T, bool> ? 1 : _mb::width<T> - is_signed,
                       digits10 = digits * 301 / 1000;

  static constexpr T min() { return _mb::lowest<T>; }
  static constexpr T lowest() { return _mb::lowest<T>; }
  static constexpr T max() { return _mb::highest<T>; }
  static constexpr T epsilon() { return 0; }
  static constexpr T infinity() { return 0; }
  static constexpr T quiet_NaN() { return 0; }
  static constexpr T denorm_min() { return 0; }
};

template <_mb::Floating T>
struct numeric_limits<T> {
  static constexpr bool is_specialized = true, is_integer = false, is_exact = false, is_signed = true;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int radix = 2, digits = _mb::same<T, float> ? 24 : _mb::same<T, half> ? 11 : 8;
  static constexpr int digits10 = (digits - 1) * 301 / 1000;
  static constexpr int max_exponent = _mb::same<T, half> ? 16 : 128, min_exponent = 3 - max_exponent;

  static constexpr T min() { return from_bits(1u << (digits - 1)); }
  static constexpr T max() { return from_bits(((2u * max_exponent - 1) << (digits - 1)) - 1); }
  static constexpr T lowest() { return -max(); }
  static constexpr T epsilon() { return 1.0f / (1 << (digits - 1)); }
  static constexpr T round_error() { return 0.5f; }
  static constexpr T infinity() { return _mb::infinity; }
  static constexpr T quiet_NaN() { return _mb::not_a_number; }
  static constexpr T denorm_min() { return from_bits(1); }

 private:
  static constexpr T from_bits(uint bits) { return _mb::bits_as<T>(_mb::Unsigned<T>(bits)); }
};

template <_mb::Vector T>
struct numeric_limits<T> : numeric_limits<_mb::Element<T>> {};
template <class T>
struct numeric_limits<const T> : numeric_limits<T> {};

_MB_END
