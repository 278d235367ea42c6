// The headers that most of our own shaders use. kernel/backends/cpu/precompile.ts has GCC read them ahead.
#include "../geometric.h"
#include "../integer.h"
