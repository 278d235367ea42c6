// What the stand-in driver and the kernels that it runs agree on.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;
unsigned standInLane();
unsigned standInActiveLanes();
// Waits for the lanes in `mask` that have not exited, and gives the word that each of the warp's lanes brought.
const unsigned* standInMeet(unsigned mask, unsigned word);
void standInBarrier();
bool standInIsOnStack(const void* address);
[[noreturn]] void standInExit();
[[noreturn]] void standInFault(int error);
void standInRunGrid(void (*entry)(const void*), const void* arguments, dim3 grid, dim3 block);
}
