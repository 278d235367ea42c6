// Devices, and the buffers, textures and samplers that they make.
#import <Metal/Metal.h>
#include <sys/mman.h>

#include <cstring>

#include "apple/bridge.h"

namespace metalbook {
namespace {

Napi::Value describeDevice(Napi::Env env, id<MTLDevice> device) {
  const MTLSize threadgroup = device.maxThreadsPerThreadgroup;
  Napi::Object out = Napi::Object::New(env);
  out["device"] = toHandle(env, device);
  out["name"] = toJS(env, device.name);
  out["isAppleSilicon"] = static_cast<bool>([device supportsFamily:MTLGPUFamilyApple4]);
  out["hasUnifiedMemory"] = static_cast<bool>(device.hasUnifiedMemory);
  out["maxBufferLength"] = static_cast<double>(device.maxBufferLength);
  out["recommendedMaxWorkingSetSize"] = static_cast<double>(device.recommendedMaxWorkingSetSize);
  out["maxThreadgroupMemoryLength"] = static_cast<double>(device.maxThreadgroupMemoryLength);
  out["maxThreadgroupSize"] = toJS(env, @[ @(threadgroup.width), @(threadgroup.height), @(threadgroup.depth) ]);
  return out;
}

Napi::Value devices(const Fields& in) {
  // With no window server, as over ssh, there may be no default device.
  id<MTLDevice> usual = MTLCreateSystemDefaultDevice();
  Napi::Array out = Napi::Array::New(in.env());
  for (id<MTLDevice> device in usual ? @[ usual ] : MTLCopyAllDevices())
    out[out.Length()] = describeDevice(in.env(), device);
  return out;
}

Napi::Value systemVersion(const Fields& in) {
  return toJS(in.env(), NSProcessInfo.processInfo.operatingSystemVersionString);
}

// The buffer owns the pages, so they outlive every command buffer that uses them.
id<MTLBuffer> overOwnPages(id<MTLDevice> device, NSUInteger length) {
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED) return nil;
  id<MTLBuffer> buffer = [device newBufferWithBytesNoCopy:pages
                                                   length:length
                                                  options:MTLResourceStorageModeShared
                                              deallocator:^(void* pointer, NSUInteger size) {
                                                munmap(pointer, size);
                                              }];
  if (!buffer) munmap(pages, length);
  return buffer;
}

Napi::Value newBuffer(const Fields& in) {
  id<MTLDevice> device = in.object("device");
  const std::string storage = in.word("storage");
  if (storage == "noCopy") return toHandle(in.env(), overOwnPages(device, in.count("length")));
  const MTLResourceOptions mode = storage == "private" ? MTLResourceStorageModePrivate : MTLResourceStorageModeShared;
  return toHandle(in.env(), [device newBufferWithLength:in.count("length") options:mode]);
}

uint8_t* contentsOf(const Fields& in) {
  id<MTLBuffer> buffer = in.object("buffer");
  return static_cast<uint8_t*>(buffer.contents);
}

Napi::Value view(const Fields& in) {
  const auto letGo = [](Napi::Env, void*, Handle* owner) {
    @autoreleasepool {
      delete owner;
    }
  };
  return Napi::ArrayBuffer::New(in.env(), contentsOf(in), in.count("length"), letGo, new Handle{in.object("buffer")});
}

Napi::Value copyIn(const Fields& in) {
  const Bytes bytes = in.bytes("bytes");
  memmove(contentsOf(in) + in.count("offset"), bytes.data, bytes.length);
  return in.env().Undefined();
}

Napi::Value copyOut(const Fields& in) {
  const Bytes bytes = in.bytes("bytes");
  memmove(bytes.data, contentsOf(in) + in.count("offset"), bytes.length);
  return in.env().Undefined();
}

// clang-format off
#define CHANNELS(bitsAndType) \
  {"r" #bitsAndType, MTLPixelFormatR##bitsAndType}, \
  {"rg" #bitsAndType, MTLPixelFormatRG##bitsAndType}, \
  {"rgba" #bitsAndType, MTLPixelFormatRGBA##bitsAndType}

const std::map<std::string, MTLPixelFormat> pixelFormats{
    CHANNELS(8Unorm), CHANNELS(8Snorm), CHANNELS(8Uint), CHANNELS(8Sint),
    CHANNELS(16Unorm), CHANNELS(16Snorm), CHANNELS(16Uint), CHANNELS(16Sint), CHANNELS(16Float),
    CHANNELS(32Uint), CHANNELS(32Sint), CHANNELS(32Float),
    {"bgra8Unorm", MTLPixelFormatBGRA8Unorm},
    {"rgba8Unorm_srgb", MTLPixelFormatRGBA8Unorm_sRGB},
    {"bgra8Unorm_srgb", MTLPixelFormatBGRA8Unorm_sRGB},
};
// clang-format on

const std::map<std::string, MTLTextureType> textureTypes{
    {"1D", MTLTextureType1D},           {"1DArray", MTLTextureType1DArray}, {"2D", MTLTextureType2D},
    {"2DArray", MTLTextureType2DArray}, {"3D", MTLTextureType3D},           {"buffer", MTLTextureTypeTextureBuffer},
};

Napi::Value newTexture(const Fields& in) {
  id<MTLDevice> device = in.object("device");
  MTLTextureDescriptor* descriptor = [MTLTextureDescriptor new];
  descriptor.textureType = named(textureTypes, in.word("textureType"));
  descriptor.pixelFormat = named(pixelFormats, in.word("format"));
  descriptor.width = in.count("width");
  descriptor.height = in.count("height");
  descriptor.depth = in.count("depth");
  descriptor.arrayLength = in.count("arrayLength");
  descriptor.storageMode = MTLStorageModePrivate;
  descriptor.usage = MTLTextureUsageShaderRead | MTLTextureUsageShaderWrite;
  return toHandle(in.env(), [device newTextureWithDescriptor:descriptor]);
}

const std::map<std::string, MTLSamplerMinMagFilter> filters{
    {"nearest", MTLSamplerMinMagFilterNearest},
    {"linear", MTLSamplerMinMagFilterLinear},
};

const std::map<std::string, MTLSamplerAddressMode> addressModes{
    {"clampToEdge", MTLSamplerAddressModeClampToEdge},
    {"clampToZero", MTLSamplerAddressModeClampToZero},
    {"repeat", MTLSamplerAddressModeRepeat},
    {"mirrorRepeat", MTLSamplerAddressModeMirrorRepeat},
};

Napi::Value newSampler(const Fields& in) {
  id<MTLDevice> device = in.object("device");
  MTLSamplerDescriptor* descriptor = [MTLSamplerDescriptor new];
  descriptor.minFilter = named(filters, in.word("filter"));
  descriptor.magFilter = named(filters, in.word("filter"));
  descriptor.sAddressMode = named(addressModes, in.word("s"));
  descriptor.tAddressMode = named(addressModes, in.word("t"));
  descriptor.rAddressMode = named(addressModes, in.word("r"));
  descriptor.normalizedCoordinates = in.flag("normalizedCoordinates");
  return toHandle(in.env(), required([device newSamplerStateWithDescriptor:descriptor], nil));
}

}  // namespace

void exportResources(Napi::Object exports) {
  define(exports, "devices", devices);
  define(exports, "systemVersion", systemVersion);
  define(exports, "newBuffer", newBuffer);
  define(exports, "view", view);
  define(exports, "copyIn", copyIn);
  define(exports, "copyOut", copyOut);
  define(exports, "newTexture", newTexture);
  define(exports, "newSampler", newSampler);
}

}  // namespace metalbook
