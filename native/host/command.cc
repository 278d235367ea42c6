// Runs the system's compiler for Node, which cannot wait for several children at once without its event loop.
#include <spawn.h>
#include <sys/wait.h>

#include <cstdlib>
#include <future>
#include <utility>

#include "host/service.h"

namespace metalbook {
namespace {

// One of a child's standard streams.
class Stream {
 public:
  Stream() {
    if (os::openSocketPair(ends) != 0) throw std::runtime_error(strerror(errno));
  }
  Stream(const Stream&) = delete;
  ~Stream() {
    close(ends[0]);
    close(ends[1]);
  }

  int childsEnd() const { return ends[1]; }
  void closeChildsEnd() { close(std::exchange(ends[1], -1)); }

  void writeAll(const std::string& text) {
    detail::sendAll(ends[0], text.data(), text.size());
    shutdown(ends[0], SHUT_WR);
  }

  std::string readAll() {
    std::string text;
    char chunk[16384];
    for (ssize_t size; (size = detail::retrying([&] { return read(ends[0], chunk, sizeof chunk); })) > 0;) {
      text.append(chunk, size);
    }
    return text;
  }

 private:
  int ends[2];
};

// [input, command...] gives [how it failed or "", output, errors].
Message run(const Message& request) {
  std::vector<std::string> command(request.fields.begin() + 1, request.fields.end());
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  Stream streams[3];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; i++) posix_spawn_file_actions_adddup2(&actions, streams[i].childsEnd(), i);
  pid_t pid;
  const int failure = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), os::environment());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return {{failure == ENOENT ? "ENOENT" : strerror(failure), "", ""}};
  for (Stream& stream : streams) stream.closeChildsEnd();

  auto writing = std::async(std::launch::async, [&] { streams[0].writeAll(request.fields[0]); });
  auto errors = std::async(std::launch::async, [&] { return streams[2].readAll(); });
  const std::string output = streams[1].readAll();
  int status = 0;
  detail::retrying([&] { return waitpid(pid, &status, 0); });
  const std::string ending = WIFSIGNALED(status) ? "signal " + std::to_string(WTERMSIG(status))
                             : status != 0       ? "status " + std::to_string(WEXITSTATUS(status))
                                                 : "";
  return {{ending, output, errors.get()}};
}

// [name, value, name, value...]
Message setVariables(const Message& request) {
  for (size_t i = 0; i + 1 < request.fields.size(); i += 2) {
    setenv(request.fields[i].c_str(), request.fields[i + 1].c_str(), 1);
  }
  return {};
}

}  // namespace

Handlers commandService() { return {{"run", run}, {"setVariables", setVariables}}; }

}  // namespace metalbook
