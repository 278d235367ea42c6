// Between JavaScript and Objective-C. kernel/backends/metal/addon.ts declares and documents every entry.
#pragma once

#include <Availability.h>
#if __MAC_OS_X_VERSION_MAX_ALLOWED < 150000
#error "Metal and Core ML need the Command Line Tools for Xcode 16 or newer."
#endif

#import <Foundation/Foundation.h>
#include <napi.h>

#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace metalbook {

// What JavaScript holds of an object.
struct Handle {
  id object;
};

std::string utf8(NSString* text);
NSString* toNSString(const std::string& text);
Napi::Value toJS(Napi::Env env, NSString* text);
Napi::Value toJS(Napi::Env env, NSArray<NSNumber*>* numbers);
Napi::Value toJS(Napi::Env env, NSData* data);
// Undefined for nil.
Napi::Value toHandle(Napi::Env env, id object);

struct Bytes {
  uint8_t* data;
  size_t length;
};

// A JavaScript object, read by the names of its fields. A field of the wrong type throws.
class Fields {
 public:
  explicit Fields(const Napi::Value& value) : record_(value.As<Napi::Object>()) {}

  Napi::Env env() const { return record_.Env(); }
  Napi::Value get(const char* name) const { return record_.Get(name); }
  bool has(const char* name) const { return !get(name).IsUndefined(); }
  bool flag(const char* name) const { return get(name).As<Napi::Boolean>().Value(); }
  double number(const char* name) const { return get(name).As<Napi::Number>().DoubleValue(); }
  NSUInteger count(const char* name) const { return get(name).As<Napi::Number>().Int64Value(); }
  std::string word(const char* name) const { return get(name).As<Napi::String>().Utf8Value(); }
  NSString* text(const char* name) const { return toNSString(word(name)); }
  NSURL* path(const char* name) const { return [NSURL fileURLWithPath:text(name)]; }
  Fields record(const char* name) const { return Fields(get(name)); }
  Handle& handle(const char* name) const { return *get(name).As<Napi::External<Handle>>().Data(); }
  id object(const char* name) const { return handle(name).object; }
  // Valid until the entry returns.
  Bytes bytes(const char* name) const;
  std::vector<Napi::Value> values(const char* name) const;
  std::vector<Fields> records(const char* name) const;
  std::vector<NSUInteger> counts(const char* name) const;
  NSArray<NSNumber*>* integers(const char* name) const;

 private:
  Napi::Object record_;
};

template <typename Constant>
Constant named(const std::map<std::string, Constant>& constants, const std::string& name) {
  const auto found = constants.find(name);
  if (found == constants.end()) throw std::runtime_error("Apple's frameworks have no \"" + name + "\".");
  return found->second;
}

inline constexpr const char* unexplained = "It failed, and gave no reason.";

// Cocoa's rule: only a nil result says that the error was set.
template <typename Object>
Object required(Object result, NSError* error) {
  if (!result) throw std::runtime_error(error ? utf8(error.localizedDescription) : unexplained);
  return result;
}

// Runs `work` in an autorelease pool of its own, and gives the message of what it threw.
std::optional<std::string> attempt(const std::function<void()>& work);

using Entry = Napi::Value (*)(const Fields&);
void define(Napi::Object exports, const char* name, Entry entry);

// Slow calls run on another thread, so that JavaScript can wait for them a little at a time. The work must touch
// nothing of JavaScript's: it gives a function that makes its result, which is called on JavaScript's thread.
using Result = std::function<Napi::Value(Napi::Env)>;
Napi::Value startJob(Napi::Env env, std::function<Result()> work,
                     dispatch_queue_t queue = dispatch_get_global_queue(QOS_CLASS_USER_INITIATED, 0));
bool endsWithin(dispatch_group_t running, NSUInteger timeoutMs);

void exportJobs(Napi::Object exports);
void exportResources(Napi::Object exports);
void exportPipelines(Napi::Object exports);
void exportQueue(Napi::Object exports);
void exportGraphs(Napi::Object exports);
void exportModels(Napi::Object exports);

}  // namespace metalbook
