// Where each instruction goes in memory from one thread to the next, from which Node tells what kind of slip an index
// is.
#pragma once

#include "host/cpu/checker/run.h"

namespace metalbook::checker::patterns {

void add(uint32_t memory, int64_t offset, const Touch& touch);
// Those of the instructions that have findings.
std::string asJson();

}  // namespace metalbook::checker::patterns
