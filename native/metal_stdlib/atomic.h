// Atomics. Metal's are relaxed, and ordering comes from barriers and fences.
#pragma once

#include "core.h"

_MB_NAMESPACE(_mb)

enum class Update { add, subtract, bit_and, bit_or, bit_xor, minimum, maximum, exchange };

template <Update U, class T>
_MB_INLINE T updated(T old, T operand) {
  if constexpr (U == Update::add) return old + operand;
  else if constexpr (U == Update::subtract) return old - operand;
  else if constexpr (U == Update::bit_and) return old & operand;
  else if constexpr (U == Update::bit_or) return old | operand;
  else if constexpr (U == Update::bit_xor) return old ^ operand;
  else if constexpr (U == Update::minimum) return operand < old ? operand : old;
  else if constexpr (U == Update::maximum) return operand > old ? operand : old;
  else return operand;
}

// A buffer ends on a page, so one of odd length starts anywhere. Arm's atomic instructions fault on such a place.
template <class T>
_MB_INLINE bool needs_lock(const T* place) {
#if defined(__aarch64__) && !defined(__CUDACC__) && !defined(_MB_CHECKED)
  unsigned long address = reinterpret_cast<unsigned long>(place);
  // The compiler would take the type's word for its alignment.
  asm("" : "+r"(address));
  return __builtin_expect(address % sizeof(T) != 0, false);
#else
  return false;
#endif
}

struct Locked {
#ifndef __CUDACC__
  static inline bool taken;
  _MB_INLINE Locked() {
    while (__atomic_test_and_set(&taken, __ATOMIC_ACQUIRE)) continue;
  }
  _MB_INLINE ~Locked() { __atomic_clear(&taken, __ATOMIC_RELEASE); }
#endif
};

// `updates` tells the checker that the load and the store are halves of one operation.
template <class T>
_MB_INLINE T load(const T* place, bool updates) {
#ifdef _MB_CHECKED
  T value;
  _mb_checked_load(&value, place, sizeof value, updates);
  return value;
#else
  return *static_cast<const volatile T*>(place);
#endif
}

template <class T>
_MB_INLINE void store(T* place, T value, bool updates) {
#ifdef _MB_CHECKED
  _mb_checked_store(place, &value, sizeof value, updates);
#else
  *static_cast<volatile T*>(place) = value;
#endif
}

// Right only where one core has the memory to itself.
template <Update U, class T>
_MB_INLINE T update_without_lock(T* place, T operand) {
  const T old = load(place, true);
  store(place, updated<U>(old, operand), true);
  return old;
}

#ifndef __CUDACC__
template <class T>
_MB_INLINE bool compare_exchange_without_lock(T* place, T* expected, T desired) {
  const T found = load(place, true);
  const bool matches = __builtin_memcmp(&found, expected, sizeof found) == 0;
  if (matches) store(place, desired, true);
  *expected = found;
  return matches;
}
#endif

