// Apple's compiler.
#import <Metal/Metal.h>

#include "apple/bridge.h"

namespace metalbook {
namespace {

// The version is always stated: its default follows the SDK that Node itself was linked with.
MTLCompileOptions* compileOptions(bool fastMath, bool logs) {
  MTLCompileOptions* options = [MTLCompileOptions new];
  if (@available(macOS 15.0, *)) {
    options.languageVersion = MTLLanguageVersion3_2;
    options.mathMode = fastMath ? MTLMathModeFast : MTLMathModeSafe;
    options.mathFloatingPointFunctions =
        fastMath ? MTLMathFloatingPointFunctionsFast : MTLMathFloatingPointFunctionsPrecise;
    options.enableLogging = logs;
  } else {
    options.languageVersion = MTLLanguageVersion3_1;
    options.fastMathEnabled = fastMath;
  }
  return options;
}

Napi::Value newLibrary(const Fields& in) {
  id<MTLDevice> device = in.object("device");
  NSString* source = in.text("source");
  MTLCompileOptions* options = compileOptions(in.flag("fastMath"), in.flag("logs"));
  return startJob(in.env(), [=]() -> Result {
    NSError* error;
    id<MTLLibrary> library = [device newLibraryWithSource:source options:options error:&error];
    required(library, error);
    return [=](Napi::Env env) { return toHandle(env, library); };
  });
}

id<MTLFunction> specialize(id<MTLLibrary> library, NSString* name, NSDictionary<NSString*, NSData*>* given) {
  id<MTLFunction> function = [library newFunctionWithName:name];
  if (!function) throw std::runtime_error("Apple's compiler made no function named \"" + utf8(name) + "\".");
  NSDictionary<NSString*, MTLFunctionConstant*>* wanted = function.functionConstantsDictionary;
  if (wanted.count == 0) return function;
  MTLFunctionConstantValues* values = [MTLFunctionConstantValues new];
  for (NSString* constant in wanted) {
    NSData* bytes = given[constant];
    if (bytes) [values setConstantValue:bytes.bytes type:wanted[constant].type atIndex:wanted[constant].index];
  }
  NSError* error;
  function = [library newFunctionWithName:name constantValues:values error:&error];
  return required(function, error);
}

Napi::Value describePipeline(Napi::Env env, id<MTLComputePipelineState> pipeline, NSArray<id<MTLBinding>>* bindings) {
  Napi::Array indices = Napi::Array::New(env);
  for (id<MTLBinding> binding in bindings) {
    Napi::Object entry = Napi::Object::New(env);
    entry["name"] = toJS(env, binding.name);
    entry["index"] = static_cast<double>(binding.index);
    entry["isUsed"] = static_cast<bool>(binding.isUsed);
    indices[indices.Length()] = entry;
  }
  Napi::Object out = Napi::Object::New(env);
  out["pipeline"] = toHandle(env, pipeline);
  out["maxThreads"] = static_cast<double>(pipeline.maxTotalThreadsPerThreadgroup);
  out["staticThreadgroupMemoryLength"] = static_cast<double>(pipeline.staticThreadgroupMemoryLength);
  out["bindings"] = indices;
  return out;
}

Napi::Value newPipeline(const Fields& in) {
  id<MTLLibrary> library = in.object("library");
  NSString* name = in.text("name");
  NSMutableDictionary<NSString*, NSData*>* constants = [NSMutableDictionary new];
  for (const Fields& constant : in.records("constants")) {
    const Bytes bytes = constant.bytes("bytes");
    constants[constant.text("name")] = [NSData dataWithBytes:bytes.data length:bytes.length];
  }
  const NSUInteger maxThreads = in.count("maxThreads");
  return startJob(in.env(), [=]() -> Result {
    MTLComputePipelineDescriptor* descriptor = [MTLComputePipelineDescriptor new];
    descriptor.computeFunction = specialize(library, name, constants);
    if (maxThreads > 0) descriptor.maxTotalThreadsPerThreadgroup = maxThreads;
    NSError* error;
    MTLComputePipelineReflection* reflection;
    id<MTLComputePipelineState> pipeline =
        [library.device newComputePipelineStateWithDescriptor:descriptor
                                                      options:MTLPipelineOptionBindingInfo
                                                   reflection:&reflection
                                                        error:&error];
    required(pipeline, error);
    return [=](Napi::Env env) { return describePipeline(env, pipeline, reflection.bindings); };
  });
}

}  // namespace

void exportPipelines(Napi::Object exports) {
  define(exports, "newLibrary", newLibrary);
  define(exports, "newPipeline", newPipeline);
}

}  // namespace metalbook
