#include "core/units.h"

#include "core/error.h"

namespace halo {

Units lammps_units(const std::string& style) {
  // LAMMPS's own values, so that a converted model matches a converted built-in potential.
  if (style == "metal") return {1, 1, 14.399645};
  if (style == "real") return {23.060549, 1, 332.06371};
  // CODATA 2018
  if (style == "electron") return {1 / 27.211386245988, 1 / 0.529177210903, 1};
  if (style == "nano") return {160.2176634, 0.1, 230.7077552};
  throw Error("the model cannot be converted to units " + style +
              "; use units metal, real, electron or nano");
}

}  // namespace halo
