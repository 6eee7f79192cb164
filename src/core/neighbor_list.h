#pragma once

#include <cstdint>

#include "core/portable.h"

namespace halo {

/// Owned atoms are on the *boundary* if they list a ghost row, or if their own row is sent through
/// the halo. The others are *interior*, and can be computed while messages are under way.
enum class Part : std::uint8_t { all, boundary, interior };

/// A borrowed view of a full neighbour list, skin included. Its arrays lie in the memory of the
/// evaluator's device and stay valid until the next list is set.
///
/// *Atoms* are numbered as the host program does: owned ones first, then ghosts. *Rows* number what
/// a model stores per atom: an owned atom's row is its index; a ghost that is an image of an owned
/// atom may be *folded* onto that atom's row; the other ghosts' rows come after them. The images of
/// one atom may share a row, and a ghost that is in no list may have none.
///
/// The list must be symmetric. Where owned atom i lists an atom whose row is that of owned atom j,
/// j lists an atom with i's row at the opposite separation. The pair terms and the GPU kernels
/// rely on this.
struct NeighborList {
  static constexpr int kNoRow = -1;

  int owned = 0;
  int atoms = 0;
  int rows = 0;
  const int* row_of_atom = nullptr;  ///< [atoms]; null when each atom's row is its index
  const int* atom_of_row = nullptr;  ///< [rows]; null when `row_of_atom` is

  int centres = 0;              ///< owned atoms that have a list; the others have no neighbours
  const int* centre = nullptr;  ///< [centres]
  const int* count = nullptr;   ///< by atom; defined for the centres only

  /// [owned]: the `boundary` atoms of the boundary and then the interior; on the host, each in
  /// rising order. Null when the owned atoms are not split; they then all count as boundary.
  const int* atoms_by_part = nullptr;
  int boundary = 0;

  /// Either a pointer for each atom (host lists only) ...
  const int* const* first = nullptr;
  /// ... or, where `first` is null, a strided table.
  const int* table = nullptr;
  std::int64_t atom_stride = 0;
  std::int64_t slot_stride = 0;

  /// The host program keeps bond and history flags above these bits.
  static constexpr int kIndexMask = 0x1FFFFFFF;

  HALO_INLINE int neighbor(int atom, int slot) const {
    return kIndexMask &
           (first != nullptr ? first[atom][slot] : table[atom * atom_stride + slot * slot_stride]);
  }

  HALO_INLINE int row(int atom) const {
    return atom < owned || row_of_atom == nullptr ? atom : row_of_atom[atom];
  }

  HALO_INLINE int atom_in(int row_index) const {
    return row_index < owned || atom_of_row == nullptr ? row_index : atom_of_row[row_index];
  }

  /// The atom that takes the forces and tallies of `atom`: the one that stands for its row.
  HALO_INLINE int target(int atom) const { return atom_in(row(atom)); }
};

}  // namespace halo
