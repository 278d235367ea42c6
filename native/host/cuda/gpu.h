// One GPU's context and memory. Memory comes in slabs that Node owns through descriptors, because a fault poisons
// this whole process, and the next host can then map the same slabs.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "host/cuda/driver.h"
#include "host/cuda/routines.h"
#include "host/mapping.h"
#include "host/service.h"

namespace metalbook::cuda {

struct Gpu {
  const Driver& driver;
  int device = 0;
  Context context = nullptr;
  Stream stream = nullptr;
  // Node's offsets below `arenaSize` are in the GPU's memory, and those above it in memory shared with Node.
  uint64_t arenaSize;
  Address arena = 0;
  char* sharedArena;

  Gpu(const Driver& driver, int ordinal, uint64_t arenaSize)
      : driver(driver), arenaSize(arenaSize), sharedArena(reserve(arenaSize, PROT_NONE)) {
    driver.check(driver.getDevice(&device, ordinal));
    driver.check(driver.retainContext(&context, device));
    makeCurrent();
    driver.check(driver.createStream(&stream, nonBlockingStream));
    driver.check(driver.reserveAddresses(&arena, arenaSize, 0, 0, 0));
  }

  void makeCurrent() const { driver.check(driver.setContext(context)); }

  // For copies, which take the host's own addresses.
  Address copyAddress(uint64_t offset) const {
    return offset < arenaSize ? arena + offset : addressOf(sharedArena + (offset - arenaSize));
  }

  // For kernels and fills.
  Address address(uint64_t offset) const {
    if (offset < arenaSize) return arena + offset;
    const std::lock_guard lock(pinnedMutex);
    const auto [start, address] = *std::prev(pinned.upper_bound(offset));
    return address + (offset - start);
  }

  // Under WSL, the GPU sees pinned memory at another address than the host does.
  Address addressOfPinned(void* memory) const {
    Address address;
    driver.check(driver.pinnedAddress(&address, memory, 0));
    return address;
  }

  // Empty when the GPU is full.
  std::optional<int> createSlab(uint64_t offset, uint64_t size) const {
    size_t free, total;
    driver.check(driver.memoryInfo(&free, &total));
    if (free < size + headroom) return std::nullopt;
    const AllocationProperties properties{pinnedAllocation, posixDescriptor, {deviceLocation, device}};
    Allocation slab;
    const Result result = driver.create(&slab, size, &properties, 0);
    if (result == outOfMemory) return std::nullopt;
    driver.check(result);
    int descriptor;
    driver.check(driver.exportMemory(&descriptor, slab, posixDescriptor, 0));
    place(slab, offset, size);
    return descriptor;
  }

  void adoptSlab(int descriptor, uint64_t offset, uint64_t size) const {
    Allocation slab;
    driver.check(
        driver.importMemory(&slab, reinterpret_cast<void*>(static_cast<intptr_t>(descriptor)), posixDescriptor));
    close(descriptor);
    place(slab, offset, size);
  }

  // False when the system will lock no more.
  bool pinSlab(int descriptor, uint64_t offset, uint64_t size) {
    void* slab = sharedArena + (offset - arenaSize);
    mapped(mmap(slab, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, offset - arenaSize));
    close(descriptor);
    const Result result = driver.pin(slab, size, pinForDevice);
    if (result == outOfMemory) return false;
    driver.check(result);
    const Address address = addressOfPinned(slab);
    const std::lock_guard lock(pinnedMutex);
    pinned[offset] = address;
    return true;
  }

  void releaseSlab(uint64_t offset, uint64_t size) {
    if (offset < arenaSize) return driver.check(driver.unmap(arena + offset, size));
    driver.check(driver.unpin(sharedArena + (offset - arenaSize)));
    const std::lock_guard lock(pinnedMutex);
    pinned.erase(offset);
  }

  // Node keeps the start of the arena for this.
  Address progress() const { return arena; }

  // One that nothing reads, for the kernels within a graph.
  Address idleProgress() const { return arena + 1024; }

  // Kernels stamp themselves. After a fault or a kill, the stamp says where to go on from.
  void stamp(uint32_t command) const { driver.check(driver.fillWords(progress(), command + 1, 1, stream)); }

  // Keeps other threads' work off the stream while a graph is captured from it.
  mutable std::mutex captureMutex;

  _mb_abi::Progress takeProgress() const {
    _mb_abi::Progress last;
    driver.check(driver.copy(addressOf(&last), progress(), sizeof last, stream));
    clearProgress(offsetof(_mb_abi::Progress, culprit));
    return last;
  }

  void clearProgress(size_t from) const {
    driver.check(driver.fillBytes(progress() + from, 0, sizeof(_mb_abi::Progress) - from, stream));
    driver.check(driver.synchronize(stream));
  }

  // Fills in the part of the Progress that shaders only read.
  void describeHost(Address alarm) const {
    const _mb_abi::Progress known{
        0, 0, {}, reinterpret_cast<unsigned*>(alarm), {reinterpret_cast<char*>(arena), sharedArena}, arenaSize};
    constexpr size_t from = offsetof(_mb_abi::Progress, alarm);
    driver.check(driver.copy(progress() + from, addressOf(&known) + from, sizeof known - from, stream));
    driver.check(driver.fillBytes(idleProgress(), 0, sizeof known, stream));
    driver.check(driver.synchronize(stream));
  }

 private:
  // The driver needs memory of its own to load a kernel and to launch it, and a launch that fails ends this host.
  static constexpr size_t headroom = 64 << 20;

  // The GPU's address of each shared slab, by offset. The ring's thread reads it.
  std::map<uint64_t, Address> pinned;
  mutable std::mutex pinnedMutex;

  // The mapping keeps the slab alive, so its handle can go.
  void place(Allocation slab, uint64_t offset, uint64_t size) const {
    const Access access{{deviceLocation, device}, readWrite};
    driver.check(driver.map(arena + offset, size, 0, slab, 0));
    driver.check(driver.release(slab));
    driver.check(driver.setAccess(arena + offset, size, &access, 1));
  }
};

// One of the two is set.
struct Pipeline {
  Function function;
  const Routine* routine;
};

// After a stray access it pauses, until `starts` moves on.
[[noreturn]] void runRing(const Gpu& gpu, Ring& ring, PipelineTable<Pipeline>& pipelines, Counter& starts);

}  // namespace metalbook::cuda
