#include "host/cpu/memory.h"

#include <unistd.h>

#include <algorithm>

namespace metalbook {
namespace {

// Closing and opening go by the chunk, so they cost in proportion to the memory used in between.
constexpr uint64_t chunkSize = 2 << 20;
constexpr uint64_t windowCount = 192;
// Past the reach of a 32-bit index into float4s, and no multiple of that reach.
constexpr uint64_t widestStride = 257ull << 30, narrowestStride = widestStride >> 9;

void protect(char* address, uint64_t length, int protection) {
  if (mprotect(address, length, protection) != 0) mapped(MAP_FAILED);
}

}  // namespace

Memory::Memory(int descriptor, uint64_t size)
    : descriptor(descriptor),
      arena(mapped(mmap(nullptr, size, PROT_NONE, MAP_SHARED | MAP_NORESERVE, descriptor, 0))),
      chunkIsOpen(size / chunkSize + 1),
      windows(windowCount),
      stride(widestStride) {
  // Some kernels and limits give a process far less address space.
  void* space;
  while ((space = os::reserveGap(stride * windowCount)) == MAP_FAILED && stride > narrowestStride) stride /= 2;
  for (uint64_t i = 0; i < windowCount; i++) windows[i].centre = mapped(space) + i * stride + stride / 4;
}

char* Memory::open(uint64_t offset, uint64_t length) {
  const uint64_t end = (offset + length + chunkSize - 1) / chunkSize;
  for (uint64_t chunk = offset / chunkSize; chunk < end; chunk++) {
    if (chunkIsOpen[chunk]) continue;
    const uint64_t first = chunk;
    for (; chunk < end && !chunkIsOpen[chunk]; chunk++) {
      chunkIsOpen[chunk] = true;
      openChunks.push_back(chunk);
    }
    protect(arena + first * chunkSize, (chunk - first) * chunkSize, PROT_READ | PROT_WRITE);
  }
  return arena + offset;
}

void Memory::closeArena() {
  if (openChunks.empty()) return;
  const auto [first, last] = std::minmax_element(openChunks.begin(), openChunks.end());
  protect(arena + *first * chunkSize, (*last - *first + 1) * chunkSize, PROT_NONE);
  for (uint64_t chunk : openChunks) chunkIsOpen[chunk] = false;
  openChunks.clear();
}

Memory::Window& Memory::windowOnto(uint64_t offset, uint64_t length, bool scratch) {
  Window* oldest = &windows[0];
  for (Window& window : windows) {
    const bool current = window.lastUse == clock || (window.lastUse != 0 && !window.scratch && !scratch);
    if (current && window.offset == offset && window.length == length) return window;
    if (window.lastUse < oldest->lastUse) oldest = &window;
  }
  if (length > stride / 2) throw std::runtime_error("a buffer is too large for this process's address space");
  Window& window = *oldest;
  if (window.mapped != 0) mapped(mmap(window.centre, window.mapped, PROT_NONE, anonymous | MAP_FIXED, -1, 0));
  // Node places a buffer so that it ends at the end of a page, unless the user asked for one that starts at a page.
  const uint64_t page = sysconf(_SC_PAGESIZE), slack = offset % page,
                 extent = (slack + length + page - 1) / page * page;
  window = {window.centre, window.centre + slack, offset, length, extent, clock, 0, true, scratch};
  const auto map = scratch ? os::mapCopy : os::mapShared;
  if (window.mapped != 0) mapped(map(window.centre, window.mapped, descriptor, offset - slack));
  return window;
}

void Memory::isolate(_mb_abi::BufferArgument* buffers, uint32_t count, bool scratch) {
  clock++;
  closeArena();
  for (uint32_t slot = count; slot-- > 0;) {
    Window& window = windowOnto(reinterpret_cast<uint64_t>(buffers[slot].address), buffers[slot].length, scratch);
    window.lastUse = clock;
    window.slot = slot;
    buffers[slot].address = window.address;
  }
  for (Window& window : windows) {
    const bool needed = window.lastUse == clock;
    if (window.open != needed) protect(window.centre, window.mapped, needed ? PROT_READ | PROT_WRITE : PROT_NONE);
    window.open = needed;
  }
}

std::optional<Memory::Stray> Memory::attribute(const char* address) const {
  for (const Window& window : windows) {
    const bool inside = address >= window.centre - stride / 4 && address < window.centre + stride / 4 * 3;
    if (inside && window.open) return Stray{window.slot, address - window.address};
  }
  return std::nullopt;
}

}  // namespace metalbook
