// The part of the CUDA driver API that the host uses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "host/cuda/library.h"

namespace metalbook::cuda {

using Result = int;
using Address = unsigned long long;
using Allocation = unsigned long long;
using Context = struct ContextTag*;
using Stream = struct StreamTag*;
using Event = struct EventTag*;
using Module = struct ModuleTag*;
using Function = struct FunctionTag*;
using Graph = struct GraphTag*;
using GraphExec = struct GraphExecTag*;
using GraphNode = struct GraphNodeTag*;

constexpr Result outOfMemory = 2, notReady = 600;
constexpr int posixDescriptor = 1, pinnedAllocation = 1, deviceLocation = 1, readWrite = 3, nonBlockingStream = 1;
constexpr unsigned pinForDevice = 2;
constexpr int functionMaxThreads = 0, functionSharedBytes = 1, functionTarget = 5;
constexpr int relaxedCapture = 2, programmaticSerialization = 6;

enum Attribute {
  MaxBlockX = 2,
  MaxBlockY = 3,
  MaxBlockZ = 4,
  ComputeMajor = 75,
  ComputeMinor = 76,
  SupportsDescriptors = 103,
};

struct Location {
  int type, id;
};

struct AllocationProperties {
  int type, handleTypes;
  Location location;
  void* windowsMetadata = nullptr;
  unsigned char flags[8] = {};
};

struct Access {
  Location location;
  int flags;
};

// CUDA_KERNEL_NODE_PARAMS_v1.
struct KernelNode {
  Function function;
  unsigned groups[3], groupSize[3], sharedBytes;
  void **parameters, **extra;
};

struct LaunchAttribute {
  int id;
  alignas(8) int value;
  char rest[60] = {};
};

struct LaunchConfig {
  unsigned groups[3], groupSize[3], sharedBytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attributeCount;
};

inline Address addressOf(const void* pointer) { return reinterpret_cast<Address>(pointer); }

struct Driver {
  Library library{"libcuda.so.1"};

  Result (*init)(unsigned) = library["cuInit"];
  Result (*version)(int*) = library["cuDriverGetVersion"];
  Result (*errorText)(Result, const char**) = library["cuGetErrorString"];
  Result (*deviceCount)(int*) = library["cuDeviceGetCount"];
  Result (*getDevice)(int*, int) = library["cuDeviceGet"];
  Result (*deviceName)(char*, int, int) = library["cuDeviceGetName"];
  Result (*deviceAttribute)(int*, Attribute, int) = library["cuDeviceGetAttribute"];
  Result (*totalMemory)(size_t*, int) = library["cuDeviceTotalMem_v2"];
  Result (*retainContext)(Context*, int) = library["cuDevicePrimaryCtxRetain"];
  Result (*setContext)(Context) = library["cuCtxSetCurrent"];

  Result (*memoryInfo)(size_t*, size_t*) = library["cuMemGetInfo_v2"];
  Result (*reserveAddresses)(Address*, size_t, size_t, Address, unsigned long long) = library["cuMemAddressReserve"];
  Result (*create)(Allocation*, size_t, const AllocationProperties*, unsigned long long) = library["cuMemCreate"];
  Result (*release)(Allocation) = library["cuMemRelease"];
  Result (*exportMemory)(void*, Allocation, int, unsigned long long) = library["cuMemExportToShareableHandle"];
  Result (*importMemory)(Allocation*, void*, int) = library["cuMemImportFromShareableHandle"];
  Result (*map)(Address, size_t, size_t, Allocation, unsigned long long) = library["cuMemMap"];
  Result (*unmap)(Address, size_t) = library["cuMemUnmap"];
  Result (*setAccess)(Address, size_t, const Access*, size_t) = library["cuMemSetAccess"];
  Result (*pin)(void*, size_t, unsigned) = library["cuMemHostRegister_v2"];
  Result (*pinnedAddress)(Address*, void*, unsigned) = library["cuMemHostGetDevicePointer_v2"];
  Result (*unpin)(void*) = library["cuMemHostUnregister"];

  Result (*copy)(Address, Address, size_t, Stream) = library["cuMemcpyAsync"];
  Result (*fillBytes)(Address, unsigned char, size_t, Stream) = library["cuMemsetD8Async"];
  Result (*fillWords)(Address, unsigned, size_t, Stream) = library["cuMemsetD32Async"];

  Result (*loadModule)(Module*, const char*) = library["cuModuleLoad"];
  Result (*getFunction)(Function*, Module, const char*) = library["cuModuleGetFunction"];
  Result (*functionAttribute)(int*, int, Function) = library["cuFuncGetAttribute"];
  Result (*launch)(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**,
                   void**) = library["cuLaunchKernel"];

  Result (*createStream)(Stream*, unsigned) = library["cuStreamCreate"];
  Result (*queryStream)(Stream) = library["cuStreamQuery"];
  Result (*synchronize)(Stream) = library["cuStreamSynchronize"];
  Result (*createEvent)(Event*, unsigned) = library["cuEventCreate"];
  Result (*recordEvent)(Event, Stream) = library["cuEventRecord"];
  Result (*queryEvent)(Event) = library["cuEventQuery"];
  Result (*elapsed)(float*, Event, Event) = library["cuEventElapsedTime"];

  Result (*beginCapture)(Stream, int) = library["cuStreamBeginCapture_v2"];
  Result (*captureInfo)(Stream, int*, uint64_t*, Graph*, const GraphNode**,
                        size_t*) = library["cuStreamGetCaptureInfo_v2"];
  Result (*captureAfter)(Stream, GraphNode*, size_t, unsigned) = library["cuStreamUpdateCaptureDependencies"];
  Result (*endCapture)(Stream, Graph*) = library["cuStreamEndCapture"];
  Result (*instantiate)(GraphExec*, Graph, unsigned long long) = library["cuGraphInstantiateWithFlags"];
  Result (*setKernelNode)(GraphExec, GraphNode, const KernelNode*) = library["cuGraphExecKernelNodeSetParams"];
  Result (*launchGraph)(GraphExec, Stream) = library["cuGraphLaunch"];
  Result (*destroyExecutable)(GraphExec) = library["cuGraphExecDestroy"];
  Result (*destroyGraph)(Graph) = library["cuGraphDestroy"];

  void check(Result result) const {
    if (result == 0) return;
    const char* text = nullptr;
    errorText(result, &text);
    throw std::runtime_error(std::string(text ? text : "unknown error") + " (CUDA error " + std::to_string(result) +
                             ")");
  }

  bool isFinished(Result query) const {
    if (query != notReady) check(query);
    return query != notReady;
  }
};

}  // namespace metalbook::cuda
