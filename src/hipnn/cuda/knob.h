#pragma once
#include <cstdlib>
inline int knob(const char* name, int usual) {
  const char* value = std::getenv(name);
  return value == nullptr ? usual : std::atoi(value);
}
