// What the kernel needs from the operating system and Node does not offer: replacing descriptors 1 and 2, asking
// whether a pipe holds data without reading it, hearing SIGINT while the main thread is busy, outliving its own, and
// hearing that the JavaScript heap is full.
#include <fcntl.h>
#include <napi.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "heap.h"

namespace {

int Check(Napi::Env env, int result, const char* call) {
  if (result < 0) throw Napi::Error::New(env, std::string(call) + ": " + std::strerror(errno));
  return result;
}

int Descriptor(const Napi::Value& value) { return value.As<Napi::Number>().Int32Value(); }

struct Channel {
  int reader, writer;
};

Channel HideFromChildren(const int (&ends)[2]) {
  for (int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return {ends[0], ends[1]};
}

Channel OpenPipe(Napi::Env env) {
  int ends[2];
  Check(env, pipe(ends), "pipe");
  return HideFromChildren(ends);
}

Napi::Value Duplicate(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), Check(info.Env(), fcntl(Descriptor(info[0]), F_DUPFD_CLOEXEC, 3), "dup"));
}

Napi::Value Redirect(const Napi::CallbackInfo& info) {
  const Channel channel = OpenPipe(info.Env());
  Check(info.Env(), dup2(channel.writer, Descriptor(info[0])), "dup2");
  close(channel.writer);
  return Napi::Number::New(info.Env(), channel.reader);
}

Napi::Value AnyReadable(const Napi::CallbackInfo& info) {
  std::vector<pollfd> watched;
  for (size_t i = 0; i < info.Length(); i++) watched.push_back({Descriptor(info[i]), POLLIN, 0});
  int ready;
  while ((ready = poll(watched.data(), watched.size(), 0)) < 0 && errno == EINTR) continue;
  return Napi::Boolean::New(info.Env(), ready > 0);
}

// The thread touches no JavaScript state, so it may outlive the environment that started it.
Napi::Value Doorbell(const Napi::CallbackInfo& info) {
  int ends[2];
  Check(info.Env(), socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
  const Channel bell = HideFromChildren(ends);
  std::thread([source = Descriptor(info[0]), own = bell.writer] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    pollfd watched = {source, POLLIN, 0};
    char byte = 0;
    do {
      while (poll(&watched, 1, -1) < 0 && errno == EINTR) continue;
    } while (write(own, &byte, 1) == 1 && read(own, &byte, 1) == 1);
    close(own);
  }).detach();
  return Napi::Number::New(info.Env(), bell.reader);
}

Channel sigints = {-1, -1};

void OnSigint(int, siginfo_t* signal, void*) {
  const int saved = errno;
  const char fromSelf = signal->si_pid == getpid();
  [[maybe_unused]] const ssize_t written = write(sigints.writer, &fromSelf, 1);
  errno = saved;
}

Napi::Value CatchSigint(const Napi::CallbackInfo& info) {
  if (sigints.reader < 0) {
    sigints = OpenPipe(info.Env());
    fcntl(sigints.writer, F_SETFL, O_NONBLOCK);
  }
  struct sigaction action = {};
  action.sa_sigaction = OnSigint;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  Check(info.Env(), sigaction(SIGINT, &action, nullptr), "sigaction");
  return Napi::Number::New(info.Env(), sigints.reader);
}

Napi::Value LeadsProcessGroup(const Napi::CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), getpgrp() == getpid());
}

void SignalGroup(const Napi::CallbackInfo& info) {
  Check(info.Env(), kill(0, info[0].As<Napi::Number>().Int32Value()), "kill");
}

Napi::Value WatchHeap(const Napi::CallbackInfo& info) {
  const Channel alarms = OpenPipe(info.Env());
  fcntl(alarms.writer, F_SETFL, O_NONBLOCK);
  heap::Watch(alarms.writer, info[0].As<Napi::Float64Array>().Data(), info[1].As<Napi::Boolean>());
  return Napi::Number::New(info.Env(), alarms.reader);
}

void RearmHeap(const Napi::CallbackInfo&) { heap::Rearm(); }

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports["duplicate"] = Napi::Function::New(env, Duplicate);
  exports["redirect"] = Napi::Function::New(env, Redirect);
  exports["anyReadable"] = Napi::Function::New(env, AnyReadable);
  exports["doorbell"] = Napi::Function::New(env, Doorbell);
  exports["catchSigint"] = Napi::Function::New(env, CatchSigint);
  exports["leadsProcessGroup"] = Napi::Function::New(env, LeadsProcessGroup);
  exports["signalGroup"] = Napi::Function::New(env, SignalGroup);
  exports["watchHeap"] = Napi::Function::New(env, WatchHeap);
  exports["rearmHeap"] = Napi::Function::New(env, RearmHeap);
  return exports;
}

}  // namespace

NODE_API_MODULE(stdio, Init)
