#pragma once

#include <algorithm>
#include <array>

namespace halo {

/// The box of a structure, on the host. Positions need not lie inside it.
struct Cell {
  /// One vector a row. That of an open direction means nothing, and may be zero.
  std::array<std::array<double, 3>, 3> vectors{};
  std::array<bool, 3> periodic{};

  /// From the C interface's arrays, [3][3] and [3].
  static Cell of(const double* vectors, const int* periodic) {
    Cell cell;
    for (std::size_t k = 0; k < 3; ++k) {
      std::copy_n(vectors + 3 * k, 3, cell.vectors[k].begin());
      cell.periodic[k] = periodic[k] != 0;
    }
    return cell;
  }
};

}  // namespace halo
