// Switching between stacks. swapcontext would add a system call to every switch.
#pragma once

// Saves the caller's registers on its stack, stores that stack in `from`, and resumes `to`.
// The label keeps Mach-O from putting an underscore before its name.
extern "C" void metalbook_switch(void** from, void* to) asm("metalbook_switch");

namespace metalbook {

// A stack that, once switched to, calls `entry`, which must not return.
void* prepareContext(char* top, void (*entry)());

}  // namespace metalbook
