// Metal, MPSGraph and Core ML. Each entry is a few calls of Apple's; all decisions are made in kernel/backends/metal.
#include "apple/bridge.h"

static Napi::Object init(Napi::Env, Napi::Object exports) {
  metalbook::exportJobs(exports);
  metalbook::exportResources(exports);
  metalbook::exportPipelines(exports);
  metalbook::exportQueue(exports);
  metalbook::exportGraphs(exports);
  metalbook::exportModels(exports);
  return exports;
}

NODE_API_MODULE(apple, init)
