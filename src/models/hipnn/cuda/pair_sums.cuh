// A pair term of one atom, summed by a warp.
#pragma once

#include "core/cuda/totals.cuh"
#include "models/hipnn/cuda/term_kernels.h"

namespace halo::hipnn::gpu {

using namespace halo::cuda;

/// Adds the warp's sum of `value` to the energies that `share` names. All lanes call it.
__device__ __forceinline__ void add_energy(const TotalsView& totals, const Share& share,
                                           double value) {
  report_unless_finite(totals, value);
  if (totals.sums == nullptr || share.members.begin == share.members.end) return;
  value = lane_sum(value);
  if (lane_index() == 0) atomicAdd(totals.sums + TotalsView::kEnergy, share.weight * value);
  for (int k = share.members.begin + lane_index(); k < share.members.end; k += kWarp) {
    atomicAdd(totals.sums + TotalsView::kMembers + k, value);
  }
}

/// Adds the term's energy, force, virial and dE/dq (`PairSums`) to owned atom `i`, with a lane for
/// each list entry. It reads the list and not the edges, since a pair term may reach beyond the
/// networks' cutoff. All lanes call it.
template <class T, class Term>
__device__ __forceinline__ void add_pairs_of(int i, const TermJob<T>& job, const Term& term,
                                             const Potentials<T>& potentials) {
  const GraphView<T>& graph = job.graph;
  PairSums pairs;
  bool has_pairs = false;
  for (std::int64_t slot = graph.first_slot[i] + lane_index(); slot < graph.first_slot[i + 1];
       slot += kWarp) {
    Pair pair;
    if (!pair.find(graph.list, job.atoms, i, graph.listed_atom[slot], term.cutoff)) continue;
    pairs.add(pair, term(pair));
    has_pairs = true;
  }
  if (!__any_sync(kAllLanes, has_pairs)) return;
  double* const sums = job.totals.sums;
  pairs.tally(job.tallies, i, sums == nullptr ? nullptr : sums + TotalsView::kVirial,
              job.share.weight, [](double* to, double value) { add_warp_sum(to, value); });
  report_unless_finite(job.totals, pairs.force[0] + pairs.force[1] + pairs.force[2]);
  add_energy(job.totals, job.share, pairs.energy);
  const auto add_to = [&](const MatrixView<T>& sums, double value) {
    if (sums.data == nullptr) return;
    value = lane_sum(value);
    if (lane_index() == 0) *sums[i] += T(value);
  };
  add_to(potentials.grad_charges, pairs.potential);
  add_to(potentials.moments.along[0], pairs.moment.x);
  add_to(potentials.moments.along[1], pairs.moment.y);
  add_to(potentials.moments.along[2], pairs.moment.z);
}

}  // namespace halo::hipnn::gpu
