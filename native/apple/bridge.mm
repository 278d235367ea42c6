#include "apple/bridge.h"

namespace metalbook {

std::string utf8(NSString* text) {
  NSData* data = [text dataUsingEncoding:NSUTF8StringEncoding allowLossyConversion:YES];
  std::string result(data.length, '\0');
  [data getBytes:result.data() length:result.size()];
  return result;
}

NSString* toNSString(const std::string& text) {
  return [[NSString alloc] initWithBytes:text.data() length:text.size() encoding:NSUTF8StringEncoding];
}

Napi::Value toJS(Napi::Env env, NSString* text) { return Napi::String::New(env, utf8(text)); }

Napi::Value toJS(Napi::Env env, NSArray<NSNumber*>* numbers) {
  Napi::Array result = Napi::Array::New(env);
  for (NSNumber* number in numbers) result[result.Length()] = number.doubleValue;
  return result;
}

Napi::Value toJS(Napi::Env env, NSData* data) {
  Napi::ArrayBuffer result = Napi::ArrayBuffer::New(env, data.length);
  if (data.length > 0) [data getBytes:result.Data() length:data.length];
  return result;
}

Napi::Value toHandle(Napi::Env env, id object) {
  if (!object) return env.Undefined();
  return Napi::External<Handle>::New(env, new Handle{object}, [](Napi::Env, Handle* handle) {
    @autoreleasepool {
      delete handle;
    }
  });
}

Bytes Fields::bytes(const char* name) const {
  auto array = get(name).As<Napi::Uint8Array>();
  return {array.Data(), array.ElementLength()};
}

std::vector<Napi::Value> Fields::values(const char* name) const {
  const auto array = get(name).As<Napi::Array>();
  std::vector<Napi::Value> result;
  for (uint32_t i = 0, length = array.Length(); i < length; i++) result.push_back(array.Get(i));
  return result;
}

std::vector<Fields> Fields::records(const char* name) const {
  std::vector<Fields> result;
  for (const Napi::Value& value : values(name)) result.emplace_back(value);
  return result;
}

std::vector<NSUInteger> Fields::counts(const char* name) const {
  std::vector<NSUInteger> result;
  for (const Napi::Value& value : values(name)) result.push_back(value.As<Napi::Number>().Int64Value());
  return result;
}

NSArray<NSNumber*>* Fields::integers(const char* name) const {
  NSMutableArray<NSNumber*>* result = [NSMutableArray new];
  for (const Napi::Value& value : values(name)) [result addObject:@(value.As<Napi::Number>().Int64Value())];
  return result;
}

// A pool is not drained when an exception leaves it, so none may.
std::optional<std::string> attempt(const std::function<void()>& work) {
  @autoreleasepool {
    try {
      @try {
        work();
      } @catch (NSException* exception) {
        return utf8(exception.name) + ": " + utf8(exception.reason);
      }
    } catch (const std::exception& error) {
      return error.what();
    } catch (...) {
      return unexplained;
    }
  }
  return std::nullopt;
}

void define(Napi::Object exports, const char* name, Entry entry) {
  const auto call = [entry](const Napi::CallbackInfo& info) {
    Napi::Value result;
    if (const auto failure = attempt([&] { result = entry(Fields(info[0])); }))
      throw Napi::Error::New(info.Env(), *failure);
    return result;
  };
  exports[name] = Napi::Function::New(exports.Env(), call, name);
}

}  // namespace metalbook
