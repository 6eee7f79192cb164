#pragma once

#include "core/evaluator.h"
#include "core/parallel.h"

namespace halo {

/// An owner can tell which rows a reader needs, since it lists the reader's atoms in turn.
struct Neighborhood {
  NeighborList list;
  Atoms atoms;
  Device device = Device::cpu;
  double reach = 0;

  /// Looks at every `stride`th entry of the atom's list, for one of the reader's within reach.
  HALO_INLINE bool is_needed(int atom, Range ghost_rows, int first, int stride) const {
    constexpr double kMargin = 1 + 1e-6;         // the reader rounds its distances differently
    if (list.centres < list.owned) return true;  // this atom may have no list
    const int count = list.count[atom];
    for (int k = first; k < count; k += stride) {
      const int other = list.neighbor(atom, k);
      if (other < list.owned) continue;
      const int ghost_row = list.row(other) - list.owned;
      if (ghost_row < ghost_rows.begin || ghost_row >= ghost_rows.end) continue;
      const Vec3<double> d = atoms.separation(atom, other);
      if (dot(d, d) < kMargin * reach * reach) return true;
    }
    return false;
  }
};

}  // namespace halo
