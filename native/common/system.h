// All that Linux and macOS do differently. Both files define the same names, in `metalbook::os`, and linux.h says what
// each is for.
#pragma once

#if defined(__linux__)
#include "common/linux.h"
#elif defined(__APPLE__)
#include "common/macos.h"
#else
#error "Metalbook needs Linux or macOS"
#endif
