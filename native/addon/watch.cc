// Weak references that report within one synchronous run. FinalizationRegistry waits for the event loop, and WeakRef
// keeps its target alive until then.
#include <algorithm>
#include <unordered_map>
#include <vector>

#include "addon/addon.h"

namespace metalbook {
namespace {

struct Watched {
  // By slot. A vacant one is null.
  std::vector<napi_ref> single;
  std::unordered_map<int64_t, std::vector<Napi::ObjectReference>> groups;
};

Watched& watched(Napi::Env env) { return *env.GetInstanceData<Watched>(); }

void forget(Napi::Env env, napi_ref& reference) {
  if (reference) napi_delete_reference(env, reference);
  reference = nullptr;
}

void watch(const Napi::CallbackInfo& info) {
  auto& single = watched(info.Env()).single;
  const size_t slot = integer(info[0]);
  if (slot >= single.size()) single.resize(slot + 1);
  napi_create_reference(info.Env(), info[1], 0, &single[slot]);
}

void unwatch(const Napi::CallbackInfo& info) { forget(info.Env(), watched(info.Env()).single.at(integer(info[0]))); }

void watchAll(const Napi::CallbackInfo& info) {
  const Napi::Array objects = info[1].As<Napi::Array>();
  auto& group = watched(info.Env()).groups[integer(info[0])];
  const uint32_t count = objects.Length();
  group.reserve(count);
  for (uint32_t at = 0; at < count; at++) group.push_back(Napi::Weak(objects.Get(at).As<Napi::Object>()));
}

void unwatchAll(const Napi::CallbackInfo& info) { watched(info.Env()).groups.erase(integer(info[0])); }

Napi::Value alive(const Napi::CallbackInfo& info) {
  Napi::Array objects = Napi::Array::New(info.Env());
  const auto& groups = watched(info.Env()).groups;
  const auto group = groups.find(integer(info[0]));
  if (group == groups.end()) return objects;
  uint32_t count = 0;
  for (const auto& reference : group->second) {
    const Napi::Object object = reference.Value();
    if (!object.IsEmpty()) objects[count++] = object;
  }
  return objects;
}

Napi::Value collected(const Napi::CallbackInfo& info) {
  auto& single = watched(info.Env()).single;
  std::vector<uint32_t> slots;
  for (uint32_t slot = 0; slot < single.size(); slot++) {
    napi_value object;
    if (!single[slot] || napi_get_reference_value(info.Env(), single[slot], &object) != napi_ok || object) continue;
    forget(info.Env(), single[slot]);
    slots.push_back(slot);
  }
  Napi::Uint32Array result = Napi::Uint32Array::New(info.Env(), slots.size());
  std::copy(slots.begin(), slots.end(), result.Data());
  return result;
}

}  // namespace

void exportWatch(Napi::Env env, Napi::Object exports) {
  env.SetInstanceData(new Watched());
  exports["watch"] = Napi::Function::New<watch>(env);
  exports["watchAll"] = Napi::Function::New<watchAll>(env);
  exports["alive"] = Napi::Function::New<alive>(env);
  exports["unwatch"] = Napi::Function::New<unwatch>(env);
  exports["unwatchAll"] = Napi::Function::New<unwatchAll>(env);
  exports["collected"] = Napi::Function::New<collected>(env);
}

}  // namespace metalbook
