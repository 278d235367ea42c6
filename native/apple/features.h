// Core ML's values and descriptions, to and from the records of kernel/device/core-ml.ts.
#pragma once

#import <CoreML/CoreML.h>

#include "apple/bridge.h"

namespace metalbook {

std::string nameOf(MLFeatureType type);
std::string nameOf(MLMultiArrayDataType type);
std::string nameOfPixels(OSType type);

// Both copy, so their results may go to another thread.
MLMultiArray* toMultiArray(const Fields& array);
MLFeatureValue* toFeatureValue(const Fields& feature);

// Both copy at once, since the memory of a state may move.
Result fromMultiArray(MLMultiArray* array);
Result fromFeatureValue(MLFeatureValue* value);

Napi::Value describeModel(Napi::Env env, MLModelDescription* description);

}  // namespace metalbook
