// What CUDA C++ has built in, for a compiler of plain C++. One thread runs at a time, so atomics need nothing.
#pragma once

#include "threads.h"

#define __CUDACC__
// Whatever the target, since later ones have matrix instructions that we use.
#define __CUDA_ARCH__ 700
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define __forceinline__ __attribute__((always_inline)) inline
#define __noinline__ inline
#define __builtin_assume(condition)
#define memcpy __builtin_memcpy

alignas(32) static char _mb_threadgroup_memory[48 << 10];
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start, _end;

inline bool __isGlobal(const void* address) {
  return !standInIsOnStack(address) && (address < &__ehdr_start || address >= &_end);
}

inline bool __isShared(const void* address) { return address >= &__ehdr_start && address < &_end; }

inline void __threadfence() {}
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

#define __activemask standInActiveLanes
inline void __syncwarp(unsigned mask) { standInMeet(mask, 0); }
inline unsigned __shfl_sync(unsigned mask, unsigned word, unsigned lane) { return standInMeet(mask, word)[lane % 32]; }

inline unsigned __shfl_xor_sync(unsigned mask, unsigned word, unsigned bits) {
  return __shfl_sync(mask, word, standInLane() ^ bits);
}

inline unsigned __shfl_up_sync(unsigned mask, unsigned word, unsigned step) {
  return __shfl_sync(mask, word, standInLane() - (standInLane() < step ? 0 : step));
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const unsigned* votes = standInMeet(mask, vote);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < 32; lane++) ballot |= votes[lane] << lane;
  return ballot;
}

#define STAND_IN_ATOMIC(name, result)            \
  template <class T, class... Operands>          \
  T atomic##name(T* place, Operands... values) { \
    const T old = *place, given[]{T(values)...}; \
    *place = result;                             \
    return old;                                  \
  }
STAND_IN_ATOMIC(Add, old + given[0])
STAND_IN_ATOMIC(And, old& given[0])
STAND_IN_ATOMIC(Or, old | given[0])
STAND_IN_ATOMIC(Xor, old ^ given[0])
STAND_IN_ATOMIC(Min, old < given[0] ? old : given[0])
STAND_IN_ATOMIC(Max, old > given[0] ? old : given[0])
STAND_IN_ATOMIC(Exch, given[0])
STAND_IN_ATOMIC(CAS, old == given[0] ? given[1] : old)

inline unsigned min(unsigned a, unsigned b) { return a < b ? a : b; }
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long x) { return x ? __builtin_clzl(x) : 64; }

inline unsigned long __brevll(unsigned long x) {
  unsigned long reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}

inline long standInSaturate(double x, double low, double high) {
  return x != x ? 0 : x < low ? low : x > high ? high : x;
}
inline int __float2int_rz(float x) { return standInSaturate(x, -0x1p31, 0x1p31 - 1); }
inline unsigned __float2uint_rz(float x) { return standInSaturate(x, 0, 0x1p32 - 1); }

extern "C" {
float expf(float), exp2f(float), exp10f(float), logf(float), log2f(float), log10f(float), sinf(float), cosf(float);
float tanf(float), tanhf(float), roundf(float), sqrtf(float), floorf(float), ceilf(float), truncf(float), rintf(float);
float asinf(float), acosf(float), atanf(float), sinhf(float), coshf(float), asinhf(float), acoshf(float), atanhf(float);
float powf(float, float), atan2f(float, float), fmodf(float, float), fdimf(float, float), fminf(float, float);
float fmaxf(float, float), fmaf(float, float, float), frexpf(float, int*), ldexpf(float, int);
double fabs(double), sqrt(double), floor(double), ceil(double), trunc(double), rint(double), exp(double), exp2(double);
double expm1(double), log(double), log2(double), log10(double), log1p(double), sin(double), cos(double), tan(double);
double asin(double), acos(double), atan(double), sinh(double), cosh(double), tanh(double), asinh(double), acosh(double);
double atanh(double), erf(double), erfc(double), pow(double, double), atan2(double, double), fmod(double, double);
double fmax(double, double);
}
inline float rsqrtf(float x) { return 1 / __builtin_sqrt(x); }
inline float sinpif(float x) {
  return x == truncf(x) ? 0 * x : __builtin_sin(__builtin_fmod(x, 2) * 3.141592653589793);
}
inline float cospif(float x) {
  return __builtin_fabs(x - truncf(x)) == 0.5 ? 0 : __builtin_cos(__builtin_fmod(x, 2) * 3.141592653589793);
}

// Any parameters after the block repeat the addresses of the first buffers, which follow its 64 bytes of grid.
template <class Block, class... Pointers>
void standInCall(void (*entry)(Block, Pointers...), const void* arguments) {
  char* const* buffers = static_cast<char* const*>(arguments) + 8;
  [&]<unsigned... slots>() {
    entry(*static_cast<const Block*>(arguments), buffers[2 * slots]...);
  }.template operator()<__integer_pack(sizeof...(Pointers))...>();
}

template <class Block, class... Pointers>
constexpr unsigned standInBytes(void (*)(Block, Pointers...)) {
  return sizeof(Block);
}

extern "C" const int standInTarget = STAND_IN_TARGET;

struct StandInKernel {
  void (*entry)(const void*);
  unsigned argumentBytes;
};

#define STAND_IN_KERNEL                                                                                          \
  ;                                                                                                              \
  extern "C" const StandInKernel standInKernel{[](const void* arguments) { standInCall(_mb_entry, arguments); }, \
                                               standInBytes(_mb_entry)};
