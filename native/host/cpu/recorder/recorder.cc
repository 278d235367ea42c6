#include "host/cpu/recorder/recorder.h"

#include <dlfcn.h>
#include <setjmp.h>

#include <algorithm>
#include <string>

#include "host/cpu/faults.h"
#include "host/cpu/threadgroup-memory.h"
#include "metal_stdlib/runtime/recorder_abi.h"

namespace metalbook::recorder {
namespace {

// A record's first word has its tag in the low bits, and a site or a probe in the rest.
enum class Tag : uint32_t { End, EndFalse, EndTrue, Enter, Leave, Stop, Value, Barrier };
constexpr unsigned tagBits = 4;

constexpr size_t largestValue = 1024, deepestCall = 100, mostSnapshotBytes = 32 << 20;
// As a float it is a signalling NaN, which arithmetic turns into another. So only a copy of no value is no value.
constexpr uint16_t unsetPattern = 0x7fa5;

struct Region {
  const char* start;
  uint64_t length;

  bool holds(const char* place, size_t size) const { return place >= start && place + size <= start + length; }
};

struct Probe {
  uint32_t number = 0, type = 0;
  // Null for a value that was copied at once.
  const char* place = nullptr;
  // What the log last heard of it.
  std::string bytes;
  bool isNew = false;
};

struct Frame {
  uint32_t site;
  bool isOpen;
  size_t firstSlot, endSlot, firstNote;
};

struct Thread {
  // Of 32-bit words.
  std::string log;
  std::vector<Frame> frames;
  // The variables of all its frames. Those past the last frame's end keep their storage for the next call.
  std::vector<Probe> slots;
  // What the open statements have stored or computed.
  std::vector<Probe> notes;
  uint32_t statements, barriers;
  std::string fault;
  const char* stackTop;
  sigjmp_buf exit;

  void add(uint32_t word) { log.append(reinterpret_cast<const char*>(&word), sizeof word); }
  void add(Tag tag, uint32_t number) { add(number << tagBits | uint32_t(tag)); }

  void add(const Probe& probe) {
    const size_t words = (probe.bytes.size() + 3) / 4;
    add(Tag::Value, probe.number);
    add(probe.type << 12 | words);
    log += probe.bytes;
    if (probe.bytes.size() % 4 != 0) log.append(4 * words - probe.bytes.size(), '\0');
  }

  [[noreturn]] void stop() {
    add(Tag::Stop, frames.back().site);
    siglongjmp(exit, 1);
  }
};

struct Recorder {
  Limits limits;
  std::vector<bool> isSought;
  bool isFound = false, wasCut = false, isRunning = false;
  uint64_t groups = 0, statements = 0;
  std::vector<Region> buffers;
  Region arguments;
  std::string types;
  std::vector<uint32_t> sizes{0};

  void (*body)(const void*, unsigned);
  std::vector<Thread> threads;
  // The threadgroup arguments, then each threadgroup variable. A snapshot is these, end to end.
  std::vector<Region> blocks;
  std::vector<uint64_t> shared;
  std::vector<std::string> snapshots;
  size_t snapshotBytes;

  // A reference may stand outside its buffer, as long as the shader does not use it there.
  bool canRead(const Thread& thread, const char* place, size_t size) const {
    const auto* stack = static_cast<const char*>(__builtin_frame_address(0));
    const auto holds = [&](const Region& region) { return region.holds(place, size); };
    Dl_info table;
    return holds({stack, uint64_t(thread.stackTop - stack)}) || holds(arguments) ||
           std::any_of(buffers.begin(), buffers.end(), holds) || std::any_of(blocks.begin(), blocks.end(), holds) ||
           dladdr(place, &table);
  }

