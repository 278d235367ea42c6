// The memory through which Node feeds a host. kernel/backends/host/ring.ts is the other side.
#pragma once

#include <cstddef>
#include <cstdio>

#include "common/futex.h"
#include "metal_stdlib/runtime/abi.h"

namespace metalbook {

enum class CommandKind : uint32_t { Skip, Dispatch, Copy, Fill, Upload, Download, Mark, Graph };

enum DispatchFlags : uint32_t {
  // A user's shader, which is kept from all memory but its arguments'.
  Guarded = 1,
  // The second run of a shader that faulted: its writes are thrown away.
  Diagnostic = 2,
};

struct DispatchFields {
  uint32_t pipeline;
  uint32_t flags;
  uint32_t bufferCount;
  uint32_t threadgroupBytes;
  uint64_t firstGroup;
  uint64_t endGroup;
};

struct TransferFields {
  uint64_t source;
  uint64_t destination;
  uint64_t length;
};

// Comes before `count` commands that were submitted with it, and that may be run again from the first. They differ from
// those of the last Graph with this id only in their arguments. Its payload is uint16: for each command, whether it may
// start early and wait by itself, how many earlier ones it waits for, and then their positions.
struct GraphFields {
  uint32_t id;
  uint32_t count;
};

// A Mark's results, in milliseconds.
struct MarkFields {
  // On the device's clock.
  double time;
  // How long the host has spent running commands. Only a CPU's writes it.
  double busyTime;
};

struct alignas(64) Command {
  CommandKind kind;
  uint32_t payloadBytes;
  union {
    DispatchFields dispatch;
    TransferFields transfer;
    GraphFields graph;
    MarkFields mark;
  };

  char* payload() { return reinterpret_cast<char*>(this + 1); }
  _mb_abi::Grid& grid() { return *reinterpret_cast<_mb_abi::Grid*>(payload()); }
};

enum class FaultKind : uint32_t {
  None,
  Index,
  Offset,
  Address,
  Stack,
  Threadgroup,
  Instruction,
  Driver,
  LocalArray,
  // Written by a GPU that has caught a stray access. Work that was launched behind it may still be running.
  Strayed = _mb_abi::Progress::strayed,
  // That work is done, and the host waits to be started again.
  Paused,
};

struct alignas(64) Fault {
  FaultKind kind;
  uint32_t hasThread;
  // For an Offset fault, `index` counts bytes.
  _mb_abi::Violation violation;
  // Relative to the shader's library, or zero.
  uint64_t instruction;
  uint64_t firstGroup;
  uint64_t endGroup;
  char message[448];
};

struct Ring {
  static constexpr uint32_t slots = 4096;
  static constexpr size_t bytes = 8 << 20;

  Counter submitted;
  Counter completed;
  Fault fault;
  uint32_t starts[slots];
  // The count that Node waits for. Waking it at every command before that would cost a system call each.
  std::atomic<uint32_t> awaited;
  alignas(4096) char commands[bytes];

  Command& at(uint32_t number) { return *reinterpret_cast<Command*>(commands + starts[number % slots]); }

  void complete(uint32_t count) {
    completed.value.store(count);
    if (static_cast<int32_t>(count - awaited.load()) >= 0) completed.wake();
  }

  bool hasStrayed() const { return static_cast<const volatile FaultKind&>(fault.kind) == FaultKind::Strayed; }

  void announce(FaultKind kind) {
    // Node takes the kind to mean that the rest is there.
    std::atomic_thread_fence(std::memory_order_release);
    fault.kind = kind;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    completed.wake();
  }

  // Node starts another host.
  [[noreturn]] void die(FaultKind kind) {
    announce(kind);
    _exit(1);
  }

  [[noreturn]] void die(const char* message) {
    snprintf(fault.message, sizeof fault.message, "%s", message);
    die(FaultKind::Driver);
  }
};

static_assert(sizeof(Command) == 64 && sizeof(_mb_abi::Grid) == 64);
static_assert(offsetof(Ring, fault) == 128 && offsetof(Fault, message) == 64);
static_assert(offsetof(Ring, starts) == 640 && offsetof(Ring, awaited) == 17024 && offsetof(Ring, commands) == 20480);

inline _mb_abi::BufferArgument* bufferArguments(char* arguments) {
  return reinterpret_cast<_mb_abi::BufferArgument*>(arguments + sizeof(_mb_abi::Grid));
}

constexpr size_t maxArgumentBytes = 8192;

}  // namespace metalbook
