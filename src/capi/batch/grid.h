#pragma once

#include <array>

#include "core/portable.h"

namespace halo::batch {

/// One direction in which a structure is cut into bins.
struct Axis {
  Vec3<double> vector{};      ///< of the cell; zero for an open direction
  Vec3<double> reciprocal{};  ///< x . reciprocal counts cells, or bins in an open direction
  int bins = 0;               ///< in a cell; 0 for an open direction, whose bins have no end
  int reach = 1;              ///< bins to each side that can hold a neighbour
};

/// A structure's bins, and its place among the atoms that are evaluated together.
struct Grid {
  std::array<Axis, 3> axes;
  int first_atom = 0;
  int atoms = 0;
};

/// `cell` is [3][3] and `periodic` is [3]. The vectors of open directions play no part. Throws an
/// `Error` for a cell that is singular, or far thinner than the cutoff.
std::array<Axis, 3> make_axes(const double* cell, const int* periodic, double cutoff);

}  // namespace halo::batch
