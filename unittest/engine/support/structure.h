#pragma once

#include <array>
#include <vector>

namespace halo::test {

using Point = std::array<double, 3>;

/// Atoms in a periodic, orthorhombic box with a corner at the origin.
struct Structure {
  Point box{};
  std::vector<Point> x;
  std::vector<int> type;
  std::vector<int> element_of_type;  ///< as in `Atoms`
};

/// One cubic cell. `basis` is in fractions of `length`, and an atom's type is its element.
Structure cubic_cell(double length, const std::vector<Point>& basis, const std::vector<int>& types);

Structure replicated(const Structure& cell, const std::array<int, 3>& copies);

/// Moves every coordinate by a random amount of this deviation.
Structure shaken(Structure structure, double deviation, unsigned seed);

/// Atoms of random elements, scattered widely about the sites of a grid of spacing 2.1.
Structure disordered(const std::array<int, 3>& sites, int elements, unsigned seed);

}  // namespace halo::test
