// Vectors, their swizzles and their operators.
#pragma once

#include "scalars.h"

_MB_NAMESPACE(_mb)

template <class T, int N, bool Packed = false>
struct vec;

template <class T>
struct Shape {
  using Element = T;
  static constexpr int lanes = 0;
};
template <class T, int N, bool Packed>
struct Shape<vec<T, N, Packed>> {
  using Element = T;
  static constexpr int lanes = N;
};

template <class T, int N, bool Packed>
struct Shape<volatile vec<T, N, Packed>> : Shape<vec<T, N, Packed>> {};

template <class T>
using Element = typename Shape<T>::Element;
// Zero for a scalar.
template <class T>
constexpr int lanes = Shape<T>::lanes;
template <class T>
concept Vector = lanes<T> > 0;
template <class T>
concept Numeric = Vector<T> || Scalar<T>;

// The shape of `T` with another element type.
template <class T, class E>
using With = Choose<Vector<T>, vec<E, Vector<T> ? lanes<T> : 1>, E>;

template <class T>
constexpr _MB_INLINE auto lane(const T& value, int index) {
  if constexpr (Vector<T>) return value[index];
  else return value;
}

template <class T, int N>
struct LaneValues {
  T values[N];
};

#ifdef _MB_COLOUR_FIELDS
#define _MB_FIELD(position, colour) \
  union {                           \
    T position, colour;             \
  }
#else
#define _MB_FIELD(position, colour) T position
#endif

template <class T, int N>
struct Fields {
  LaneValues<T, N> all;
  Fields() = default;
  constexpr _MB_INLINE Fields(const LaneValues<T, N>& from) : all(from) {}
  constexpr T& field(int i) { return all.values[i]; }
};
template <class T>
struct Fields<T, 2> {
  _MB_FIELD(x, r);
  _MB_FIELD(y, g);
  Fields() = default;
  constexpr _MB_INLINE Fields(const LaneValues<T, 2>& from) : x(from.values[0]), y(from.values[1]) {}
  constexpr T& field(int i) { return i == 0 ? x : y; }
};
template <class T>
struct Fields<T, 3> {
  _MB_FIELD(x, r);
  _MB_FIELD(y, g);
  _MB_FIELD(z, b);
  Fields() = default;
  constexpr _MB_INLINE Fields(const LaneValues<T, 3>& from) : x(from.values[0]), y(from.values[1]), z(from.values[2]) {}
  constexpr T& field(int i) { return i == 0 ? x : i == 1 ? y : z; }
};
template <class T>
struct Fields<T, 4> {
  _MB_FIELD(x, r);
  _MB_FIELD(y, g);
  _MB_FIELD(z, b);
  _MB_FIELD(w, a);
  Fields() = default;
  constexpr _MB_INLINE Fields(const LaneValues<T, 4>& from)
      : x(from.values[0]), y(from.values[1]), z(from.values[2]), w(from.values[3]) {}
  constexpr T& field(int i) { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
};

template <class T, int N, class... Parts>
constexpr _MB_INLINE LaneValues<T, N> flatten(const Parts&... parts) {
  LaneValues<T, N> result;
  int next = 0;
  const auto add = [&]<class Part>(const Part& part) {
    constexpr int count = Vector<Part> ? lanes<Part> : sizeof...(Parts) == 1 ? N : 1;
    _MB_EACH_LANE for (int i = 0; i < count; i++) result.values[next++] = convert<T>(lane(part, i));
  };
  (add(parts), ...);
  return result;
}

// Compilers never use x86's instructions for halves, and seldom vectorize across threads that hold vectors.
#if defined(_MB_GUARDED) && defined(__F16C__) && !defined(_MB_DIAGNOSTIC)
template <class To, class From>
concept ConvertsAtOnce =
    lanes<From> == 4 && (same<To, Half> ? same<Element<From>, float> : same<To, float> && same<Element<From>, Half>);
#else
template <class To, class From>
concept ConvertsAtOnce = false;
#endif

template <bool Colour, int... Indices>
struct Swizzle {};

template <class T, int N>
struct Place;

template <class T, int N, bool Packed>
struct alignas(Packed ? sizeof(T) : sizeof(T) * (N == 3 ? 4 : N)) vec : Fields<T, N> {
  vec() = default;
  constexpr _MB_INLINE vec(const LaneValues<T, N>& values) : Fields<T, N>(values) {}