  size_t shownSize(uint32_t type) const { return sizes[type] <= largestValue ? sizes[type] : 0; }
};

Recorder* state;

Thread& current() { return state->threads[currentFiber()]; }
const char* bytesAt(const volatile void* place) {
  return const_cast<const char*>(static_cast<const volatile char*>(place));
}

template <class T>
std::string bytesOf(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

void runThread(const void* context, unsigned index) {
  Thread& thread = state->threads[index];
  thread.stackTop = static_cast<const char*>(__builtin_frame_address(0));
  if (sigsetjmp(thread.exit, 1) == 0) state->body(context, index);
}

}  // namespace

void configure(Limits limits, const std::vector<uint32_t>& sought) {
  state = new Recorder();
  state->limits = limits;
  for (uint32_t site : sought) {
    if (state->isSought.size() <= site) state->isSought.resize(site + 1);
    state->isSought[site] = true;
  }
}

void begin(const char* arguments, uint32_t bufferCount) {
  if (!state) return;
  state->arguments = {arguments, maxArgumentBytes};
  const _mb_abi::BufferArgument* buffers = bufferArguments(const_cast<char*>(arguments));
  for (uint32_t slot = 0; slot < bufferCount; slot++)
    state->buffers.push_back({buffers[slot].address, buffers[slot].length});
}

bool isInThread() { return state && state->isRunning; }

void abandonThread(const Fault& fault) {
  current().fault.assign(reinterpret_cast<const char*>(&fault), sizeof fault);
  current().stop();
}

// kernel/backends/cpu/recording.ts takes it apart.
Message report() {
  std::vector<uint64_t> summary{state->groups, state->isFound, state->wasCut, state->threads.size()};
  Message message{{bytesOf(summary), state->types, bytesOf(state->buffers), bytesOf(state->shared)}};
  for (Thread& thread : state->threads) {
    message.fields.push_back(std::move(thread.log));
    message.fields.push_back(thread.fault);
  }
  for (std::string& snapshot : state->snapshots) message.fields.push_back(std::move(snapshot));
  return message;
}

}  // namespace metalbook::recorder

using namespace metalbook;
using namespace metalbook::recorder;

bool _mb_record_fibers(void (*body)(const void*, unsigned), const void* context, unsigned count) {
  state->groups++;
  state->body = body;
  state->threads.resize(count);
  for (Thread& thread : state->threads) {
    thread.log.clear();
    // Fresh pages are much of a long run's time, and a log that grows would touch twice as many.
    thread.log.reserve(std::min<size_t>(state->limits.bytes, 256 << 10));
    thread.notes.clear();
    thread.fault.clear();
    thread.frames.assign(1, Frame{});
    thread.statements = thread.barriers = 0;
  }
  const ThreadgroupSlot& arguments = threadgroupSlot(0);
  _mb_record_unset(arguments.start, arguments.size);
  state->blocks.assign(1, {arguments.start, arguments.size});
  state->shared.clear();
  state->snapshots.clear();
  state->snapshotBytes = 0;
  state->isRunning = true;
  _mb_run_fibers(runThread, context, count);
  state->isRunning = false;
  return !state->isFound && state->statements <= state->limits.search;
}

bool _mb_is_recording() { return isInThread(); }

unsigned _mb_record_type(char kind, unsigned size, unsigned count, unsigned element) {
  state->types += kind;
  for (unsigned number : {size, count, element}) state->types += ' ' + std::to_string(number);
  state->types += '\n';
  state->sizes.push_back(size);
  return state->sizes.size() - 1;
}

void _mb_record_field(unsigned owner, const char* name, unsigned offset, unsigned type) {
  state->types += '.';
  for (unsigned number : {owner, offset, type}) state->types += ' ' + std::to_string(number);
  state->types += std::string(" ") + name + '\n';
}

void _mb_record_enter(unsigned site) {
  Thread& thread = current();
  if (thread.frames.size() > deepestCall) thread.stop();
  const Frame caller = thread.frames.back();
  thread.add(Tag::Enter, caller.site);
  thread.add(site);
  thread.frames.push_back({site, false, caller.endSlot, caller.endSlot, thread.notes.size()});
}

void _mb_record_leave() {
  current().add(Tag::Leave, 0);
  current().frames.pop_back();
}

void _mb_record_begin(unsigned site) {
  Thread& thread = current();
  thread.frames.back().site = site;
  thread.frames.back().isOpen = true;
  state->statements++;
  if (++thread.statements > state->limits.statements || thread.log.size() > state->limits.bytes ||
      state->snapshotBytes > mostSnapshotBytes) {
    state->wasCut = true;
    thread.stop();
  }
  state->isFound |= site < state->isSought.size() && state->isSought[site];
}

bool _mb_record_is_in(unsigned site) {
  const Frame& frame = current().frames.back();
  return frame.isOpen && frame.site == site;
}

void _mb_record_end(unsigned site, unsigned slots, int outcome) {
  Thread& thread = current();
  Frame& frame = thread.frames.back();
  frame.isOpen = false;
  for (size_t slot = frame.firstSlot; slot < std::min(frame.firstSlot + slots, frame.endSlot); slot++) {
    Probe& variable = thread.slots[slot];
    const size_t size = variable.bytes.size();
    if (!variable.isNew && (size == 0 || memcmp(variable.bytes.data(), variable.place, size) == 0)) continue;
    variable.isNew = false;
    if (size > 0) memcpy(variable.bytes.data(), variable.place, size);
    thread.add(variable);
  }
  for (size_t index = frame.firstNote; index < thread.notes.size(); index++) {
    Probe& note = thread.notes[index];
    if (note.place) note.bytes.assign(note.place, state->shownSize(note.type));
    thread.add(note);
  }
  thread.notes.resize(frame.firstNote);
  thread.add(outcome < 0 ? Tag::End : outcome ? Tag::EndTrue : Tag::EndFalse, site);
}

void _mb_record_variable(unsigned slot, unsigned probe, unsigned type, const volatile void* place) {
  Thread& thread = current();
  Frame& frame = thread.frames.back();
  const size_t index = frame.firstSlot + slot;
  if (thread.slots.size() <= index) thread.slots.resize(index + 1);
  // A switch may jump over declarations.
  for (; frame.endSlot <= index; frame.endSlot++) {
    thread.slots[frame.endSlot].bytes.clear();
    thread.slots[frame.endSlot].isNew = false;
  }
  Probe& variable = thread.slots[index];
  const size_t size = state->shownSize(type);
  variable.number = probe;
  variable.place = bytesAt(place);
  variable.type = size > 0 && state->canRead(thread, variable.place, size) ? type : 0;
  variable.bytes.resize(variable.type ? size : 0);
  variable.isNew = true;
}

void _mb_record_store(unsigned probe, unsigned type, const volatile void* place) {
  if (state->shownSize(type) > 0) current().notes.push_back({probe, type, bytesAt(place), {}, false});
}

void _mb_record_value(unsigned probe, unsigned type, const volatile void* value) {
  const size_t size = state->shownSize(type);
  if (size > 0) current().notes.push_back({probe, type, nullptr, {bytesAt(value), size}, false});
}

void _mb_record_shared(unsigned probe, unsigned type, const volatile void* place, bool isUnset) {
  const char* start = bytesAt(place);
  const auto address = reinterpret_cast<uint64_t>(start);
  for (size_t at = 0; at < state->shared.size(); at += 4) {
    if (state->shared[at + 2] == address) return;
  }
  const Region arguments = state->blocks[0];
  uint64_t offset = start - arguments.start;
  if (!arguments.holds(start, 0)) {
    offset = 0;
    for (const Region& block : state->blocks) offset += block.length;
    state->blocks.push_back({start, state->sizes[type]});
    if (isUnset) _mb_record_unset(start, state->sizes[type]);
  }
  state->shared.insert(state->shared.end(), {probe, type, address, offset});
}

// The first thread to go on finds the memory as all the threads left it.
void _mb_record_barrier() {
  Thread& thread = current();
  if (thread.barriers == state->snapshots.size()) {
    std::string& snapshot = state->snapshots.emplace_back();
    for (const Region& block : state->blocks) snapshot.append(block.start, block.length);
    state->snapshotBytes += snapshot.size();
  }
  thread.add(Tag::Barrier, thread.barriers++);
}

void _mb_record_unset(const volatile void* place, unsigned long size) {
  char* bytes = const_cast<char*>(bytesAt(place));
  for (size_t at = 0; at < size; at++) bytes[at] = char(unsetPattern >> at % 2 * 8);
}
