#pragma once

#include <string>

namespace halo {

/// A LAMMPS unit style. Multiplying by a member converts to the style's units.
struct Units {
  double electron_volt = 1;
  double angstrom = 1;
  double coulomb_constant = 0;  ///< e^2 / (4 pi eps0), in the style's energy times its length
};

/// Knows `metal`, `real`, `electron` and `nano`. Throws for the others: `lj` has no scale, and the
/// size of an atom in `si`, `cgs` or `micro` is beyond the range of float32 arithmetic.
Units lammps_units(const std::string& style);

}  // namespace halo
