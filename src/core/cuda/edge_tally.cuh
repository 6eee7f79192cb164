// Forces and virials by core/edge_tally.h, for kernels that give each atom a warp and each of its
// edges a lane. No gradient is stored: a kernel adds its share as soon as it has it.
#pragma once

#include "core/cuda/graph.h"
#include "core/cuda/totals.cuh"
#include "core/edge_tally.h"

namespace halo::cuda {

/// One for each warp. All lanes make every call.
template <class T>
class EdgeTally {
 public:
  struct Shared {
    struct alignas(16) {
      T along[3];
      int other;
    } force[kWarp];
    double virial[6];
  };

  /// Which end of its edges the warp's atom is. The centroid virial goes to the neighbour.
  enum End : bool { kCentre, kNeighbor };

  __device__ __forceinline__ EdgeTally(const ForceTarget& target, const NeighborList& list,
                                       Shared& shared)
      : target_(target), list_(list), shared_(shared) {
    if (lane_index() < 6) shared.virial[lane_index()] = 0;
  }

  /// Takes the force that each lane's edge puts on the atom in `row`.
  __device__ __forceinline__ void add(int row, End end, bool has_edge, const Edge<T>& edge,
                                      const Vec3<T>& force) {
    const int other = has_edge ? list_.atom_in(edge.row) : -1;
    shared_.force[lane_index()] = {{force.x, force.y, force.z}, other};
    __syncwarp();
    // Adjacent lanes add one atom's x, y and z, which then travel as one request.
    const int axis = lane_index() % 4;
#pragma unroll
    for (int k = lane_index() / 4; k < kWarp; k += kWarp / 4) {
      const int atom = shared_.force[k].other;
      if (atom < 0 || axis == 3) continue;
      const double value = target_.scale * shared_.force[k].along[axis];
      sum_ += value;
      add_atomically(target_.tallies.force + 3L * atom + axis, -value);
    }
    if (target_.wants_virial()) {
      add_virial(target_, shared_.virial, list_.atom_in(row), other, end, edge.d, force);
    }
    __syncwarp();
  }

  /// Call after an atom's last edges.
  __device__ __forceinline__ void end_atom(int row) {
    const double total = lane_sum<4>(sum_);
    sum_ = 0;
    if (lane_index() >= 3 || total == 0) return;
    report_unless_finite(target_.totals, total);
    add_atomically(target_.tallies.force + 3L * list_.atom_in(row) + lane_index(), total);
  }

  /// Call after the last atom. Atomics on one address queue up, so a warp adds its virial once.
  __device__ __forceinline__ void end_warp() const {
    if (target_.totals.sums == nullptr || lane_index() >= 6) return;
    add_atomically(target_.totals.sums + TotalsView::kVirial + lane_index(),
                   shared_.virial[lane_index()]);
  }

 private:
  /// Most steps ask for no virial, so it stays out of the kernels' registers.
  __device__ __noinline__ static void add_virial(const ForceTarget& target, double* total, int own,
                                                 int other, End end, Vec3<T> d, Vec3<T> force) {
    const Tallies& tallies = target.tallies;
    const double scale = target.scale;
    double w[9] = {};
    if (other >= 0) {
      add_edge_virial<9, double>({d.x, d.y, d.z},
                                 {scale * force.x, scale * force.y, scale * force.z}, w);
    }
#pragma unroll
    for (int c = 0; c < 9; ++c) {
      if (tallies.centroid_virial != nullptr && other >= 0) {
        add_atomically(tallies.centroid_virial + 9L * (end == kCentre ? other : own) + c, w[c]);
      }
      if (c >= 6) continue;
      const double sum = lane_sum(w[c]);
      if (lane_index() == c) total[c] += sum;
      if (tallies.virial == nullptr) continue;
      if (other >= 0) add_atomically(tallies.virial + 6L * other + c, w[c] / 2);
      if (lane_index() == c) add_atomically(tallies.virial + 6L * own + c, sum / 2);
    }
  }

  const ForceTarget& target_;
  const NeighborList& list_;
  Shared& shared_;
  double sum_ = 0;  ///< of this lane's axis
};

}  // namespace halo::cuda