template <class T>
_MB_INLINE bool compare_exchange(T* place, T* expected, T desired) {
#if defined(_MB_CHECKED)
  return compare_exchange_without_lock(place, expected, desired);
#elif defined(__CUDACC__)
  if constexpr (sizeof(T) == 1) {
    // The GPU swaps whole words.
    unsigned* word = reinterpret_cast<unsigned*>(reinterpret_cast<unsigned long>(place) & ~3ul);
    const unsigned shift = reinterpret_cast<unsigned long>(place) % 4 * 8;
    const unsigned others = *static_cast<volatile unsigned*>(word) & ~(0xffu << shift),
                   wanted = others | unsigned(*expected) << shift;
    const unsigned found = atomicCAS(word, wanted, others | unsigned(desired) << shift);
    *expected = T(found >> shift & 0xff);
    return found == wanted;
  } else {
    using Bits = Choose<sizeof(T) == 8, unsigned long long, unsigned>;
    const Bits wanted = bits_as<Bits>(*expected),
               found = atomicCAS(reinterpret_cast<Bits*>(place), wanted, bits_as<Bits>(desired));
    *expected = bits_as<T>(found);
    return found == wanted;
  }
#else
  if (needs_lock(place)) return Locked(), compare_exchange_without_lock(place, expected, desired);
  return __atomic_compare_exchange(place, expected, &desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
}

template <Update U, class T>
_MB_INLINE T fetch_and_update(T* place, T operand) {
  constexpr bool is_word = one_of<T, int, unsigned>;
#if defined(_MB_CHECKED)
  if constexpr (true) return update_without_lock<U>(place, operand);
#elif defined(__CUDACC__)
  if constexpr (U == Update::add && (is_word || same<T, float>)) return atomicAdd(place, operand);
  else if constexpr (U == Update::subtract && (is_word || same<T, float>)) return atomicAdd(place, -operand);
  else if constexpr (U == Update::bit_and && is_word) return atomicAnd(place, operand);
  else if constexpr (U == Update::bit_or && is_word) return atomicOr(place, operand);
  else if constexpr (U == Update::bit_xor && is_word) return atomicXor(place, operand);
  else if constexpr (U == Update::minimum && is_word) return atomicMin(place, operand);
  else if constexpr (U == Update::maximum && is_word) return atomicMax(place, operand);
  else if constexpr (U == Update::exchange && is_word) return atomicExch(place, operand);
#else
  if (needs_lock(place)) return Locked(), update_without_lock<U>(place, operand);
  if constexpr (U == Update::add && is_word) return __atomic_fetch_add(place, operand, __ATOMIC_RELAXED);
  else if constexpr (U == Update::subtract && is_word) return __atomic_fetch_sub(place, operand, __ATOMIC_RELAXED);
#endif
  else {
    T old = *static_cast<volatile T*>(place);
    while (!compare_exchange(place, &old, updated<U>(old, operand))) continue;
    return old;
  }
}

_MB_END

_MB_NAMESPACE(metal)

enum memory_order {
  memory_order_relaxed,
  memory_order_acquire,
  memory_order_release,
  memory_order_acq_rel,
  memory_order_seq_cst
};
enum thread_scope { thread_scope_thread, thread_scope_simdgroup, thread_scope_threadgroup, thread_scope_device };

template <class T>
struct atomic {
  mutable T _mb_value;

  _MB_INLINE T* _mb_address() const volatile { return const_cast<T*>(&_mb_value); }
};

// Its name inside Apple's library.
template <class T>
using _atomic = atomic<T>;

using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_ulong = atomic<ulong>;
using atomic_bool = atomic<bool>;
using atomic_float = atomic<float>;

_MB_INLINE void atomic_thread_fence(mem_flags, memory_order order, thread_scope = thread_scope_device) {
#ifdef __CUDACC__
  if (order != memory_order_relaxed) __threadfence();
#elif !defined(_MB_CHECKED)
  if (order != memory_order_relaxed) __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

_MB_END

_MB_NAMESPACE(_mb)

// Any order stronger than relaxed becomes a full fence on each side.
struct Ordered {
  metal::memory_order order;
  _MB_INLINE Ordered(metal::memory_order order) : order(order) {
    metal::atomic_thread_fence(metal::mem_flags::mem_device, order);
  }
  _MB_INLINE ~Ordered() { metal::atomic_thread_fence(metal::mem_flags::mem_device, order); }
};

// The translator adds this as a last argument when the atomic is in threadgroup memory, which on the CPU belongs to one
// core.
struct Unshared {};

_MB_END

_MB_NAMESPACE(metal)

template <class T, class... Scope>
_MB_INLINE T atomic_load_explicit(const volatile atomic<T>* object, memory_order order, Scope...) {
  const _mb::Ordered ordered(order);
  if (_mb::needs_lock(object->_mb_address())) return _mb::Locked(), _mb::load(object->_mb_address(), false);
  return _mb::load(object->_mb_address(), false);
}

template <class T, class... Scope>
_MB_INLINE void atomic_store_explicit(volatile atomic<T>* object, _mb::Exactly<T> value, memory_order order, Scope...) {
  const _mb::Ordered ordered(order);
  if (_mb::needs_lock(object->_mb_address())) return _mb::Locked(), _mb::store(object->_mb_address(), value, false);
  _mb::store(object->_mb_address(), value, false);
}

template <class T, class... Scope>
_MB_INLINE bool atomic_compare_exchange_weak_explicit(volatile atomic<T>* object, T* expected, _mb::Exactly<T> desired,
                                                      memory_order order, memory_order, Scope...) {
  const _mb::Ordered ordered(order);
  return _mb::compare_exchange(object->_mb_address(), expected, desired);
}

#ifdef __CUDACC__
#define _MB_NEEDS_NO_LOCK false
#else
#define _MB_NEEDS_NO_LOCK _mb::one_of<_mb::Unshared, Scope...>
#endif

#define _MB_ATOMIC(name, update)                                                                                 \
  template <class T, class... Scope>                                                                             \
  _MB_INLINE T atomic_##name##_explicit(volatile atomic<T>* object, _mb::Exactly<T> operand, memory_order order, \
                                        Scope...) {                                                              \
    T* place = object->_mb_address();                                                                            \
    if constexpr (_MB_NEEDS_NO_LOCK) {                                                                           \
      return _mb::update_without_lock<_mb::Update::update>(place, operand);                                      \
    } else {                                                                                                     \
      const _mb::Ordered ordered(order);                                                                         \
      return _mb::fetch_and_update<_mb::Update::update>(place, operand);                                         \
    }                                                                                                            \
  }
_MB_ATOMIC(exchange, exchange)
_MB_ATOMIC(fetch_add, add)
_MB_ATOMIC(fetch_sub, subtract)
_MB_ATOMIC(fetch_and, bit_and)
_MB_ATOMIC(fetch_or, bit_or)
_MB_ATOMIC(fetch_xor, bit_xor)
_MB_ATOMIC(fetch_min, minimum)
_MB_ATOMIC(fetch_max, maximum)
_MB_ATOMIC(min, minimum)
_MB_ATOMIC(max, maximum)

_MB_END
