// NVIDIA's libraries are opened at run time, so that one build serves machines with and without them.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace metalbook {

class Library {
 public:
  explicit Library(const std::string& path) : handle(dlopen(path.c_str(), RTLD_NOW)) {
    if (!handle) throw std::runtime_error(dlerror());
  }

  struct Symbol {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol operator[](const char* name) const {
    void* address = dlsym(handle, name);
    if (!address) throw std::runtime_error(dlerror());
    return {address};
  }

 private:
  void* handle;
};

}  // namespace metalbook
