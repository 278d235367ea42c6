#include "host/cpu/threads.h"

#include <pthread.h>

#include <system_error>

void metalbook::startThread(std::function<void()> body) {
  using Body = std::function<void()>;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 8 << 20);
  const auto run = [](void* raw) -> void* { return (*static_cast<Body*>(raw))(), nullptr; };
  // These threads end only with the process, so nothing is joined or freed.
  pthread_t thread;
  const int failure = pthread_create(&thread, &attributes, run, new Body(std::move(body)));
  pthread_attr_destroy(&attributes);
  if (failure != 0) throw std::system_error(failure, std::generic_category(), "could not start a thread");
}
