// A libnvrtc that builds a kernel for the stand-in driver, with the script that COMPILE_SCRIPT names.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

namespace {

struct Program {
  std::string source, log, binary;
};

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

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, 0; }
int nvrtcCreateProgram(Program** program, const char* source) { return *program = new Program{source, {}, {}}, 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return sizeOf(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* log) { return copy(program->log, log); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return sizeOf(program->binary, size); }
int nvrtcGetCUBIN(Program* program, char* binary) { return copy(program->binary, binary); }

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  const File source, log, binary;
  std::ofstream(source.path) << program->source;
  std::string command = "sh " COMPILE_SCRIPT " -o " + binary.path + " <" + source.path + " 2>" + log.path;
  for (int i = 0; i < count; i++) {
    if (strncmp(options[i], "-D", 2) == 0) command += std::string(" ") + options[i];
  }
  const int status = system(command.c_str());
  program->log = log.text();
  program->binary = binary.text();
  return status;
}
}
