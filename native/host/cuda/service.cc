// The set-up requests of a host for an NVIDIA GPU.
#include <memory>
#include <thread>

#include "host/cuda/gpu.h"

namespace metalbook {
namespace {

using namespace cuda;

struct Host {
  std::unique_ptr<Driver> driver;
  std::unique_ptr<Gpu> gpu;
  PipelineTable<Pipeline> pipelines;
  Counter starts{};

  const Driver& cu() {
    if (!driver) {
      auto opened = std::make_unique<Driver>();
      opened->check(opened->init(0));
      driver = std::move(opened);
    }
    return *driver;
  }

  // The driver's version, then for each GPU its name and its numbers.
  Message describe() {
    int version, count;
    cu().check(cu().version(&version));
    cu().check(cu().deviceCount(&count));
    Message reply{{std::to_string(version)}};
    for (int ordinal = 0; ordinal < count; ordinal++) {
      int device, value;
      char name[256];
      size_t memory;
      cu().check(cu().getDevice(&device, ordinal));
      cu().check(cu().deviceName(name, sizeof name, device));
      cu().check(cu().totalMemory(&memory, device));
      std::string numbers = std::to_string(memory);
      for (Attribute attribute : {MaxBlockX, MaxBlockY, MaxBlockZ, ComputeMajor, ComputeMinor, SupportsDescriptors}) {
        cu().check(cu().deviceAttribute(&value, attribute, device));
        numbers += " " + std::to_string(value);
      }
      reply.fields.insert(reply.fields.end(), {name, numbers});
    }
    return reply;
  }

  Message load(uint32_t id, const std::string& path) {
    Module module;
    Function function;
    int maxThreads, sharedBytes;
    cu().check(cu().loadModule(&module, path.c_str()));
    cu().check(cu().getFunction(&function, module, "_mb_entry"));
    cu().check(cu().functionAttribute(&maxThreads, functionMaxThreads, function));
    cu().check(cu().functionAttribute(&sharedBytes, functionSharedBytes, function));
    pipelines.add(id, {function, nullptr});
    return {{std::to_string(maxThreads), std::to_string(sharedBytes)}};
  }
};

}  // namespace

Handlers cudaService() {
  auto host = std::make_shared<Host>();
  Handlers handlers;
  handlers["describe"] = [host](const Message&) { return host->describe(); };
  handlers["open"] = [host](const Message& request) {
    host->gpu = std::make_unique<Gpu>(host->cu(), number(request, 0), number(request, 1));
    return Message{};
  };
  handlers["createSlab"] = [host](const Message& request) {
    const std::optional<int> descriptor = host->gpu->createSlab(number(request, 0), number(request, 1));
    if (number(request, 0) == 0 && descriptor) host->gpu->clearProgress(0);
    return Message{{}, descriptor.value_or(-1)};
  };
  handlers["adoptSlab"] = [host](const Message& request) {
    host->gpu->adoptSlab(request.descriptor, number(request, 0), number(request, 1));
    return Message{};
  };
  handlers["releaseSlab"] = [host](const Message& request) {
    host->gpu->releaseSlab(number(request, 0), number(request, 1));
    return Message{};
  };
  handlers["pinSlab"] = [host](const Message& request) {
    return Message{{std::to_string(host->gpu->pinSlab(request.descriptor, number(request, 0), number(request, 1)))}};
  };
  handlers["takeProgress"] = [host](const Message&) {
    const _mb_abi::Progress progress = host->gpu->takeProgress();
    return Message{{std::string(reinterpret_cast<const char*>(&progress), sizeof progress)}};
  };
  handlers["load"] = [host](const Message& request) { return host->load(number(request, 0), request.fields.at(1)); };
  handlers["loadRoutine"] = [host](const Message& request) {
    const std::lock_guard lock(host->gpu->captureMutex);
    const std::vector<std::string> fields(request.fields.begin() + 2, request.fields.end());
    int64_t workspaceBytes = 0;
    const Routine routine = request.fields.at(1) == "cublas" ? openCublas(*host->gpu, fields)
                                                             : openCudnn(*host->gpu, fields, workspaceBytes);
    host->pipelines.add(number(request, 0), {nullptr, new Routine(routine)});
    return Message{{"0", "0", std::to_string(workspaceBytes)}};
  };
  handlers["start"] = [host](const Message& request) {
    if (host->starts.value.load() == 0) {
      Ring& ring = mapRing(request.descriptor);
      // Pinned, so that transfers go straight to and from the ring without blocking the stream.
      host->cu().check(host->cu().pin(&ring, sizeof ring, pinForDevice));
      std::thread([host, &ring] { runRing(*host->gpu, ring, host->pipelines, host->starts); }).detach();
    }
    close(request.descriptor);
    host->starts.publish(host->starts.value.load() + 1);
    return Message{};
  };
  return handlers;
}

}  // namespace metalbook
