// Include system.h, not this. linux.h says what each name is for, and the comments here say why macOS differs.
#pragma once

#include <crt_externs.h>
#include <fcntl.h>
#include <mach-o/getsect.h>
#include <mach/mach.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// libc++ waits with these. They have no public header, and os_sync_wait_on_address, which has, needs macOS 14.4.
extern "C" int __ulock_wait(uint32_t operation, void* address, uint64_t value, uint32_t microseconds);
extern "C" int __ulock_wake(uint32_t operation, void* address, uint64_t value);

namespace metalbook::os {

// UL_COMPARE_AND_WAIT_SHARED and ULF_WAKE_ALL, in XNU's bsd/sys/ulock.h.
constexpr uint32_t ulockShared = 3, ulockWakeAll = 0x100;

inline void sleepOn(void* word, uint32_t seen, int64_t microseconds) {
  // Zero would mean for ever.
  __ulock_wait(ulockShared, word, seen, std::clamp<int64_t>(microseconds, 1, UINT32_MAX));
}

inline void wakeAll(void* word) { __ulock_wake(ulockShared | ulockWakeAll, word, 0); }

// On a busy machine, sched_yield drops the thread to the lowest priority for a whole time slice.
inline void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#else
  asm volatile("yield");
#endif
}

// It needs a name, of at most 31 characters, but only for a moment. shm_open sets close-on-exec by itself.
inline int createSharedFile() {
  char name[32];
  snprintf(name, sizeof name, "/metalbook-%08x%08x", arc4random(), arc4random());
  const int file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (file >= 0) shm_unlink(name);
  return file;
}

inline void keepToThisProcess(void* address, size_t size) { minherit(address, size, VM_INHERIT_NONE); }

// The pages stay until the system wants them, and are then dropped, not swapped.
inline void discardPages(void* address, size_t size) { madvise(address, size, MADV_FREE); }

// Its allocator answers the system's memory pressure by itself.
inline void trimHeap() {}

// mmap would spend an entry of the kernel's on every 128 MB. A range that mprotect can never open takes only one.
inline void* reserveGap(size_t size) {
  vm_address_t address = 0;
  const kern_return_t result = vm_map(mach_task_self(), &address, size, 0, VM_FLAGS_ANYWHERE, MEMORY_OBJECT_NULL, 0,
                                      false, VM_PROT_NONE, VM_PROT_NONE, VM_INHERIT_NONE);
  if (result == KERN_SUCCESS) return reinterpret_cast<void*>(address);
  errno = ENOMEM;
  return MAP_FAILED;
}

inline void* mapShared(void* address, size_t size, int file, off_t offset) {
  return mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset);
}

// What shm_open made refuses MAP_PRIVATE, and is never copied on write.
inline void* mapCopy(void* address, size_t size, int file, off_t offset) {
  void* original = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, offset);
  if (original == MAP_FAILED) return MAP_FAILED;
  void* copy = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (copy != MAP_FAILED) memcpy(copy, original, size);
  munmap(original, size);
  return copy;
}

// Close-on-exec cannot be set at birth. That loses no race with Node, whose children get only what they are given.
inline int openSocketPair(int (&ends)[2]) {
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return -1;
  for (int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  return 0;
}
// Only a host receives descriptors here, and it has no children.
constexpr int receiveFlags = 0;

// Only a program can name `environ`, and the addon is a bundle.
inline char** environment() { return *_NSGetEnviron(); }

inline size_t threadLocalBytes(const void* base) {
  size_t total = 0;
  for (const char* section : {"__thread_data", "__thread_bss"}) {
    unsigned long size = 0;
    if (getsectiondata(static_cast<const mach_header_64*>(base), "__DATA", section, &size)) total += size;
  }
  return total;
}

#if defined(__x86_64__)
inline auto& programCounter(ucontext_t& context) { return context.uc_mcontext->__ss.__rip; }
inline auto& stackPointer(ucontext_t& context) { return context.uc_mcontext->__ss.__rsp; }
inline auto& rax(ucontext_t& context) { return context.uc_mcontext->__ss.__rax; }
inline auto& rdx(ucontext_t& context) { return context.uc_mcontext->__ss.__rdx; }
#else
inline auto& programCounter(ucontext_t& context) { return context.uc_mcontext->__ss.__pc; }
inline auto& stackPointer(ucontext_t& context) { return context.uc_mcontext->__ss.__sp; }
#endif

}  // namespace metalbook::os
