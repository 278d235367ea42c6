// Include system.h, not this. A function that can fail does so as the system call behind it does, with errno.
#pragma once

#include <link.h>
#include <linux/futex.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>
#include <unistd.h>

#include <climits>
#include <cstdint>

namespace metalbook::os {

// Sleeps while a word, which may lie in another process too, holds `seen`. It may return early.
inline void sleepOn(void* word, uint32_t seen, int64_t microseconds) {
  const timespec timeout{microseconds / 1000000, microseconds % 1000000 * 1000};
  syscall(SYS_futex, word, FUTEX_WAIT, seen, &timeout, nullptr, 0);
}

inline void wakeAll(void* word) { syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

// One turn of a spin. The thread that is awaited may need this very core.
inline void relax() { sched_yield(); }

// Empty until it is given a size, and gone with its last descriptor and mapping. Children do not inherit it.
inline int createSharedFile() { return memfd_create("metalbook", MFD_CLOEXEC); }

inline void keepToThisProcess(void* address, size_t size) {
  // A core dump would fill in every hole of the mapping.
  madvise(address, size, MADV_DONTDUMP);
  // A fork for a child process would otherwise keep this memory alive.
  madvise(address, size, MADV_DONTFORK);
}

// Gives pages of a shared file back. They then hold anything.
inline void discardPages(void* address, size_t size) { madvise(address, size, MADV_REMOVE); }

// Gives back what malloc holds and nothing uses. By itself, glibc returns only what lies past the last block in use.
inline void trimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

// Addresses that fault, and cost nothing however many there are. Mapping over them brings them into use.
inline void* reserveGap(size_t size) {
  return mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

// Both map part of a shared file over part of a gap. Writes to a copy reach no one else.
inline void* mapShared(void* address, size_t size, int file, off_t offset) {
  return mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE | MAP_FIXED, file, offset);
}

inline void* mapCopy(void* address, size_t size, int file, off_t offset) {
  return mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, file, offset);
}

// Children inherit neither the pair, nor a descriptor that is received with these flags.
inline int openSocketPair(int (&ends)[2]) { return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends); }
constexpr int receiveFlags = MSG_CMSG_CLOEXEC;

inline char** environment() { return environ; }

// The size of the thread-local variables of the library that is loaded at `base`.
inline size_t threadLocalBytes(const void* base) {
  const auto* header = static_cast<const ElfW(Ehdr)*>(base);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(static_cast<const char*>(base) + header->e_phoff);
  for (int i = 0; i < header->e_phnum; i++) {
    if (segments[i].p_type == PT_TLS) return segments[i].p_memsz;
  }
  return 0;
}

// The registers of a thread that a signal stopped.
#if defined(__x86_64__)
inline auto& programCounter(ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }
inline auto& stackPointer(ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }
inline auto& rax(ucontext_t& context) { return context.uc_mcontext.gregs[REG_RAX]; }
inline auto& rdx(ucontext_t& context) { return context.uc_mcontext.gregs[REG_RDX]; }
#else
inline auto& programCounter(ucontext_t& context) { return context.uc_mcontext.pc; }
inline auto& stackPointer(ucontext_t& context) { return context.uc_mcontext.sp; }
#endif

}  // namespace metalbook::os
