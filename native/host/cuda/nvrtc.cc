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
  int (*ptxSize)(Program, size_t*) = library["nvrtcGetPTXSize"];
  int (*ptx)(Program, char*) = library["nvrtcGetPTX"];
  int (*architectureCount)(int*) = library["nvrtcGetNumSupportedArchs"];
  int (*architectures)(int*) = library["nvrtcGetSupportedArchs"];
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
  // [library, the libraries that it opens by name...] gives [major, minor, the architectures that it builds for...].
  handlers["open"] = [opened](const Message& request) {
    for (size_t i = 1; i < request.fields.size(); i++) Library{request.fields[i]};
    const Nvrtc& nvrtc = opened->emplace(Nvrtc{Library(request.fields.at(0))});
    int count = 0;
    nvrtc.architectureCount(&count);
    std::vector<int> numbers(2 + count);
    nvrtc.version(&numbers[0], &numbers[1]);
    nvrtc.architectures(numbers.data() + 2);
    Message reply;
    for (int number : numbers) reply.fields.push_back(std::to_string(number));
    return reply;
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
    std::string binary = status == 0 ? fetch(program, nvrtc.binarySize, nvrtc.binary) : "";
    // A virtual architecture has no machine code.
    if (status == 0 && binary.empty()) binary = fetch(program, nvrtc.ptxSize, nvrtc.ptx);
    Message reply{{std::to_string(status), fetch(program, nvrtc.logSize, nvrtc.log).c_str(), binary}};
    nvrtc.destroy(&program);
    return reply;
  };
  return handlers;
}

}  // namespace metalbook
