#pragma once

#include "core/neighbor_list.h"
#include "core/portable.h"

namespace halo {

/// The `count` rows that `rows` names, or where that is null those from `first` on.
struct RowList {
  const int* rows = nullptr;
  int first = 0;
  int count = 0;

  HALO_INLINE int operator[](int k) const { return rows == nullptr ? first + k : rows[k]; }
};

inline RowList owned_rows(const NeighborList& list, Part part) {
  if (part == Part::all) return {nullptr, 0, list.owned};
  if (part == Part::boundary) return {list.atoms_by_part, 0, list.boundary};
  return {list.atoms_by_part + list.boundary, 0, list.owned - list.boundary};
}

}  // namespace halo
