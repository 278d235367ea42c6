// Compiles, loads and runs Core ML models.
#include "apple/features.h"

namespace metalbook {
namespace {

// Core ML allows one prediction at a time on a state, and an interrupted one is still running.
dispatch_queue_t predictions() {
  static dispatch_queue_t queue = dispatch_queue_create("metalbook.coreml", DISPATCH_QUEUE_SERIAL);
  return queue;
}

std::runtime_error needsMacOS15(const std::string& feature) { return std::runtime_error(feature + " needs macOS 15"); }

Napi::Value compileModel(const Fields& in) {
  NSURL* from = in.path("from");
  NSURL* to = in.path("to");
  return startJob(in.env(), [=]() -> Result {
    __block NSError* failure;
    __block bool moved = false;
    dispatch_semaphore_t done = dispatch_semaphore_create(0);
    [MLModel compileModelAtURL:from
             completionHandler:^(NSURL* compiled, NSError* error) {
               NSError* reason = error;
               moved = compiled && [NSFileManager.defaultManager moveItemAtURL:compiled toURL:to error:&reason];
               failure = reason;
               dispatch_semaphore_signal(done);
             }];
    dispatch_semaphore_wait(done, DISPATCH_TIME_FOREVER);
    required(moved, failure);
    return nullptr;
  });
}

const std::map<std::string, MLComputeUnits> computeUnits{
    {"all", MLComputeUnitsAll},
    {"cpuOnly", MLComputeUnitsCPUOnly},
    {"cpuAndGPU", MLComputeUnitsCPUAndGPU},
    {"cpuAndNeuralEngine", MLComputeUnitsCPUAndNeuralEngine},
};

Napi::Value loadModel(const Fields& in) {
  NSURL* path = in.path("path");
  MLModelConfiguration* configuration = [MLModelConfiguration new];
  configuration.computeUnits = named(computeUnits, in.word("computeUnits"));
  if (in.has("functionName")) {
    if (@available(macOS 15.0, *)) configuration.functionName = in.text("functionName");
    else throw needsMacOS15("a model with several functions");
  }
  return startJob(in.env(), [=]() -> Result {
    NSError* error;
    MLModel* model = [MLModel modelWithContentsOfURL:path configuration:configuration error:&error];
    required(model, error);
    return [=](Napi::Env env) { return toHandle(env, model); };
  });
}

Napi::Value modelDescription(const Fields& in) {
  MLModel* model = in.object("model");
  return describeModel(in.env(), model.modelDescription);
}

id<MLFeatureProvider> run(MLModel* model, id<MLFeatureProvider> inputs, id state) {
  NSError* error;
  id<MLFeatureProvider> outputs;
  if (!state) outputs = [model predictionFromFeatures:inputs error:&error];
  else if (@available(macOS 15.0, *)) outputs = [model predictionFromFeatures:inputs usingState:state error:&error];
  return required(outputs, error);
}

Napi::Value predict(const Fields& in) {
  MLModel* model = in.object("model");
  id state = in.has("state") ? in.object("state") : nil;
  NSMutableDictionary<NSString*, MLFeatureValue*>* values = [NSMutableDictionary new];
  for (const Fields& input : in.records("inputs")) values[input.text("name")] = toFeatureValue(input.record("value"));
  NSError* error;
  MLDictionaryFeatureProvider* inputs = [[MLDictionaryFeatureProvider alloc] initWithDictionary:values error:&error];
  required(inputs, error);
  std::vector<std::string> names;
  for (const Napi::Value& name : in.values("outputs")) names.push_back(name.As<Napi::String>());

  const auto work = [=]() -> Result {
    id<MLFeatureProvider> outputs = run(model, inputs, state);
    std::vector<Result> results;
    for (const std::string& name : names) {
      MLFeatureValue* value = [outputs featureValueForName:toNSString(name)];
      results.push_back(value && !value.isUndefined ? fromFeatureValue(value) : nullptr);
    }
    return [=](Napi::Env env) {
      Napi::Array out = Napi::Array::New(env);
      for (const Result& result : results) out[out.Length()] = result ? result(env) : env.Undefined();
      return out;
    };
  };
  return startJob(in.env(), work, predictions());
}

Napi::Value newState(const Fields& in) {
  MLModel* model = in.object("model");
  const auto work = [=]() -> Result {
    if (@available(macOS 15.0, *)) {
      id state = [model newState];
      return [=](Napi::Env env) { return toHandle(env, state); };
    }
    throw needsMacOS15("A model's state");
  };
  return startJob(in.env(), work, predictions());
}

// The array is valid only inside `use`.
Napi::Value withStateArray(const Fields& in, std::function<Result(MLMultiArray*)> use) {
  id state = in.object("state");
  NSString* name = in.text("name");
  const auto work = [=]() -> Result {
    __block Result result;
    __block std::optional<std::string> failure;
    if (@available(macOS 15.0, *)) {
      const auto own = use;
      [static_cast<MLState*>(state) getMultiArrayForStateNamed:name
                                                       handler:^(MLMultiArray* array) {
                                                         Result made;
                                                         failure = attempt([&] { made = own(array); });
                                                         result = made;
                                                       }];
    }
    if (failure) throw std::runtime_error(*failure);
    return result;
  };
  return startJob(in.env(), work, predictions());
}

Napi::Value readState(const Fields& in) { return withStateArray(in, fromMultiArray); }

Napi::Value writeState(const Fields& in) {
  MLMultiArray* source = toMultiArray(in.record("value"));
  return withStateArray(in, [=](MLMultiArray* array) -> Result {
    if (@available(macOS 15.0, *)) [source transferToMultiArray:array];
    return nullptr;
  });
}

}  // namespace

void exportModels(Napi::Object exports) {
  define(exports, "compileModel", compileModel);
  define(exports, "loadModel", loadModel);
  define(exports, "modelDescription", modelDescription);
  define(exports, "predict", predict);
  define(exports, "newState", newState);
  define(exports, "readState", readState);
  define(exports, "writeState", writeState);
}

}  // namespace metalbook
