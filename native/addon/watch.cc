// Weak references that report within one synchronous run. FinalizationRegistry waits for the event loop, and WeakRef
// keeps its target alive until then.
#include <unordered_map>

#include "addon/addon.h"

namespace metalbook {
namespace {

using Watched = std::unordered_map<int64_t, Napi::ObjectReference>;

Watched& watched(Napi::Env env) { return *env.GetInstanceData<Watched>(); }

void watch(const Napi::CallbackInfo& info) {
  watched(info.Env())[integer(info[0])] = Napi::Weak(info[1].As<Napi::Object>());
}

void unwatch(const Napi::CallbackInfo& info) { watched(info.Env()).erase(integer(info[0])); }

Napi::Value collected(const Napi::CallbackInfo& info) {
  Napi::Array ids = Napi::Array::New(info.Env());
  uint32_t count = 0;
  for (const auto& [id, reference] : watched(info.Env())) {
    Napi::HandleScope scope(info.Env());
    if (reference.Value().IsEmpty()) ids[count++] = static_cast<double>(id);
  }
  return ids;
}

}  // namespace

void exportWatch(Napi::Env env, Napi::Object exports) {
  env.SetInstanceData(new Watched());
  exports["watch"] = Napi::Function::New<watch>(env);
  exports["unwatch"] = Napi::Function::New<unwatch>(env);
  exports["collected"] = Napi::Function::New<collected>(env);
}

}  // namespace metalbook
