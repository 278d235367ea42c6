// The part of Metal's library that our own shaders use, declared as narrowly as the specification states it. Our
// metal_stdlib accepts more, so a shader of ours could pass every other test and still fail on a Mac.
#pragma once

// The translator checks address spaces.
#define kernel
#define device
#define thread
#define threadgroup
#define constant const

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define M_PI_F 3.14159265f
#define M_LOG2E_F 1.44269504f
#define M_LN2_F 0.69314718f
#define M_SQRT1_2_F 0.70710678f
#define INT_MAX __INT_MAX__
#define UINT_MAX (__INT_MAX__ * 2u + 1u)
#define ULONG_MAX (__LONG_MAX__ * 2ul + 1ul)

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;
using half = _Float16;

// It widens to float by itself, and nothing narrows to it unasked.
struct bfloat {
  bfloat() = default;
  template <typename T>
  explicit bfloat(T);
  operator float() const;
  template <typename T>
  explicit operator T() const;
  ushort bits;
};

namespace strict {

template <bool, typename T>
struct Only {};
template <typename T>
struct Only<true, T> {
  using Type = T;
};

// Not bool, bfloat or 64 bits.
template <typename T>
using Lane =
    typename Only<!__is_same(T, bool) && !__is_same(T, bfloat) && !__is_same(T, long) && !__is_same(T, ulong), T>::Type;

template <typename T, int N>
struct alignas(sizeof(T) * (N == 3 ? 4 : N)) Vector;

#define ARITHMETIC(N)                       \
  Vector() = default;                       \
  Vector(T);                                \
  template <typename U>                     \
  explicit Vector(Vector<U, N>);            \
  T& operator[](int);                       \
  T operator[](int) const;                  \
  Vector& operator+=(Vector);               \
  Vector& operator*=(Vector);               \
  friend Vector operator+(Vector, Vector);  \
  friend Vector operator-(Vector, Vector);  \
  friend Vector operator*(Vector, Vector);  \
  friend Vector operator<<(Vector, Vector); \
  friend Vector operator>>(Vector, Vector); \
  friend Vector operator&(Vector, Vector);  \
  friend Vector operator|(Vector, Vector);  \
  friend Vector operator^(Vector, Vector);  \
  friend Vector operator/(Vector, Vector);

template <typename T>
struct Vector<T, 2> {
  T x, y;
  Vector(T, T);
  ARITHMETIC(2)
};
template <typename T>
struct Vector<T, 3> {
  union {
    struct {
      T x, y, z;
    };
    Vector<T, 2> xy;
  };
  Vector(T, T, T);
  ARITHMETIC(3)
};
template <typename T>
struct Vector<T, 4> {
  union {
    struct {
      T x, y, z, w;
    };
    struct {
      Vector<T, 2> xy, zw;
    };
  };
  Vector(T, T, T, T);
  Vector(Vector<T, 2>, Vector<T, 2>);
  ARITHMETIC(4)
};
#undef ARITHMETIC

}  // namespace strict

using int4 = strict::Vector<int, 4>;
using uint2 = strict::Vector<uint, 2>;
using uint3 = strict::Vector<uint, 3>;
using uint4 = strict::Vector<uint, 4>;
using ulong2 = strict::Vector<ulong, 2>;
using float2 = strict::Vector<float, 2>;
using float3 = strict::Vector<float, 3>;
using float4 = strict::Vector<float, 4>;
using half4 = strict::Vector<half, 4>;

template <typename To, typename From>
typename strict::Only<sizeof(To) == sizeof(From), To>::Type as_type(From);

namespace metal {

template <typename T, int N>
using vec = strict::Vector<T, N>;

struct float2x4 {
  float2x4() = default;
  explicit float2x4(float);
  float2x4(float4, float4);
  float4 operator[](int) const;
  float4 columns[2];
};

// Each takes one type throughout, so a call that mixes types, or passes an integer for a float, is ambiguous.
// clang-format off
#define FLOATS(T) \
  T fabs(T); T floor(T); T ceil(T); T rint(T); T round(T); T trunc(T); T sign(T); T sqrt(T); T rsqrt(T); T exp(T); \
  T exp2(T); T log(T); T log2(T); T log10(T); T sin(T); T cos(T); T tan(T); T asin(T); T acos(T); T atan(T); \
  T sinh(T); T cosh(T); T tanh(T); T asinh(T); T acosh(T); T atanh(T); T atan2(T, T); T pow(T, T); T fmod(T, T); \
  T fmax(T, T); T fmin(T, T); T copysign(T, T); T fma(T, T, T); bool isnan(T); bool isinf(T); bool isfinite(T); \
  bool signbit(T); T sinpi(T); T cospi(T);
#define NUMBERS(T) T abs(T); T min(T, T); T max(T, T); T clamp(T, T, T); T select(T, T, bool);
#define INTEGERS(T) NUMBERS(T) T clz(T); T ctz(T); T popcount(T); T mulhi(T, T); T rotate(T, T);
FLOATS(float) FLOATS(half) NUMBERS(float) NUMBERS(half)
INTEGERS(char) INTEGERS(uchar) INTEGERS(short) INTEGERS(ushort) INTEGERS(int) INTEGERS(uint) INTEGERS(long) INTEGERS(ulong)
float4 fma(float4, float4, float4); float4 fmax(float4, float4); float4 exp(float4); float dot(float4, float4);
namespace precise { float sin(float); float cos(float); }
#undef FLOATS
#undef NUMBERS
#undef INTEGERS

template <typename T> strict::Lane<T> simd_shuffle(T, ushort);
template <typename T> strict::Lane<T> simd_shuffle_xor(T, ushort);
template <typename T> strict::Lane<T> simd_shuffle_up(T, ushort);
class simd_vote {
 public:
  typedef ulong vote_t;
  explicit constexpr simd_vote(vote_t votes = 0) : votes(votes) {}
  explicit constexpr operator vote_t() const { return votes; }

 private:
  vote_t votes;
};
simd_vote simd_ballot(bool);
template <typename T> strict::Lane<T> simd_broadcast(T, ushort);
template <typename T> strict::Lane<T> simd_sum(T);
template <typename T> strict::Lane<T> simd_min(T);
template <typename T> strict::Lane<T> simd_max(T);
template <typename T> strict::Lane<T> simd_prefix_inclusive_sum(T);
template <typename T> strict::Lane<T> simd_prefix_exclusive_sum(T);
// clang-format on

enum class mem_flags { mem_none, mem_device, mem_threadgroup };
mem_flags operator|(mem_flags, mem_flags);
void threadgroup_barrier(mem_flags);
void simdgroup_barrier(mem_flags);

// Relaxed is the only order before Metal 3.2, and only 32 bits have every operation.
enum memory_order { memory_order_relaxed };
#define ATOMIC(T)                                            \
  struct atomic_##T {                                        \
    atomic_##T() = default;                                  \
    atomic_##T(const atomic_##T&) = delete;                  \
    T bits;                                                  \
  };                                                         \
  T atomic_load_explicit(const atomic_##T*, memory_order);   \
  void atomic_store_explicit(atomic_##T*, T, memory_order);  \
  T atomic_fetch_add_explicit(atomic_##T*, T, memory_order); \
  T atomic_fetch_min_explicit(atomic_##T*, T, memory_order); \
  T atomic_fetch_max_explicit(atomic_##T*, T, memory_order);
ATOMIC(int)
ATOMIC(uint)
#undef ATOMIC

}  // namespace metal

#pragma GCC poison double goto new delete virtual try throw
