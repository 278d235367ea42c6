// Memory shared with a host. It has no name in the file system, so a killed kernel leaves nothing behind.
#include "addon/addon.h"
#include "common/futex.h"

namespace metalbook {
namespace {

char* pointer(const Napi::Value& address) { return reinterpret_cast<char*>(integer(address)); }

Napi::Value createSharedMemory(const Napi::CallbackInfo& info) {
  const size_t size = integer(info[0]);
  const int descriptor = os::createSharedFile();
  if (descriptor < 0 || ftruncate(descriptor, size) != 0) throw systemError(info.Env(), "create shared memory");
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, descriptor, 0);
  if (address == MAP_FAILED) {
    const int code = errno;
    close(descriptor);
    throw systemError(info.Env(), "map shared memory", code);
  }
  os::keepToThisProcess(address, size);
  Napi::Object memory = Napi::Object::New(info.Env());
  memory["descriptor"] = descriptor;
  memory["address"] = static_cast<double>(reinterpret_cast<uintptr_t>(address));
  return memory;
}

Napi::Value view(const Napi::CallbackInfo& info) {
  return Napi::ArrayBuffer::New(info.Env(), pointer(info[0]), integer(info[1]));
}

void detach(const Napi::CallbackInfo& info) { info[0].As<Napi::ArrayBuffer>().Detach(); }

void discard(const Napi::CallbackInfo& info) { os::discardPages(pointer(info[0]), integer(info[1])); }

void trimHeap(const Napi::CallbackInfo&) { os::trimHeap(); }

void copyIn(const Napi::CallbackInfo& info) {
  const auto bytes = info[1].As<Napi::Uint8Array>();
  memmove(pointer(info[0]), bytes.Data(), bytes.ElementLength());
}

void copyOut(const Napi::CallbackInfo& info) {
  auto bytes = info[1].As<Napi::Uint8Array>();
  memmove(bytes.Data(), pointer(info[0]), bytes.ElementLength());
}

Counter& counter(const Napi::Value& address) { return *reinterpret_cast<Counter*>(pointer(address)); }

void wake(const Napi::CallbackInfo& info) { counter(info[0]).wake(); }

void waitWhile(const Napi::CallbackInfo& info) {
  Counter& word = counter(info[0]);
  const uint32_t seen = integer(info[1]);
  if (!word.spinWhile(seen, Microseconds(integer(info[2])))) word.sleepWhile(seen, Microseconds(integer(info[3])));
}

}  // namespace

void exportMemory(Napi::Env env, Napi::Object exports) {
  exports["pageSize"] = static_cast<double>(sysconf(_SC_PAGESIZE));
  exports["createSharedMemory"] = Napi::Function::New<createSharedMemory>(env);
  exports["view"] = Napi::Function::New<view>(env);
  exports["detach"] = Napi::Function::New<detach>(env);
  exports["discard"] = Napi::Function::New<discard>(env);
  exports["trimHeap"] = Napi::Function::New<trimHeap>(env);
  exports["copyIn"] = Napi::Function::New<copyIn>(env);
  exports["copyOut"] = Napi::Function::New<copyOut>(env);
  exports["wake"] = Napi::Function::New<wake>(env);
  exports["waitWhile"] = Napi::Function::New<waitWhile>(env);
}

}  // namespace metalbook
