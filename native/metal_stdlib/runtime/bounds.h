// The checks that kernel/msl/bounds puts round a user's accesses. In our own shaders, and under the checker, which sees
// every access anyway, they are plain parentheses. cpu_guards.h and cuda_guards.h do the checking.
#pragma once

#include "arguments.h"

#if defined(_MB_GUARDED) && !defined(_MB_CHECKED)

_MB_NAMESPACE(_mb)

// A mask of regions has a bit for each of the kernel's buffers, then one for all its threadgroup arguments, then one
// for each threadgroup variable.
constexpr unsigned threadgroup_arguments = 31, region_count = 62;
constexpr unsigned long buffer_regions = (1ul << threadgroup_arguments) - 1;
constexpr unsigned long threadgroup_regions = ((1ul << region_count) - 1) & ~buffer_regions;
// The address is of unknown origin, and so may be that of a variable, a table or an argument that is passed by value.
constexpr unsigned long may_be_elsewhere = 1ul << 62;
constexpr unsigned long is_stored = 1ul << 63;

constexpr bool has_region(unsigned long regions, unsigned region) { return regions >> region & 1; }

constexpr unsigned slot_of_region(unsigned region) {
  const unsigned slots[] = {_MB_REGION_SLOTS 0};
  return slots[region];
}

// Calls `visit` with each region of the mask, as a constant.
template <unsigned long Regions, unsigned Region = 0, class Visit>
_MB_INLINE void each_region(const Visit& visit) {
  if constexpr (has_region(Regions, Region)) visit.template operator()<Region>();
  if constexpr ((Regions & (buffer_regions | threadgroup_regions)) >> Region > 1)
    each_region<Regions, Region + 1>(visit);
}

// An access to an element, of which `size` bytes must be there.
struct Access {
  const char* address;
  unsigned long size, element_size;
  unsigned site;
  // The kernel's own, where the access can see them.
  Findings* findings = nullptr;
};

template <unsigned long Regions>
_MB_INLINE void check_address(const Access& access);
// `name` is the token that declares the variable.
_MB_INLINE void check_within(const Guard& guard, const Access& access, const char* variable, unsigned long length,
                             unsigned name);
_MB_INLINE void note_variable(unsigned region, const char* variable, unsigned long length, unsigned name);

template <class T>
constexpr bool is_array = false;
template <class T, unsigned long N>
constexpr bool is_array<T[N]> = true;

template <bool Whole, class T>
_MB_INLINE Access access_to(T& place, unsigned site) {
  return {(const char*)&place, Whole ? sizeof(T) : 1, sizeof(T), site};
}

// A row of an array is only an address, and a temporary is no place in memory.
template <class Check>
struct Checked {
  Check check;

  template <class T>
  constexpr _MB_INLINE T& operator()(T& place, unsigned site = __builtin_LINE()) const {
    if constexpr (Check::is_on && !is_array<T>) {
      if (!__builtin_is_constant_evaluated()) check(place, site);
    }
    return place;
  }

  template <class T>
  constexpr _MB_INLINE T operator()(T&& value) const {
    return static_cast<T&&>(value);
  }
};

template <unsigned long Regions, bool Whole>
struct InRegions {
  static constexpr bool is_on = Regions != 0;
  Findings* findings = nullptr;

  template <class T>
  _MB_INLINE void operator()(T& place, unsigned site) const {
    Access access = access_to<Whole>(place, site);
    access.findings = findings;
    check_address<Regions>(access);
  }
};

template <bool On, bool Whole, unsigned Name>
struct InVariable {
  static constexpr bool is_on = On;
  const Guard& guard;
  const volatile void* variable;
  unsigned long length;

  template <class T>
  _MB_INLINE void operator()(T& place, unsigned site) const {
    check_within(guard, access_to<Whole>(place, site), (const char*)variable, length, Name);
  }
};

template <unsigned long Regions, bool Whole, class P>
constexpr _MB_INLINE P&& through(P&& pointer, unsigned site = __builtin_LINE()) {
  if constexpr (is_pointer<Bare<P>>) Checked<InRegions<Regions, Whole>>{}(*pointer, site);
  return static_cast<P&&>(pointer);
}

// Helper functions cannot see a kernel's variables, so it leaves the bounds of one wherever it hands out its address.
template <unsigned Region, unsigned Name, class T>
_MB_INLINE T& noted(T& variable) {
  if constexpr (Region != 0) note_variable(Region, (const char*)&variable, sizeof(T), Name);
  return variable;
}

_MB_END

#define _MB_INDEX(on, position, pointer, whole) \
  _mb::Indexed<on, position, sizeof *pointer, whole ? sizeof *pointer : 1> { _mb_guard }
#ifdef _MB_PHASES
// Every lambda in such a kernel can see its guard. Helpers find this one.
constexpr msl::_mb::Guard _mb_guard;
#define _MB_AT(regions, whole)                   \
  _mb::Checked<_mb::InRegions<regions, whole>> { \
    {                                            \
      _mb_guard.findings                         \
    }                                            \
  }
#else
#define _MB_AT(regions, whole) \
  _mb::Checked<_mb::InRegions<regions, whole>> {}
#endif
#define _MB_THROUGH(regions, whole) _mb::through<regions, whole>
#define _MB_WITHIN(on, whole, name, variable)      \
  _mb::Checked<_mb::InVariable<on, whole, name>> { \
    {                                              \
      _mb_guard, &variable, sizeof variable        \
    }                                              \
  }
#define _MB_NOTED(note, variable) _mb::noted<note>(variable)
// For the library's own accesses, which are reported at the line of the call.
#define _MB_AT_SITE(regions, site, place) _MB_AT(regions, true)(place, site)

#else

#define _MB_INDEX(...)
#define _MB_AT(...)
#define _MB_THROUGH(...)
#define _MB_WITHIN(...)
#define _MB_NOTED(note, variable) variable
#define _MB_AT_SITE(regions, site, place) (place)

#endif
