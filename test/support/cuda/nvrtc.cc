// A libnvrtc that builds a kernel for the stand-in driver, with the script that COMPILE_SCRIPT names. It has
// the version MAJOR.MINOR, and knows the ARCHITECTURES.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

namespace {

struct Program {
  std::string source, log, binary, ptx;
};

constexpr int architectures[] = {ARCHITECTURES}, invalidOption = 5;

struct File {
  const int descriptor = memfd_create("stand-in", 0);
  const std::string path = "/dev/fd/" + std::to_string(descriptor);

  ~File() { close(descriptor); }
  std::string text() const { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }
};

int sizeOf(const std::string& text, size_t* size) { return *size = text.size(), 0; }
int copy(const std::string& text, char* to) { return memcpy(to, text.data(), text.size()), 0; }

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = MAJOR, *minor = MINOR, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = std::size(architectures), 0; }
int nvrtcGetSupportedArchs(int* list) { return memcpy(list, architectures, sizeof architectures), 0; }
int nvrtcCreateProgram(Program** program, const char* source) { return *program = new Program{source, {}, {}, {}}, 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return sizeOf(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* log) { return copy(program->log, log); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return sizeOf(program->binary, size); }
int nvrtcGetCUBIN(Program* program, char* binary) { return copy(program->binary, binary); }
int nvrtcGetPTXSize(Program* program, size_t* size) { return sizeOf(program->ptx, size); }
int nvrtcGetPTX(Program* program, char* ptx) { return copy(program->ptx, ptx); }

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  const File source, log, binary;
  std::ofstream(source.path) << program->source;
  std::string command = "sh " COMPILE_SCRIPT " -o " + binary.path + " <" + source.path + " 2>" + log.path;
  int target = 0;
  for (int i = 0; i < count; i++) {
    if (sscanf(options[i], "--gpu-architecture=compute_%d", &target) == 1) target = -target;
    sscanf(options[i], "--gpu-architecture=sm_%d", &target);
    if (strncmp(options[i], "-D", 2) == 0) command += std::string(" ") + options[i];
  }
  if (std::ranges::count(architectures, abs(target)) == 0) {
    program->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)";
    return invalidOption;
  }
  const int status = system((command + " -DSTAND_IN_TARGET=" + std::to_string(target)).c_str());
  program->log = log.text();
  (target < 0 ? program->ptx : program->binary) = binary.text();
  return status;
}
}
