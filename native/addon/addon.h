#pragma once

#include <napi.h>

#include <cerrno>
#include <cstring>
#include <string>

namespace metalbook {

inline Napi::Error systemError(Napi::Env env, const std::string& action, int code = errno) {
  return Napi::Error::New(env, "Could not " + action + ": " + strerror(code));
}

inline int64_t integer(const Napi::Value& value) { return value.As<Napi::Number>().Int64Value(); }

void exportMemory(Napi::Env env, Napi::Object exports);
void exportProcess(Napi::Env env, Napi::Object exports);
void exportWatch(Napi::Env env, Napi::Object exports);

}  // namespace metalbook
