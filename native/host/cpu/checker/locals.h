// The variables of the running thread that were declared with no value, and its arrays that pointers lead to.
#pragma once

#include "host/cpu/checker/run.h"
#include "metal_stdlib/runtime/checked.h"

namespace metalbook::checker::locals {

// `gap` is how far an unsigned index that went below zero may reach.
void begin(uint64_t gap);
// Gives the place where the variable is to live. `filling` is what one with no value starts with.
void* declare(void* place, const _mb_abi::Local& declared, uint8_t filling);
// Of the variable that was declared last.
void endScope();
void access(const char* address, uint64_t size, Kind kind, const void* instruction);

}  // namespace metalbook::checker::locals
