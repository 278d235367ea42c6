#include "host/cpu/faults.h"

#include <dlfcn.h>
#include <signal.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "host/cpu/recorder/recorder.h"
#include "host/cpu/threadgroup-memory.h"

namespace metalbook {
namespace {

Ring* ring;
const Memory* memory;
std::atomic_flag reporting = ATOMIC_FLAG_INIT;

struct AnnouncedThread {
  bool known;
  unsigned position[3];
};

thread_local Range groups;
thread_local AnnouncedThread announced[1024];

// Several threads may fault at once; the first one speaks.
Fault& claimFault() {
  while (reporting.test_and_set()) pause();
  Fault& fault = ring->fault;
  const AnnouncedThread& thread = announced[currentFiber()];
  fault.hasThread = thread.known;
  std::copy_n(thread.position, 3, fault.violation.thread);
  fault.firstGroup = groups.first;
  fault.endGroup = groups.end;
  return fault;
}

// A recorded thread ends alone, and the next fault is then claimed afresh.
[[noreturn]] void die(FaultKind kind) {
  if (!recorder::isInThread()) ring->die(kind);
  Fault fault = std::exchange(ring->fault, Fault{});
  fault.kind = kind;
  reporting.clear();
  recorder::abandonThread(fault);
}

char* instructionOf(ucontext_t& context) { return reinterpret_cast<char*>(os::programCounter(context)); }
char* stackOf(ucontext_t& context) { return reinterpret_cast<char*>(os::stackPointer(context)); }

#if defined(__x86_64__)

// Metal's integer division never traps. x86's does, so step over it and leave zero as quotient and remainder.
bool skipDivision(ucontext_t& context) {
  const auto* code = reinterpret_cast<const unsigned char*>(instructionOf(context));
  while (*code == 0x66 || *code == 0x64 || *code == 0x67 || (*code & 0xf0) == 0x40) code++;
  if (*code != 0xf6 && *code != 0xf7) return false;
  const bool singleByte = *code++ == 0xf6;
  const unsigned mode = *code >> 6;
  unsigned base = *code++ & 7;
  if (mode != 3 && base == 4) base = *code++ & 7;
  code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  os::programCounter(context) = reinterpret_cast<uintptr_t>(code);
  os::rax(context) = 0;
  if (!singleByte) os::rdx(context) = 0;
  return true;
}

#else

bool skipDivision(ucontext_t&) { return false; }

#endif

[[noreturn]] void dieOfAccess(Fault& fault, const char* address, FaultKind otherwise) {
  if (const auto stray = memory->attribute(address)) {
    fault.violation.slot = stray->slot;
    fault.violation.index = stray->offset;
    die(FaultKind::Offset);
  }
  if (const auto slot = nearestThreadgroupSlot(address)) {
    strncpy(fault.message, slot->name, sizeof fault.message - 1);
    fault.violation.index = (address - slot->start) / slot->elementSize;
    die(FaultKind::Threadgroup);
  }
  die(otherwise);
}

void onSignal(int signal, siginfo_t* info, void* raw) {
  ucontext_t& context = *static_cast<ucontext_t*>(raw);
  if (signal == SIGFPE && skipDivision(context)) return;
  Fault& fault = claimFault();
  Dl_info library;
  if (dladdr(instructionOf(context), &library) && strstr(library.dli_fname, ".shader")) {
    fault.instruction = instructionOf(context) - static_cast<char*>(library.dli_fbase);
  }
  // An access to a gap is SIGSEGV on Linux, and SIGBUS on macOS.
  if (signal != SIGSEGV && signal != SIGBUS) die(FaultKind::Instruction);
  const char* address = static_cast<char*>(info->si_addr);
  dieOfAccess(fault, address, std::labs(address - stackOf(context)) < 4096 ? FaultKind::Stack : FaultKind::Address);
}

}  // namespace

void catchFaults(Ring& hostRing, const Memory& hostMemory) {
  ring = &hostRing;
  memory = &hostMemory;
  struct sigaction action{};
  action.sa_sigaction = onSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT}) sigaction(signal, &action, nullptr);
}

void prepareThreadForFaults() {
  // The handler cannot run on a stack that has overflowed.
  stack_t stack{};
  stack.ss_size = 256 << 10;
  stack.ss_sp = reserve(stack.ss_size, PROT_READ | PROT_WRITE);
  sigaltstack(&stack, nullptr);
  prepareThreadgroupMemory(memory->gapAfter());
}

const unsigned* announcedPosition(unsigned fiber) { return announced[fiber].position; }

void announceGroups(Range next) { groups = next; }

void abandonDispatch() {
  ring->complete(ring->submitted.value.load());
  for (;;) pause();
}

}  // namespace metalbook

using namespace metalbook;

void _mb_announce_thread(unsigned x, unsigned y, unsigned z) { announced[currentFiber()] = {true, {x, y, z}}; }

void _mb_report_overwritten_frame() {
  claimFault();
  die(FaultKind::LocalArray);
}

void _mb_report_address(unsigned site, const char* address) {
  Fault& fault = claimFault();
  fault.violation.site = site;
  dieOfAccess(fault, address, FaultKind::Address);
}

void _mb_report_index(unsigned slot, unsigned site, long index) {
  _mb_abi::Violation& violation = claimFault().violation;
  violation.slot = slot;
  violation.site = site;
  violation.index = index;
  die(FaultKind::Index);
}
