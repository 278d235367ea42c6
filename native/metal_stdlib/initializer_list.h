// The compiler makes a list in braces into the class of this name, which must have this layout. NVRTC has its own.
#pragma once

#include "core.h"

#ifndef __CUDACC_RTC__
namespace std {

template <class T>
class initializer_list {
  const T* first = nullptr;
  decltype(sizeof 0) length = 0;

  constexpr initializer_list(const T* first, decltype(sizeof 0) length) : first(first), length(length) {}

 public:
  constexpr initializer_list() = default;
  constexpr auto size() const { return length; }
  constexpr const T* begin() const { return first; }
  constexpr const T* end() const { return first + length; }
};

}  // namespace std
#endif

_MB_NAMESPACE(metal)
using std::initializer_list;
_MB_END
