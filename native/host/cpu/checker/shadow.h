// What the checker remembers of each word of memory: its last write, and two reads that nothing has ordered yet.
#pragma once

#include <algorithm>

#include "host/mapping.h"

namespace metalbook::checker {

// kernel/backends/cpu/report.ts depends on this order. A reset is an atomic store by a thread that has learnt nothing
// from any atomic, and so cannot know whether others have begun to update it. The release of a lock is not one.
enum class Kind : uint8_t { None, Read, Write, AtomicRead, AtomicUpdate, AtomicWrite, AtomicReset };

inline bool writes(Kind kind) { return kind != Kind::Read && kind != Kind::AtomicRead; }

struct Touch {
  uint32_t time;
  // Row-major in the grid.
  uint32_t thread;
  // The instruction, from the start of the shader's library. Some problems give a line of generated code, or a token.
  uint32_t site;
  // Its index in the threadgroup.
  uint16_t fiber;
  Kind kind;
};

struct Cell {
  // A plain store, a reset, or the atomic store that first gave threadgroup memory a value.
  Touch write;
  // Atomic operations stand here too, since any number of them can be unordered.
  Touch others[2];
  uint32_t initializedAt;
  bool isSplit;
};

class Shadow {
 public:
  explicit Shadow(uint64_t size) : words(cells(size / 4 + 1)), bytes(cells(size + 4)) {}

  // A word is split into bytes the first time that only part of it is touched.
  template <class Visit>
  void visit(uint64_t offset, uint64_t size, Visit visitCell) {
    for (const uint64_t end = offset + size; offset < end;) {
      Cell& word = words[offset / 4];
      if (!word.isSplit && offset % 4 == 0 && end - offset >= 4) {
        visitCell(word);
        offset += 4;
        continue;
      }
      if (!word.isSplit) std::fill_n(bytes + offset / 4 * 4, 4, word);
      word.isSplit = true;
      visitCell(bytes[offset++]);
    }
  }

 private:
  static Cell* cells(uint64_t count) {
    return reinterpret_cast<Cell*>(reserve(count * sizeof(Cell), PROT_READ | PROT_WRITE));
  }

  Cell *words, *bytes;
};

}  // namespace metalbook::checker
