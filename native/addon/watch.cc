// Weak references that report within one synchronous run. FinalizationRegistry waits for the event loop, and WeakRef
// keeps its target alive until then.
#include <unordered_map>
#include <vector>

#include "addon/addon.h"

namespace metalbook {
namespace {

struct Watched {
  std::unordered_map<int64_t, Napi::ObjectReference> single;
  std::unordered_map<int64_t, std::vector<Napi::ObjectReference>> groups;
};

Watched& watched(Napi::Env env) { return *env.GetInstanceData<Watched>(); }

void watch(const Napi::CallbackInfo& info) {
  watched(info.Env()).single[integer(info[0])] = Napi::Weak(info[1].As<Napi::Object>());
}

void watchAll(const Napi::CallbackInfo& info) {
  const Napi::Array objects = info[1].As<Napi::Array>();
  auto& group = watched(info.Env()).groups[integer(info[0])];
  const uint32_t count = objects.Length();
  group.reserve(count);
  for (uint32_t at = 0; at < count; at++) group.push_back(Napi::Weak(objects.Get(at).As<Napi::Object>()));
}

void unwatch(const Napi::CallbackInfo& info) {
  auto& [single, groups] = watched(info.Env());
  if (!single.erase(integer(info[0]))) groups.erase(integer(info[0]));
}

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
  Napi::Array ids = Napi::Array::New(info.Env());
  uint32_t count = 0;
  for (const auto& [id, reference] : watched(info.Env()).single) {
    Napi::HandleScope scope(info.Env());
    if (reference.Value().IsEmpty()) ids[count++] = static_cast<double>(id);
  }
  return ids;
}

}  // namespace

void exportWatch(Napi::Env env, Napi::Object exports) {
  env.SetInstanceData(new Watched());
  exports["watch"] = Napi::Function::New<watch>(env);
  exports["watchAll"] = Napi::Function::New<watchAll>(env);
  exports["alive"] = Napi::Function::New<alive>(env);
  exports["unwatch"] = Napi::Function::New<unwatch>(env);
  exports["collected"] = Napi::Function::New<collected>(env);
}

}  // namespace metalbook
