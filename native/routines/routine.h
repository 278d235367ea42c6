// What a CPU routine is given. It defines `_mb_entry`, which runs the tasks from `first` up to `end` on one core.
#pragma once

#include "../metal_stdlib/runtime/abi.h"

extern "C" void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end);

namespace {

// `Constants` is the struct whose bytes Routine.run was given.
template <unsigned BufferCount, class Constants>
struct Arguments {
  _mb_abi::Grid grid;
  _mb_abi::BufferArgument buffers[BufferCount];
  alignas(32) Constants constants;
};

}  // namespace
