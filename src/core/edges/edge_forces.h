// The last stage of a many-body model on the host: edge gradients to forces and virials, by the
// rules of core/edges/edge_tally.h.
#pragma once

#include <array>
#include <cstddef>

#include "core/edges/graph.h"
#include "core/memory/buffer.h"

namespace halo {

class EdgeForces {
 public:
  explicit EdgeForces(int threads = 1) : threads_(threads) {}

  /// `gradient` is dE/dd, as [edges][3] of float or double. For the edges of one part's centres,
  /// adds to the forces and to the per-atom virials that are requested, and returns their virial.
  /// Where no totals are requested, that is only NaN for a gradient that is not finite, and else
  /// zero.
  template <class S, class T>
  std::array<double, 6> add(const SpatialGraph<S>& graph, const NeighborList& list,
                            const T* gradient, const Request& request, Part part = Part::all);

  std::size_t memory_bytes() const { return forces_.bytes(); }

 private:
  int threads_;
  Buffer<PaddedVec3> forces_;  ///< [threads][rows]
};

}  // namespace halo
