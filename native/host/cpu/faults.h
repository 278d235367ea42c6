// Turns a shader's crash into a record that Node can explain.
#pragma once

#include "host/cpu/memory.h"
#include "host/cpu/workers.h"
#include "host/ring.h"

namespace metalbook {

void catchFaults(Ring& ring, const Memory& memory);

// Each thread that runs shaders calls this first.
void prepareThreadForFaults();

// Which threadgroups this thread is about to run, so that only those need a second run.
void announceGroups(Range groups);

// Tells Node that the running dispatch is over, and never goes on with it. For a host that is then thrown away.
[[noreturn]] void abandonDispatch();

unsigned currentFiber();

// Known only in a diagnostic build.
const unsigned* announcedPosition(unsigned fiber);

}  // namespace metalbook
