// Moves a box of elements between a strided array and a row, for shaders that take any layout. Compiled here once,
// these loops cost a shader no time to build. kernel/graph/shaders/any-layout.ts calls them.
#include <cstdint>
#include <cstring>

#include "metal_stdlib/runtime/abi.h"

namespace {

using _mb_abi::Box;

long startOf(const Box& box, const long* strides) {
  long start = 0;
  for (long axis = 0; axis < box.rank; axis++) start += box.at[axis] * strides[axis];
  return start;
}

bool isDense(const Box& box, const long* strides) {
  for (long axis = 0; axis < box.rank; axis++) {
    if (box.counts[axis] > 1 && strides[axis] != box.steps[axis]) return false;
  }
  return true;
}

// Calls `line` with a position in the array and its stride, one in the row and its step, and a count.
template <class Line>
void eachLine(const Box& box, const long* strides, Line line) {
  // A short line would take longer to start than to run.
  long inner = box.rank - 1;
  for (long axis = inner - 1; axis >= 0 && box.counts[inner] < 8; axis--) {
    if (box.counts[axis] > box.counts[inner]) inner = axis;
  }
  long indices[Box::maxRank] = {};
  for (long position = startOf(box, strides), place = 0;;) {
    line(position, strides[inner], place, box.steps[inner], box.counts[inner]);
    long axis = box.rank - 1;
    for (; axis >= 0; axis--) {
      if (axis == inner) continue;
      position += strides[axis], place += box.steps[axis];
      if (++indices[axis] < box.counts[axis]) break;
      position -= strides[axis] * indices[axis], place -= box.steps[axis] * indices[axis];
      indices[axis] = 0;
    }
    if (axis < 0) return;
  }
}

template <long Size>
void copyLine(char* to, long toStep, const char* from, long fromStep, long count) {
  if (toStep == 1 && fromStep == 1) {
    std::memcpy(to, from, count * Size);
    return;
  }
#pragma GCC unroll 4
  for (long i = 0; i < count; i++) std::memcpy(to + i * toStep * Size, from + i * fromStep * Size, Size);
}

auto copierOf(long size) {
  return size == 1 ? copyLine<1> : size == 2 ? copyLine<2> : size == 4 ? copyLine<4> : copyLine<8>;
}

}  // namespace

long _mb_find_box(Box* box, long index, long rank, const long* lengths, const long* extents) {
  long size = 1;
  box->rank = rank;
  for (long axis = rank - 1; axis >= 0; axis--) {
    const uint32_t boxes = lengths[axis] == extents[axis] ? 1 : (lengths[axis] + extents[axis] - 1) / extents[axis];
    box->at[axis] = uint32_t(index) % boxes * extents[axis];
    index = uint32_t(index) / boxes;
    const long left = lengths[axis] - box->at[axis];
    box->counts[axis] = left < extents[axis] ? left : extents[axis];
    box->steps[axis] = size;
    size *= box->counts[axis];
  }
  return size;
}

void* _mb_box_in_place(const Box* box, const void* array, const long* strides, long size, void* row) {
  return isDense(*box, strides) ? const_cast<char*>(static_cast<const char*>(array)) + startOf(*box, strides) * size
                                : row;
}

void _mb_read_box(const Box* box, const void* array, const long* strides, long size, void* row) {
  eachLine(*box, strides, [=, copy = copierOf(size)](long position, long stride, long place, long step, long count) {
    copy(static_cast<char*>(row) + place * size, step, static_cast<const char*>(array) + position * size, stride,
         count);
  });
}

void _mb_write_box(const Box* box, void* array, const long* strides, long size, const void* row) {
  eachLine(*box, strides, [=, copy = copierOf(size)](long position, long stride, long place, long step, long count) {
    copy(static_cast<char*>(array) + position * size, stride, static_cast<const char*>(row) + place * size, step,
         count);
  });
}

void _mb_box_positions(const Box* box, long start, const long* strides, long* row) {
  eachLine(*box, strides, [=](long position, long stride, long place, long step, long count) {
    for (long i = 0; i < count; i++) row[place + i * step] = start + position + i * stride;
  });
}
