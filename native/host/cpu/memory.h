// The host's two views of device memory. Our own shaders and copies use the whole arena. A user's shader sees each of
// its buffers through a window that ends against a vast unmapped gap, and all other device memory is closed to it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "host/mapping.h"
#include "metal_stdlib/runtime/abi.h"

namespace metalbook {

class Memory {
 public:
  Memory(int descriptor, uint64_t size);

  char* open(uint64_t offset, uint64_t length);

  // Turns offsets into window addresses, and closes everything else. A `scratch` window keeps writes to itself.
  void isolate(_mb_abi::BufferArgument* buffers, uint32_t count, bool scratch);

  struct Stray {
    uint32_t slot;
    long offset;
  };
  // Which isolated argument an address was computed from. Safe in a signal handler.
  std::optional<Stray> attribute(const char* address) const;

  // How far past the start of a buffer an access is still sure to fault.
  uint64_t gapAfter() const { return stride / 4; }

 private:
  struct Window {
    char* centre = nullptr;
    char* address = nullptr;
    uint64_t offset = 0, length = 0, mapped = 0, lastUse = 0;
    uint32_t slot = 0;
    bool open = false, scratch = false;
  };

  Window& windowOnto(uint64_t offset, uint64_t length, bool scratch);
  void closeArena();

  int descriptor;
  char* arena;
  std::vector<bool> chunkIsOpen;
  std::vector<uint64_t> openChunks;
  std::vector<Window> windows;
  uint64_t stride;
  uint64_t clock = 0;
};

}  // namespace metalbook
