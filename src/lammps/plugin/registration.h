// LAMMPS's public C interface for registering a style. The wheel ships no header for it, so it is
// declared here, and checked against the header wherever there is one.
#pragma once

#include <cstddef>

#include "lammps/plugin/styles.h"

#if __has_include("lammpsplugin.h")
#include "lammpsplugin.h"
#endif

namespace halo::lammps {

struct Registration {
  const char* lammps_version;
  const char* kind;
  const char* name;
  const char* info;
  const char* author;
  Creator creator;
  void* library;
};

using Register = void (*)(Registration*, void* lmp);

#if __has_include("lammpsplugin.h")
static_assert(sizeof(Registration) == sizeof(lammpsplugin_t) &&
                  offsetof(Registration, name) == offsetof(lammpsplugin_t, name) &&
                  offsetof(Registration, creator) == offsetof(lammpsplugin_t, creator),
              "This LAMMPS registers plugins in a way that pair_halo does not know");
#endif

}  // namespace halo::lammps
