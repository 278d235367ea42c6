// What Node cannot do by itself. kernel/backends/host/addon.ts declares and documents these functions.
#include "addon/addon.h"

static Napi::Object init(Napi::Env env, Napi::Object exports) {
  metalbook::exportMemory(env, exports);
  metalbook::exportProcess(env, exports);
  metalbook::exportWatch(env, exports);
  return exports;
}

NODE_API_MODULE(metalbook, init)
