// NVRTC in a process of its own: it needs no GPU, and a crash or an interrupt in it leaves the device alone.
#include <memory>

#include "host/cuda/library.h"
#include "host/service.h"

namespace metalbook {
namespace {

using Program = struct ProgramTag*;

struct Nvrtc {
  Library library;
  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*compile)(Program, int, const char* const*) = library["nvrtcCompileProgram"];
  int (*destroy)(Program*) = library["nvrtcDestroyProgram"];
  int (*logSize)(Program, size_t*) = library["nvrtcGetProgramLogSize"];
  int (*log)(Program, char*) = library["nvrtcGetProgramLog"];
  int (*binarySize)(Program, size_t*) = library["nvrtcGetCUBINSize"];
  int (*binary)(Program, char*) = library["nvrtcGetCUBIN"];
};

std::string fetch(Program program, int (*getSize)(Program, size_t*), int (*get)(Program, char*)) {
  size_t size = 0;
  getSize(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) get(program, bytes.data());
  return bytes;
}

}  // namespace

Handlers nvrtcService() {
  auto opened = std::make_shared<std::optional<Nvrtc>>();
  Handlers handlers;
  // [library, the libraries that it opens by name...]
  handlers["open"] = [opened](const Message& request) {
    for (size_t i = 1; i < request.fields.size(); i++) Library{request.fields[i]};
    int major = 0, minor = 0;
    opened->emplace(Nvrtc{Library(request.fields.at(0))}).version(&major, &minor);
    return Message{{std::to_string(major), std::to_string(minor)}};
  };
  // [file name, source, options...] gives [status, log, binary].
  handlers["compile"] = [opened](const Message& request) {
    const Nvrtc& nvrtc = opened->value();
    std::vector<const char*> options;
    for (size_t i = 2; i < request.fields.size(); i++) options.push_back(request.fields[i].c_str());
    Program program;
    if (nvrtc.create(&program, request.fields.at(1).c_str(), request.fields[0].c_str(), 0, nullptr, nullptr) != 0) {
      throw std::runtime_error("NVRTC could not create a program");
    }
    const int status = nvrtc.compile(program, options.size(), options.data());
    Message reply{{std::to_string(status), fetch(program, nvrtc.logSize, nvrtc.log).c_str(),
                   status == 0 ? fetch(program, nvrtc.binarySize, nvrtc.binary) : ""}};
    nvrtc.destroy(&program);
    return reply;
  };
  return handlers;
}

}  // namespace metalbook
