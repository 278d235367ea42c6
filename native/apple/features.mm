#include "apple/features.h"

#import <CoreVideo/CoreVideo.h>

#include <algorithm>
#include <cstring>

namespace metalbook {
namespace {

std::map<std::string, MLMultiArrayDataType> arrayTypes() {
  std::map<std::string, MLMultiArrayDataType> types{
      {"float16", MLMultiArrayDataTypeFloat16},
      {"float32", MLMultiArrayDataTypeFloat32},
      {"float64", MLMultiArrayDataTypeDouble},
      {"int32", MLMultiArrayDataTypeInt32},
  };
#if __MAC_OS_X_VERSION_MAX_ALLOWED >= 260000
  if (@available(macOS 26.0, *)) types["int8"] = MLMultiArrayDataTypeInt8;
#endif
  return types;
}

const std::map<std::string, OSType> pixelTypes{
    {"bgra", kCVPixelFormatType_32BGRA},
    {"argb", kCVPixelFormatType_32ARGB},
    {"gray", kCVPixelFormatType_OneComponent8},
    {"grayHalf", kCVPixelFormatType_OneComponent16Half},
};

template <typename Constant>
std::string nameIn(const std::map<std::string, Constant>& constants, Constant wanted) {
  for (const auto& [name, constant] : constants)
    if (constant == wanted) return name;
  throw std::runtime_error("Core ML gave data of an unknown type, " + std::to_string(wanted) + ".");
}

MLFeatureValue* toImage(const Fields& image) {
  const size_t height = image.count("height");
  CVPixelBufferRef pixels = nullptr;
  if (CVPixelBufferCreate(nullptr, image.count("width"), height, named(pixelTypes, image.word("format")), nullptr,
                          &pixels) != kCVReturnSuccess)
    throw std::runtime_error("Core Video could not make an image of that size.");
  __attribute__((objc_precise_lifetime)) id owner = (__bridge_transfer id)pixels;
  const Bytes bytes = image.bytes("bytes");
  const size_t row = bytes.length / height;
  CVPixelBufferLockBaseAddress(pixels, 0);
  auto* base = static_cast<uint8_t*>(CVPixelBufferGetBaseAddress(pixels));
  for (size_t y = 0; y < height; y++) memcpy(base + y * CVPixelBufferGetBytesPerRow(pixels), bytes.data + y * row, row);
  CVPixelBufferUnlockBaseAddress(pixels, 0);
  return [MLFeatureValue featureValueWithPixelBuffer:(__bridge CVPixelBufferRef)owner];
}

Result fromImage(CVPixelBufferRef pixels) {
  const std::string format = nameOfPixels(CVPixelBufferGetPixelFormatType(pixels));
  const double width = CVPixelBufferGetWidth(pixels), height = CVPixelBufferGetHeight(pixels);
  if (CVPixelBufferLockBaseAddress(pixels, kCVPixelBufferLock_ReadOnly) != kCVReturnSuccess)
    throw std::runtime_error("Core Video could not read an image.");
  NSData* data = [NSData dataWithBytes:CVPixelBufferGetBaseAddress(pixels)
                                length:CVPixelBufferGetBytesPerRow(pixels) * CVPixelBufferGetHeight(pixels)];
  CVPixelBufferUnlockBaseAddress(pixels, kCVPixelBufferLock_ReadOnly);
  return [=](Napi::Env env) {
    Napi::Object out = Napi::Object::New(env);
    out["type"] = "image";
    out["format"] = format;
    out["width"] = width;
    out["height"] = height;
    out["data"] = toJS(env, data);
    return out;
  };
}

// A label is a string or an integer.
NSArray* labelsOf(const Fields& feature) {
  if (feature.word("dtype") == "int64") return feature.integers("labels");
  NSMutableArray<NSString*>* labels = [NSMutableArray new];
  for (const Napi::Value& label : feature.values("labels")) [labels addObject:toNSString(label.As<Napi::String>())];
  return labels;
}

Napi::Value labelsToJS(Napi::Env env, NSArray* labels) {
  if (![labels.firstObject isKindOfClass:NSString.class]) return toJS(env, labels);
  Napi::Array out = Napi::Array::New(env);
  for (NSString* label in labels) out[out.Length()] = toJS(env, label);
  return out;
}

MLFeatureValue* toDictionary(const Fields& feature) {
  NSMutableArray<NSNumber*>* numbers = [NSMutableArray new];
  for (const Napi::Value& number : feature.values("numbers"))
    [numbers addObject:@(number.As<Napi::Number>().DoubleValue())];
  NSDictionary* entries = [NSDictionary dictionaryWithObjects:numbers forKeys:labelsOf(feature)];
  NSError* error;
  MLFeatureValue* value = [MLFeatureValue featureValueWithDictionary:entries error:&error];
  return required(value, error);
}

Napi::Value fromSmallValue(Napi::Env env, MLFeatureValue* value) {
  Napi::Object out = Napi::Object::New(env);
  out["type"] = nameOf(value.type);
  if (value.type == MLFeatureTypeDouble) out["value"] = value.doubleValue;
  if (value.type == MLFeatureTypeInt64) out["value"] = static_cast<double>(value.int64Value);
  if (value.type == MLFeatureTypeString) out["value"] = toJS(env, value.stringValue);
  if (value.type == MLFeatureTypeSequence) {
    MLSequence* sequence = value.sequenceValue;
    if (sequence.type == MLFeatureTypeString) out["labels"] = labelsToJS(env, sequence.stringValues);
    else out["labels"] = toJS(env, sequence.int64Values);
  }
  if (value.type == MLFeatureTypeDictionary) {
    NSDictionary<id, NSNumber*>* entries = value.dictionaryValue;
    NSArray* labels = entries.allKeys;
    out["labels"] = labelsToJS(env, labels);
    out["numbers"] = toJS(env, [entries objectsForKeys:labels notFoundMarker:@0]);
  }
  return out;
}

}  // namespace

std::string nameOf(MLMultiArrayDataType type) { return nameIn(arrayTypes(), type); }

std::string nameOfPixels(OSType type) { return nameIn(pixelTypes, type); }

std::string nameOf(MLFeatureType type) {
  static const std::map<std::string, MLFeatureType> types{
      {"multiArray", MLFeatureTypeMultiArray}, {"image", MLFeatureTypeImage},   {"double", MLFeatureTypeDouble},
      {"int64", MLFeatureTypeInt64},           {"string", MLFeatureTypeString}, {"dictionary", MLFeatureTypeDictionary},
      {"sequence", MLFeatureTypeSequence},
  };
  return nameIn(types, type);
}

MLMultiArray* toMultiArray(const Fields& array) {
  const Bytes bytes = array.bytes("bytes");
  NSError* error;
  MLMultiArray* result = [[MLMultiArray alloc] initWithShape:array.integers("shape")
                                                    dataType:named(arrayTypes(), array.word("dtype"))
                                                       error:&error];
  // This initializer lays the elements out row-major, with no gaps.
  [required(result, error) getMutableBytesWithHandler:^(void* elements, NSInteger size, NSArray<NSNumber*>*) {
    memcpy(elements, bytes.data, std::min<size_t>(size, bytes.length));
  }];
  return result;
}

MLFeatureValue* toFeatureValue(const Fields& feature) {
  const std::string type = feature.word("type");
  if (type == "multiArray") return [MLFeatureValue featureValueWithMultiArray:toMultiArray(feature)];
  if (type == "image") return toImage(feature);
  if (type == "double") return [MLFeatureValue featureValueWithDouble:feature.number("value")];
  if (type == "int64") return [MLFeatureValue featureValueWithInt64:static_cast<int64_t>(feature.number("value"))];
  if (type == "string") return [MLFeatureValue featureValueWithString:feature.text("value")];
  if (type == "dictionary") return toDictionary(feature);
  return [MLFeatureValue featureValueWithSequence:feature.word("dtype") == "int64"
                                                      ? [MLSequence sequenceWithInt64Array:labelsOf(feature)]
                                                      : [MLSequence sequenceWithStringArray:labelsOf(feature)]];
}

Result fromMultiArray(MLMultiArray* array) {
  NSMutableData* data = [NSMutableData new];
  [array getBytesWithHandler:^(const void* elements, NSInteger size) {
    [data appendBytes:elements length:size];
  }];
  const std::string dtype = nameOf(array.dataType);
  NSArray<NSNumber*>* shape = array.shape;
  // Read last, because reaching the bytes may change them.
  NSArray<NSNumber*>* strides = array.strides;
  return [=](Napi::Env env) {
    Napi::Object out = Napi::Object::New(env);
    out["type"] = "multiArray";
    out["dtype"] = dtype;
    out["shape"] = toJS(env, shape);
    out["strides"] = toJS(env, strides);
    out["data"] = toJS(env, data);
    return out;
  };
}

Result fromFeatureValue(MLFeatureValue* value) {
  if (value.type == MLFeatureTypeMultiArray) return fromMultiArray(value.multiArrayValue);
  if (value.type == MLFeatureTypeImage) return fromImage(value.imageBufferValue);
  return [=](Napi::Env env) { return fromSmallValue(env, value); };
}

}  // namespace metalbook
