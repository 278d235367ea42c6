// The unmapped gap after a buffer or a threadgroup variable catches every overrun, but its first page has room before
// it. Accesses there are noted without a branch, which vectorizes, and a diagnostic build then finds the culprit.
#pragma once

#include "bounds.h"

_MB_NAMESPACE(_mb)

// An index in two parts, of which only the second differs along a row of threads.
struct Along {
  long first, step;
  // Negative if the index is.
  int sign;

  _MB_INLINE operator long() const { return first + step; }
};

#if defined(_MB_GUARDED) && !defined(_MB_CHECKED)

template <bool On, unsigned Position, unsigned long, unsigned long>
struct Indexed {
  const Guard& guard;

  template <class Index>
  _MB_INLINE Index operator()(Index index, unsigned site = __builtin_LINE()) const {
    if constexpr (same<Index, Along>) {
      (*this)(index.sign);
    } else if constexpr (Signed<Index> || same<Index, unsigned long>) {
      if (!guard.bytes) return index;
#ifdef _MB_DIAGNOSTIC
      if (long(index) < 0) _mb_report_index(guard.slot_of(Position), site, index);
#endif
      *guard.findings |= int(sizeof index > 4 ? long(index) >> 32 : index);
    }
    return index;
  }
};

// All cores run the same dispatch, and so store the same values. No pointer leads to these, which lets the compiler
// keep them in registers.
unsigned long starts[region_count];
int has_strayed;

// Each core has threadgroup memory of its own, at addresses with the same low bits.
constexpr unsigned low_bits = _mb_abi::threadgroup_stride - 1;

_MB_INLINE bool is_just_before(unsigned long address, unsigned long start) {
  return start - 1 - address < _mb_abi::most_slack;
}

_MB_INLINE void stray_if(bool strays, const Access& access) {
#ifdef _MB_DIAGNOSTIC
  if (strays) _mb_report_address(access.site, access.address);
#else
  if (strays) has_strayed = 1;
#endif
}

template <unsigned long Regions>
_MB_INLINE void check_address(const Access& access) {
  const auto address = reinterpret_cast<unsigned long>(access.address);
  // Where the region is certain, the sign of the offset says it all, at a third of the cost.
  if constexpr ((Regions & (Regions - 1)) == 0 && Regions < may_be_elsewhere) {
    constexpr unsigned region = __builtin_ctzl(Regions);
    const long offset = address - starts[region];
    if (access.findings) {
      *access.findings |= region < threadgroup_arguments ? int(offset >> 32) : int(offset) << __builtin_clz(low_bits);
      return;
    }
  }
  bool before_a_buffer = false, before_all_variables = (Regions & threadgroup_regions) != 0;
  each_region<Regions>([&]<unsigned Region>() __attribute__((always_inline)) {
    if constexpr (Region < threadgroup_arguments) before_a_buffer |= is_just_before(address, starts[Region]);
    else before_all_variables &= (starts[Region] == 0) | is_just_before(address & low_bits, starts[Region]);
  });
  stray_if(before_a_buffer | before_all_variables, access);
}

_MB_INLINE void check_within(const Guard& guard, const Access& access, const char* variable, unsigned long, unsigned) {
#ifdef _MB_DIAGNOSTIC
  if (access.address < variable) _mb_report_address(access.site, access.address);
#endif
  if (guard.findings) *guard.findings |= int(access.address - variable);
}

_MB_INLINE void note_variable(unsigned region, const char* variable, unsigned long, unsigned) {
  const unsigned long start = reinterpret_cast<unsigned long>(variable) & low_bits;
  // A store would take the line from the other cores' caches.
  if (starts[region] != start) starts[region] = start;
}

// A compiler that sees these stores knows each start for the kernel's own pointer, and drops the checks on offsets that
// cannot be negative.
_MB_INLINE void note_arguments(const char* bytes, const char* shared) {
  each_region<_MB_REGIONS & buffer_regions>([&]<unsigned Region>() {
    starts[Region] = reinterpret_cast<unsigned long>(buffer(bytes, slot_of_region(Region)).address);
  });
  if constexpr (has_region(_MB_REGIONS, threadgroup_arguments)) note_variable(threadgroup_arguments, shared, 0, 0);
}

#else

constexpr int has_strayed = 0;
_MB_INLINE void note_arguments(const char*, const char*) {}

#endif

_MB_END
