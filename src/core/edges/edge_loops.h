// The host's loops over the edges of one centre, which exist once for each SIMD level. A vector
// holds the three components of one edge.
#pragma once

#include <cstdint>

#include "core/portable.h"
#include "core/simd/simd_level.h"

namespace halo {

/// A position or a force, padded with zero to a vector.
struct alignas(32) PaddedVec3 {
  Vec3<double> value;
  double padding = 0;
};

struct SearchedAtoms {
  /// Those that the model must not see are infinitely far, and so is one more, `nowhere`.
  const PaddedVec3* position;
  const int* row;
  int nowhere;
  double cutoff_squared;
};

struct FoundEdges {
  int edges;
  double closest_squared;  ///< in the skin too; 0 if some distance is NaN
};

template <class S, class T>
struct CentreGradients {
  int count;
  const int* neighbor;
  const Vec3<S>* separation;
  const T* gradient;  ///< [count][3]
};

HALO_SIMD_DECLARE(
    /// `entries` are those of a `NeighborList`. Needs room for four edges more than are listed.
    template <class T>
    FoundEdges find_edges(const SearchedAtoms& atoms, int centre, const int* entries,
                          std::int64_t stride, int listed, int* neighbor, Vec3<T>* separation);

    /// Adds to the neighbours' `force`, by row, and to `virial` unless it is null. Returns the
    /// force on the centre.
    template <class S, class T> Vec3<double> add_edge_forces(const CentreGradients<S, T>& edges,
                                                             PaddedVec3* force, double* virial);)

}  // namespace halo