  // A scalar broadcasts, and a packed vector converts freely. Another element type needs a cast.
  template <class From>
    requires(Scalar<From> || lanes<From> == N)
  constexpr _MB_INLINE explicit(Vector<From> && !same<Element<From>, T>) vec(const From& from)
      : vec(flatten<T, N>(from)) {
#ifdef __F16C__
    if constexpr (ConvertsAtOnce<T, From>) {
      if (__builtin_is_constant_evaluated()) return;
      float floats __attribute__((vector_size(16)));
      double halves;
      __builtin_memcpy(same<T, float> ? (void*)&halves : &floats, &from, sizeof from);
      if constexpr (same<T, float>) asm("vcvtph2ps %1, %0" : "=x"(floats) : "x"(halves));
      else asm("vcvtps2ph $0, %1, %0" : "=x"(halves) : "x"(floats));
      __builtin_memcpy((void*)this, same<T, float> ? (void*)&floats : &halves, sizeof *this);
    }
#endif
  }

  template <class... Parts>
    requires(sizeof...(Parts) > 1 && ((Vector<Parts> ? lanes<Parts> : 1) + ...) == N)
  constexpr _MB_INLINE vec(const Parts&... parts) : vec(flatten<T, N>(parts...)) {}

  // Shipping shaders write `float4(xy, 0)`. We take it for the constructor of two pairs, to which the scalar
  // broadcasts.
  template <class A, class B>
    requires(N == 4 && lanes<A> + lanes<B> == 2 && Numeric<A> && Numeric<B>)
  constexpr _MB_INLINE vec(const A& a, const B& b) : vec(vec<T, 2>(a), vec<T, 2>(b)) {}

  template <class = void>
  _MB_INLINE void operator=(const vec& from) volatile {
    _MB_EACH_LANE for (int i = 0; i < N; i++)(*this)[i] = from[i];
  }
  template <class From>
    requires one_of<From, volatile vec, const volatile vec>
  _MB_INLINE void operator=(From& from) volatile {
    *this = vec(from);
  }
  _MB_INLINE volatile T& operator[](int index) const volatile { return const_cast<vec&>(*this)[index]; }

  constexpr _MB_INLINE T& operator[](int index) {
    return __builtin_is_constant_evaluated() ? this->field(index) : reinterpret_cast<T*>(this)[index];
  }
  constexpr _MB_INLINE const T& operator[](int index) const { return const_cast<vec&>(*this)[index]; }

  template <bool Colour, int... I>
    requires((I < N) && ...)
  constexpr _MB_INLINE vec<T, sizeof...(I)> _mb_read(Swizzle<Colour, I...>) const {
    return LaneValues<T, sizeof...(I)>{{(*this)[I]...}};
  }
  template <bool Colour, int... I>
    requires((I < N) && ...)
  constexpr _MB_INLINE Place<T, sizeof...(I)> _mb_place(Swizzle<Colour, I...>) {
    return Place<T, sizeof...(I)>((*this)[I]...);
  }
  template <bool Colour, int... I>
    requires((I < N) && ...)
  _MB_INLINE auto _mb_read(Swizzle<Colour, I...> swizzle) const volatile {
    return vec(*this)._mb_read(swizzle);
  }
  template <bool Colour, int... I>
    requires((I < N) && ...)
  _MB_INLINE auto _mb_place(Swizzle<Colour, I...> swizzle) volatile {
    return const_cast<vec&>(*this)._mb_place(swizzle);
  }
};

template <class V, class... Parts>
constexpr _MB_INLINE V padded(const Parts&... parts) {
  if constexpr (((Vector<Parts> ? lanes<Parts> : 1) + ...) < lanes<V>) return padded<V>(parts..., 0);
  else return V(parts...);
}

// Applies a scalar function to each lane. Scalar operands broadcast.
template <class Result, class Function, class... Operands>
constexpr _MB_INLINE Result map(Function function, const Operands&... operands) {
  if constexpr (Vector<Result>) {
    LaneValues<Element<Result>, lanes<Result>> result;
    _MB_EACH_LANE for (int i = 0; i < lanes<Result>; i++) result.values[i] =
        Element<Result>(function(lane(operands, i)...));
    return result;
  } else {
    return Result(function(operands...));
  }
}

template <class A, class B>
concept SameShape = lanes<A> == lanes<B> && same<Element<A>, Element<B>>;
template <class V, class S>
concept Broadcasts = Vector<V> && Scalar<S> && (Floating<Element<V>> || !Floating<S>);
template <class A, class B>
concept VectorPair = (Vector<A> && SameShape<A, B>) || Broadcasts<A, B> || Broadcasts<B, A>;

template <class A, class B>
using VectorOf = With<Choose<Vector<A>, A, B>, Element<Choose<Vector<A>, A, B>>>;

#define _MB_VECTOR_OPERATOR(op, ResultElement)                                              \
  template <class A, class B>                                                               \
    requires VectorPair<A, B>                                                               \
  constexpr _MB_INLINE auto operator op(const A& a, const B& b) {                           \
    using E = Element<VectorOf<A, B>>;                                                      \
    return map<With<VectorOf<A, B>, ResultElement>>([](E x, E y) { return x op y; }, a, b); \
  }
#define _MB_VECTOR_ASSIGNMENT(op)                               \
  template <Vector A, class B>                                  \
    requires requires(A& a, const B& b) { a = a op b; }         \
  constexpr _MB_INLINE A& operator op## = (A & a, const B& b) { \
    a = a op b;                                                 \
    return a;                                                   \
  }
