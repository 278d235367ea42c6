// os_log. A message is stored as its format and its values, and kernel/device/shader-log.ts prints it.
#pragma once

#include "atomic.h"

_MB_NAMESPACE(_mb)

// Every thread sets this to the same value, so that helper functions can log too.
_mb_abi::BufferArgument log_buffer;

struct LogHeader {
  unsigned claimed, dropped, unused[2];
};

struct LogRecord {
  unsigned size, value_count, format_length, unused;
};

struct LogValue {
  unsigned kind, unused;
  ulong bits;
};

template <class T>
_MB_INLINE LogValue log_value(T value) {
  if constexpr (Floating<T>) return {0, 0, bits_as<unsigned>(float(value))};
  else return {Signed<T> ? 1u : 2u, 0, (ulong)value};
}

template <class... Values>
void append_to_log(const char* format, Values... values) {
  LogHeader& header = *reinterpret_cast<LogHeader*>(log_buffer.address);
  const unsigned room = log_buffer.length - sizeof header, count = (0 + ... + (Vector<Values> ? lanes<Values> : 1));
  unsigned length = 0;
  while (format[length] != 0) length++;
  const unsigned size = sizeof(LogRecord) + count * sizeof(LogValue) + (length + 15) / 16 * 16;
  // Once the log is full the count stays put, and so cannot wrap round.
  const bool full = *static_cast<volatile unsigned*>(&header.claimed) >= room;
  const unsigned offset = full ? room : fetch_and_update<Update::add>(&header.claimed, size);
  if (offset + size > room) return void(fetch_and_update<Update::add>(&header.dropped, 1u));

  LogRecord* record = reinterpret_cast<LogRecord*>(log_buffer.address + sizeof header + offset);
  LogValue* next = reinterpret_cast<LogValue*>(record + 1);
  const auto add = [&]<class T>(T value) {
    for (int i = 0; i < (Vector<T> ? lanes<T> : 1); i++) *next++ = log_value(lane(value, i));
  };
  (add(values), ...);
  for (unsigned i = 0; i < length; i++) reinterpret_cast<char*>(next)[i] = format[i];
  *record = {size, count, length, 0};
}

_MB_END

_MB_NAMESPACE(metal)

struct os_log {
  constexpr os_log(const char*, const char*) {}

#define _MB_LOG_LEVEL(name)                               \
  template <class... Values>                              \
  void name(const char* format, Values... values) const { \
    _mb::append_to_log(format, values...);                \
  }
  _MB_LOG_LEVEL(log)
  _MB_LOG_LEVEL(log_debug)
  _MB_LOG_LEVEL(log_info)
  _MB_LOG_LEVEL(log_error)
  _MB_LOG_LEVEL(log_fault)
};

constexpr os_log os_log_default("", "");

_MB_END
