#pragma once

#include "core/cuda/totals.cuh"
#include "hipnn/cuda/heads.h"

namespace halo::hipnn::gpu {

/// All lanes of a warp call it, each with its share of a term.
__device__ __forceinline__ void add_energy(const EnergySums& sums, double energy) {
  if (sums.totals.sums == nullptr) return;
  energy = cuda::lane_sum(energy);
  if (cuda::lane_index() == 0) {
    atomicAdd(sums.totals.sums + cuda::TotalsView::kEnergy, sums.weight * energy);
  }
  for (int k = cuda::lane_index(); k < sums.members; k += cuda::kWarp) {
    atomicAdd(sums.totals.sums + cuda::TotalsView::kMembers + sums.first_member + k, energy);
  }
}

}  // namespace halo::hipnn::gpu
