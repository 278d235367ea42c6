// What Core ML says of a model. It is needed for compiled models that only Core ML can read.
#include "apple/features.h"

namespace metalbook {
namespace {

// [least, how many]
Napi::Value rangeToJS(Napi::Env env, NSRange range) { return toJS(env, @[ @(range.location), @(range.length) ]); }

void describeArray(Napi::Object out, MLMultiArrayConstraint* array) {
  const Napi::Env env = out.Env();
  out["dtype"] = nameOf(array.dataType);
  out["shape"] = toJS(env, array.shape);
  MLMultiArrayShapeConstraint* allowed = array.shapeConstraint;
  Napi::Array list = Napi::Array::New(env);
  if (allowed.type == MLMultiArrayShapeConstraintTypeEnumerated) {
    for (NSArray<NSNumber*>* shape in allowed.enumeratedShapes) list[list.Length()] = toJS(env, shape);
    out["shapes"] = list;
  } else if (allowed.type == MLMultiArrayShapeConstraintTypeRange) {
    for (NSValue* range in allowed.sizeRangeForDimension) list[list.Length()] = rangeToJS(env, range.rangeValue);
    out["ranges"] = list;
  }
}

void describeImage(Napi::Object out, MLImageConstraint* image) {
  const Napi::Env env = out.Env();
  out["format"] = nameOfPixels(image.pixelFormatType);
  out["shape"] = toJS(env, @[ @(image.pixelsHigh), @(image.pixelsWide) ]);
  MLImageSizeConstraint* allowed = image.sizeConstraint;
  Napi::Array list = Napi::Array::New(env);
  if (allowed.type == MLImageSizeConstraintTypeEnumerated) {
    for (MLImageSize* size in allowed.enumeratedImageSizes)
      list[list.Length()] = toJS(env, @[ @(size.pixelsHigh), @(size.pixelsWide) ]);
    out["shapes"] = list;
  } else if (allowed.type == MLImageSizeConstraintTypeRange) {
    for (NSRange range : {allowed.pixelsHighRange, allowed.pixelsWideRange})
      list[list.Length()] = rangeToJS(env, range);
    out["ranges"] = list;
  }
}

Napi::Value describeFeatures(Napi::Env env, NSDictionary<NSString*, MLFeatureDescription*>* features) {
  Napi::Array list = Napi::Array::New(env);
  for (MLFeatureDescription* feature in features.allValues) {
    Napi::Object out = Napi::Object::New(env);
    out["name"] = toJS(env, feature.name);
    out["type"] = nameOf(feature.type);
    out["optional"] = static_cast<bool>(feature.isOptional);
    if (feature.type == MLFeatureTypeMultiArray) describeArray(out, feature.multiArrayConstraint);
    if (feature.type == MLFeatureTypeImage) describeImage(out, feature.imageConstraint);
    if (feature.type == MLFeatureTypeDictionary) out["dtype"] = nameOf(feature.dictionaryConstraint.keyType);
    if (feature.type == MLFeatureTypeSequence) out["dtype"] = nameOf(feature.sequenceConstraint.valueDescription.type);
    list[list.Length()] = out;
  }
  return list;
}

Napi::Value describeMetadata(Napi::Env env, NSDictionary<MLModelMetadataKey, id>* metadata) {
  const auto text = [&](MLModelMetadataKey key) { return toJS(env, static_cast<NSString*>(metadata[key])); };
  Napi::Array userDefined = Napi::Array::New(env);
  NSDictionary<NSString*, NSString*>* own = metadata[MLModelCreatorDefinedKey];
  for (NSString* key in own) {
    Napi::Object entry = Napi::Object::New(env);
    entry["key"] = toJS(env, key);
    entry["value"] = toJS(env, own[key]);
    userDefined[userDefined.Length()] = entry;
  }
  Napi::Object out = Napi::Object::New(env);
  out["description"] = text(MLModelDescriptionKey);
  out["version"] = text(MLModelVersionStringKey);
  out["author"] = text(MLModelAuthorKey);
  out["license"] = text(MLModelLicenseKey);
  out["userDefined"] = userDefined;
  return out;
}

}  // namespace

Napi::Value describeModel(Napi::Env env, MLModelDescription* description) {
  Napi::Object out = Napi::Object::New(env);
  out["inputs"] = describeFeatures(env, description.inputDescriptionsByName);
  out["outputs"] = describeFeatures(env, description.outputDescriptionsByName);
  out["metadata"] = describeMetadata(env, description.metadata);
  out["predictedFeatureName"] = toJS(env, description.predictedFeatureName);
  out["predictedProbabilitiesName"] = toJS(env, description.predictedProbabilitiesName);
  return out;
}

}  // namespace metalbook
