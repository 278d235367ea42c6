// One GPU's context and memory. Memory comes in slabs that Node owns through descriptors, because a fault poisons
// this whole process, and the next host can then map the same slabs.
#pragma once

#include <optional>

#include "host/cuda/driver.h"
#include "host/service.h"

namespace metalbook::cuda {

struct Gpu {
  const Driver& driver;
  int device = 0;
  Context context = nullptr;
  Stream stream = nullptr;
  Address arena = 0;

  Gpu(const Driver& driver, int ordinal, uint64_t arenaSize) : driver(driver) {
    driver.check(driver.getDevice(&device, ordinal));
    driver.check(driver.retainContext(&context, device));
    makeCurrent();
    driver.check(driver.createStream(&stream, nonBlockingStream));
    driver.check(driver.reserveAddresses(&arena, arenaSize, 0, 0, 0));
  }

  void makeCurrent() const { driver.check(driver.setContext(context)); }

  // Empty when the GPU is full.
  std::optional<int> createSlab(uint64_t offset, uint64_t size) const {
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
    driver.check(driver.importMemory(&slab, reinterpret_cast<void*>(static_cast<intptr_t>(descriptor)), posixDescriptor));
    close(descriptor);
    place(slab, offset, size);
  }

  void releaseSlab(uint64_t offset, uint64_t size) const { driver.check(driver.unmap(arena + offset, size)); }

  // Node keeps the start of the arena for this.
  Address progress() const { return arena; }

  _mb_abi::Progress takeProgress() const {
    _mb_abi::Progress last;
    driver.check(driver.download(&last, progress(), sizeof last, stream));
    driver.check(driver.fillBytes(progress(), 0, sizeof last, stream));
    driver.check(driver.synchronize(stream));
    return last;
  }

 private:
  // The mapping keeps the slab alive, so its handle can go.
  void place(Allocation slab, uint64_t offset, uint64_t size) const {
    const Access access{{deviceLocation, device}, readWrite};
    driver.check(driver.map(arena + offset, size, 0, slab, 0));
    driver.check(driver.release(slab));
    driver.check(driver.setAccess(arena + offset, size, &access, 1));
  }
};

[[noreturn]] void runRing(const Gpu& gpu, Ring& ring, PipelineTable<Function>& pipelines);

}  // namespace metalbook::cuda