#define _MB_VECTOR_ARITHMETIC(op) _MB_VECTOR_OPERATOR(op, E) _MB_VECTOR_ASSIGNMENT(op)
#define _MB_VECTOR_SHIFT(op)                                                                                    \
  template <Vector A, Numeric B>                                                                                \
  constexpr _MB_INLINE auto operator op(const A& a, const B& b) {                                               \
    return map<VectorOf<A, A>>([](Element<A> x, int count) { return x op(count & (8 * sizeof x - 1)); }, a, b); \
  }                                                                                                             \
  _MB_VECTOR_ASSIGNMENT(op)
#define _MB_VECTOR_UNARY(op, ResultElement)                                   \
  template <Vector A>                                                         \
  constexpr _MB_INLINE auto operator op(const A& a) {                         \
    return map<With<A, ResultElement>>([](Element<A> x) { return op x; }, a); \
  }
#define _MB_STEP(op, by)                          \
  template <class A>                              \
    requires(Vector<A> || SmallFloat<A>)          \
  constexpr _MB_INLINE A& operator op(A& a) {     \
    return a += by;                               \
  }                                               \
  template <class A>                              \
    requires(Vector<A> || SmallFloat<A>)          \
  constexpr _MB_INLINE A operator op(A& a, int) { \
    const A before = a;                           \
    return a += by, before;                       \
  }

_MB_VECTOR_ARITHMETIC(+)
_MB_VECTOR_ARITHMETIC(-)
_MB_VECTOR_ARITHMETIC(*)
_MB_VECTOR_ARITHMETIC(/)
_MB_VECTOR_ARITHMETIC(%)
_MB_VECTOR_ARITHMETIC(&)
_MB_VECTOR_ARITHMETIC(|)
_MB_VECTOR_ARITHMETIC(^)
_MB_VECTOR_SHIFT(<<)
_MB_VECTOR_SHIFT(>>)
_MB_VECTOR_OPERATOR(<, bool)
_MB_VECTOR_OPERATOR(>, bool)
_MB_VECTOR_OPERATOR(<=, bool)
_MB_VECTOR_OPERATOR(>=, bool)
_MB_VECTOR_OPERATOR(==, bool)
_MB_VECTOR_OPERATOR(!=, bool)
_MB_VECTOR_OPERATOR(&&, bool)
_MB_VECTOR_OPERATOR(||, bool)
_MB_VECTOR_UNARY(-, Element<A>)
_MB_VECTOR_UNARY(+, Element<A>)
_MB_VECTOR_UNARY(~, Element<A>)
_MB_VECTOR_UNARY(!, bool)
_MB_STEP(++, 1)
_MB_STEP(--, -1)

// A swizzle that is assigned to. Lanes past N repeat the last one.
template <class T, int N>
struct Place {
  T &x, &y, &z, &w;
  T &r = x, &g = y, &b = z, &a = w;

