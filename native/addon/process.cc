// Starts hosts and talks to them without the event loop, which a busy cell never lets turn.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "addon/addon.h"
#include "common/message.h"

namespace metalbook {
namespace {

std::vector<std::string> strings(const Napi::Value& value) {
  const auto array = value.As<Napi::Array>();
  std::vector<std::string> result;
  for (uint32_t i = 0; i < array.Length(); i++) result.push_back(array.Get(i).As<Napi::String>());
  return result;
}

Napi::Value spawn(const Napi::CallbackInfo& info) {
  std::vector<std::string> command = strings(info[0]);
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  int sockets[2];
  if (os::openSocketPair(sockets) != 0) throw systemError(info.Env(), "open a socket");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
  // Its own process group keeps an interrupt meant for the kernel away from the host.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid;
  const int failure = posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), os::environment());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(sockets[1]);
  if (failure != 0) {
    close(sockets[0]);
    throw systemError(info.Env(), "start " + command[0], failure);
  }
  Napi::Object child = Napi::Object::New(info.Env());
  child["pid"] = pid;
  child["socket"] = sockets[0];
  return child;
}

void stop(const Napi::CallbackInfo& info) {
  const pid_t pid = integer(info[0]);
  // The group takes in the child's own children.
  kill(-pid, SIGKILL);
  detail::retrying([&] { return waitpid(pid, nullptr, 0); });
  close(integer(info[1]));
}

Napi::Value isClosed(const Napi::CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), hasHungUp(integer(info[0]), 0));
}

void waitForAny(const Napi::CallbackInfo& info) {
  const auto array = info[0].As<Napi::Array>();
  std::vector<pollfd> sockets;
  for (uint32_t i = 0; i < array.Length(); i++) sockets.push_back({static_cast<int>(integer(array.Get(i))), POLLIN, 0});
  poll(sockets.data(), sockets.size(), integer(info[1]));
}

void sendFields(const Napi::CallbackInfo& info) {
  sendMessage(integer(info[0]), {strings(info[1]), static_cast<int>(integer(info[2]))});
}

Napi::Value receiveFields(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  pollfd socket{static_cast<int>(integer(info[0])), POLLIN, 0};
  if (poll(&socket, 1, integer(info[1])) <= 0) return Napi::String::New(env, "timeout");
  const std::optional<Message> message = receiveMessage(socket.fd);
  if (!message) return Napi::String::New(env, "closed");
  Napi::Array fields = Napi::Array::New(env);
  for (const std::string& field : message->fields) {
    fields[fields.Length()] = Napi::Buffer<char>::Copy(env, field.data(), field.size());
  }
  Napi::Object reply = Napi::Object::New(env);
  reply["fields"] = fields;
  reply["descriptor"] = message->descriptor;
  return reply;
}

}  // namespace

void exportProcess(Napi::Env env, Napi::Object exports) {
  exports["spawn"] = Napi::Function::New<spawn>(env);
  exports["stop"] = Napi::Function::New<stop>(env);
  exports["hasHungUp"] = Napi::Function::New<isClosed>(env);
  exports["waitForAny"] = Napi::Function::New<waitForAny>(env);
  exports["send"] = Napi::Function::New<sendFields>(env);
  exports["receive"] = Napi::Function::New<receiveFields>(env);
}

}  // namespace metalbook
