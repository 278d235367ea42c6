// A host answers set-up requests on its socket, and runs queued commands from its ring.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include "common/message.h"
#include "host/ring.h"

namespace metalbook {

// A handler's exception becomes an Error in Node.
using Handlers = std::map<std::string, std::function<Message(const Message&)>>;

Handlers commandService();
Handlers cpuService();
Handlers cudaService();
Handlers nvrtcService();

Ring& mapRing(int descriptor);

inline uint64_t number(const Message& request, size_t field) { return std::stoull(request.fields.at(field)); }

// Filled by the socket's thread while the ring's thread reads it.
template <class Entry>
class PipelineTable {
 public:
  void add(uint32_t id, Entry entry) {
    std::lock_guard lock(mutex);
    entries[id] = entry;
  }

  Entry at(uint32_t id) {
    std::lock_guard lock(mutex);
    return entries.at(id);
  }

 private:
  std::mutex mutex;
  std::unordered_map<uint32_t, Entry> entries;
};

}  // namespace metalbook
