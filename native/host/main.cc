// The device host. Shaders run here so that one that faults or never ends costs Node nothing.
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "host/mapping.h"
#include "host/service.h"

namespace metalbook {

Ring& mapRing(int descriptor) {
  return *reinterpret_cast<Ring*>(
      mapped(mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)));
}

namespace {

// Node gives each host a process group of its own, which a compiler that it runs is in too.
[[noreturn]] void endWithChildren() {
  kill(-getpid(), SIGKILL);
  _exit(0);
}

// On a thread of its own, because the others may be stuck in a shader or a driver.
void exitWhenNodeDoes() {
  // A request wakes this thread too, and is left for `serve` to read.
  while (!hasHungUp(STDIN_FILENO, -1)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  endWithChildren();
}

// A request is [id, name, ...]; its reply is [id, error or "", ...].
void serve(const Handlers& handlers) {
  while (std::optional<Message> request = receiveMessage(STDIN_FILENO)) {
    const std::string id = request->fields.at(0), name = request->fields.at(1);
    request->fields.erase(request->fields.begin(), request->fields.begin() + 2);
    Message reply;
    try {
      reply = handlers.at(name)(*request);
      reply.fields.insert(reply.fields.begin(), {id, ""});
    } catch (const std::exception& error) {
      reply.fields = {id, error.what()};
    }
    sendMessage(STDIN_FILENO, reply);
    if (reply.descriptor >= 0) close(reply.descriptor);
  }
}

}  // namespace
}  // namespace metalbook

int main(int argc, char** argv) {
  using namespace metalbook;
  const std::map<std::string, Handlers (*)()> services{
      {"command", commandService}, {"cpu", cpuService}, {"cuda", cudaService}, {"nvrtc", nvrtcService}};
  if (argc != 2 || services.count(argv[1]) == 0) {
    fputs("metalbook-host is started by Metalbook, not by hand.\n", stderr);
    return 2;
  }
  const rlimit noCoreDump{0, 0};
  setrlimit(RLIMIT_CORE, &noCoreDump);
  std::thread(exitWhenNodeDoes).detach();
  const Handlers handlers = services.at(argv[1])();
  serve(handlers);
  endWithChildren();
}
