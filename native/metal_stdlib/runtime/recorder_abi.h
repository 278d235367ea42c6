// What a build for `kernel.debug` asks of the host. A site is a statement, and a probe is a variable or a stored value;
// kernel/msl/debug numbers both.
#pragma once

extern "C" {
// As _mb_run_fibers, but a thread that faults or runs too long ends alone. Says whether to go on to the next group.
bool _mb_record_fibers(void (*body)(const void* context, unsigned index), const void* context, unsigned count);
// False while the program's constants are computed, as its library loads.
bool _mb_is_recording();
// Gives a number for a type. `kind` is one of those in kernel/device/debug/values.ts.
unsigned _mb_record_type(char kind, unsigned size, unsigned count, unsigned element);
void _mb_record_field(unsigned owner, const char* name, unsigned offset, unsigned type);

void _mb_record_enter(unsigned site);
void _mb_record_leave();
void _mb_record_begin(unsigned site);
bool _mb_record_is_in(unsigned site);
// Records what has changed in the function's first `slots` variables. An `outcome` is 0 or 1, or -1 for none.
void _mb_record_end(unsigned site, unsigned slots, int outcome);

void _mb_record_variable(unsigned slot, unsigned probe, unsigned type, const volatile void* place);
// The place is read when the statement ends, and a value at once.
void _mb_record_store(unsigned probe, unsigned type, const volatile void* place);
void _mb_record_value(unsigned probe, unsigned type, const volatile void* value);
void _mb_record_shared(unsigned probe, unsigned type, const volatile void* place, bool is_unset);
void _mb_record_barrier();
// Fills a variable with a pattern that stands for no value.
void _mb_record_unset(const volatile void* place, unsigned long size);
}
