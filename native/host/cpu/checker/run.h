// What the parts of the checker share: the dispatch that runs, its clock, and what has been found so far.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "host/cpu/checker/shadow.h"
#include "metal_stdlib/runtime/abi.h"

namespace metalbook::checker {

// kernel/backends/cpu/report.ts depends on this order, and knows what kind of `site` each has.
enum class Problem : uint32_t {
  OutOfBounds,
  RaceInGroup,
  RaceBetweenGroups,
  Uninitialized,
  DivergentBarrier,
  TexelOutside,
  LocalOutOfBounds,
  UnsetLocal,
  InactiveLane,
  Subscript,
  Misaligned,
  DivisionByZero,
  MissingReturn,
};

struct Finding {
  Problem problem;
  // For a thread's own variable, the token that declares it.
  uint32_t memory;
  // In bytes. For a thread's own variable and for a subscript, in elements.
  int64_t offset;
  Touch touch, other;
  // For a race, the line of a barrier that lies between but lacks the flag for this memory, or zero.
  uint32_t barrier = 0;
  // A length and an element's used size; an alignment; a lane and its group's width; or a texel and its texture's size.
  std::array<int64_t, 6> details = {};
};

// The smallest box that holds some threads' positions.
struct Box {
  unsigned low[3] = {~0u, ~0u, ~0u}, high[3] = {};

  void add(const unsigned* position) {
    for (int axis = 0; axis < 3; axis++) {
      low[axis] = std::min(low[axis], position[axis]);
      high[axis] = std::max(high[axis], position[axis]);
    }
  }
};

extern const _mb_abi::Grid* grid;
// Where the shader is loaded.
extern const char* library;
// It moves on whenever threads meet.
extern uint32_t now;
// How many things need to hear of accesses to the stack: variables that lack a value, and a race that may be harmless.
extern uint32_t stackWatchers;

// Of the running thread.
Touch touchAt(uint32_t site, Kind kind);
Touch touchAt(const void* instruction, Kind kind);
uint32_t threadNumber(unsigned fiber);

void note(const Finding& finding);
// Each with its repeats folded into it.
std::vector<Finding> firstFindings();
std::string findingsAsJson();

template <class Items, class Write>
std::string jsonList(const Items& items, Write write) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ",") + write(item);
  return "[" + text + "]";
}

template <class Numbers = std::vector<int64_t>>
std::string jsonNumbers(const Numbers& numbers) {
  return jsonList(numbers, [](int64_t number) { return std::to_string(number); });
}

inline std::string json(const Box& box) {
  return "\"low\":" + jsonNumbers(box.low) + ",\"high\":" + jsonNumbers(box.high);
}

}  // namespace metalbook::checker
