// What kind of machine the stand-in is, from the variables that stand-in.js sets.
#pragma once

#include <cstdlib>
#include <string>

inline long trait(const char* name, long otherwise) {
  const char* given = getenv((std::string("STAND_IN_") + name).c_str());
  return given ? atol(given) : otherwise;
}
