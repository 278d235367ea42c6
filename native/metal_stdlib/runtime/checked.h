// What a build for the checker tells it of barriers. A `line` is one of generated code, and so names one token of the
// source, however often the compiler copies or merges the instructions. `flags` are mem_flags.
#pragma once

extern "C" {
void _mb_checked_barrier(unsigned line, unsigned flags);
void _mb_checked_lane_barrier(unsigned line, unsigned flags);
// Adds a step to the thread's path through branches and loops, and gives the path as it was.
unsigned long _mb_checked_enter(unsigned line);
void _mb_checked_leave(unsigned long path);
void _mb_checked_texture(const void* pixels);
}
