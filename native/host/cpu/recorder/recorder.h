// Keeps a log for each thread of one threadgroup, for `kernel.debug`. kernel/device/debug/thread-log.ts reads them.
#pragma once

#include <cstdint>
#include <vector>

#include "common/message.h"
#include "host/ring.h"

namespace metalbook::recorder {

struct Limits {
  // For each thread.
  uint32_t statements, bytes;
  // How many statements the search for a threadgroup may run in all.
  uint64_t search;
};

// If any sites are `sought`, threadgroups run until one reaches such a site, and that one's logs are kept.
void configure(Limits limits, const std::vector<uint32_t>& sought);

// Before a dispatch. Does nothing in a host that was not configured.
void begin(const char* arguments, uint32_t bufferCount);

// Whether a fault now would be that of a recorded thread.
bool isInThread();

// Ends the running thread, and lets the others go on. Safe in the handler of a signal that the shader raised.
[[noreturn]] void abandonThread(const Fault& fault);

Message report();

}  // namespace metalbook::recorder
