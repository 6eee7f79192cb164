#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/neighbor_list.h"

namespace halo {

/// Turns pairs with cell shifts into the engine's list: each periodic image in use becomes a ghost
/// that is folded onto its owner, so that no halo is needed.
class ImageList {
 public:
  /// `ends` is [pairs][2] and `shifts` is [pairs][3], as `halo_set_pairs` takes them.
  ImageList(int owned, std::size_t pairs, const int* ends, const int* shifts);

  int owned() const { return static_cast<int>(count_.size()); }
  int atoms() const { return static_cast<int>(owner_.size()); }
  int owner(int atom) const { return owner_[atom]; }

  /// Valid while this object lives and is not moved.
  NeighborList view() const;

  /// Fills `x` [atoms][3] from the owned atoms' positions and the cell's rows.
  void place(const double* positions, const double* cell, double* x) const;

 private:
  std::vector<int> owner_;                  ///< [atoms]
  std::vector<std::array<int, 3>> shifts_;  ///< [atoms]
  std::vector<int> count_;                  ///< [owned]
  std::vector<int> neighbors_;              ///< [pairs], grouped by centre
  std::vector<const int*> first_;           ///< [owned], into `neighbors_`
};

}  // namespace halo