  constexpr _MB_INLINE Place(T& x, T& y) : Place(x, y, y, y) {}
  constexpr _MB_INLINE Place(T& x, T& y, T& z) : Place(x, y, z, z) {}
  constexpr _MB_INLINE Place(T& x, T& y, T& z, T& w) : x(x), y(y), z(z), w(w) {}

  constexpr _MB_INLINE T& operator[](int i) const { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }

  constexpr _MB_INLINE vec<T, N> value() const {
    LaneValues<T, N> result;
    _MB_EACH_LANE for (int i = 0; i < N; i++) result.values[i] = (*this)[i];
    return result;
  }

  // By value, so that `v.xy = v.yx` reads before it writes.
  constexpr _MB_INLINE vec<T, N> operator=(vec<T, N> next) const {
    _MB_EACH_LANE for (int i = 0; i < N; i++)(*this)[i] = next[i];
    return next;
  }

  template <bool Colour, int... I>
  constexpr _MB_INLINE Place<T, sizeof...(I)> _mb_place(Swizzle<Colour, I...>) const {
    return Place<T, sizeof...(I)>((*this)[I]...);
  }

#define _MB_PLACE_ASSIGNMENT(op)                                                                 \
  template <class B>                                                                             \
    requires requires(vec<T, N> left, B right) { left op right; }                                \
  constexpr _MB_INLINE vec<T, N> operator op## = (const B& right) const {                        \
    static_assert(                                                                               \
        !requires { right.columns; },                                                            \
        "a swizzle binds to no reference, which '*=' of a matrix needs: write v.xy = v.xy * m"); \
    return *this = value() op right;                                                             \
  }
  _MB_PLACE_ASSIGNMENT(+)
  _MB_PLACE_ASSIGNMENT(-)
  _MB_PLACE_ASSIGNMENT(*)
  _MB_PLACE_ASSIGNMENT(/)
  _MB_PLACE_ASSIGNMENT(%)
  _MB_PLACE_ASSIGNMENT(&)
  _MB_PLACE_ASSIGNMENT(|)
  _MB_PLACE_ASSIGNMENT(^)
  _MB_PLACE_ASSIGNMENT(<<)
  _MB_PLACE_ASSIGNMENT(>>)

  constexpr _MB_INLINE vec<T, N> operator++() const { return *this += 1; }
  constexpr _MB_INLINE vec<T, N> operator--() const { return *this -= 1; }
  constexpr _MB_INLINE vec<T, N> operator++(int) const { return ++*this - 1; }
  constexpr _MB_INLINE vec<T, N> operator--(int) const { return --*this + 1; }
};

// The type in which a library function works on these operands.
template <class A, class... Rest>
constexpr auto common() {
  if constexpr (sizeof...(Rest) == 0) {
    return With<A, Element<A>>();
  } else {
    using B = decltype(common<Rest...>());
    static_assert(!Vector<A> || !Vector<B> || SameShape<A, B>, "the vectors must be of one type");
    if constexpr (Vector<A> || Vector<B>) return VectorOf<A, B>();
    else return CommonScalar<A, B>();
  }
}
template <class... Operands>
using Common = decltype(common<Operands...>());
template <class... Operands>
using CommonFloat =
    Choose<Floating<Element<Common<Operands...>>>, Common<Operands...>, With<Common<Operands...>, float>>;

_MB_END

_MB_NAMESPACE(metal)
using _mb::vec;
template <class T, int N>
using packed_vec = vec<T, N, true>;
_MB_END

namespace {
namespace msl {
#define _MB_VECTOR_TYPES(T)                   \
  using T##2 = _mb::vec<T, 2>;                \
  using T##3 = _mb::vec<T, 3>;                \
  using T##4 = _mb::vec<T, 4>;                \
  using packed_##T##2 = _mb::vec<T, 2, true>; \
  using packed_##T##3 = _mb::vec<T, 3, true>; \
  using packed_##T##4 = _mb::vec<T, 4, true>;
#define _MB_EACH_SCALAR(define)                                                                              \
  define(bool) define(char) define(uchar) define(short) define(ushort) define(int) define(uint) define(long) \
      define(ulong) define(half) define(bfloat) define(float)
_MB_EACH_SCALAR(_MB_VECTOR_TYPES)
_MB_END
