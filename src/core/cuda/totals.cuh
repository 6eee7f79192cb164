#pragma once

#include "core/cuda/totals.h"
#include "core/cuda/warp.cuh"

namespace halo::cuda {

/// The first fault stays: forces that are not finite soon lead to positions that are not.
__device__ __forceinline__ void report_fault(const TotalsView& totals, std::uint64_t fault) {
  if (*totals.fault == 0) *totals.fault = fault;
}

__device__ __forceinline__ void report_bad_pair(const TotalsView& totals, int first, int second) {
  report_fault(totals, std::uint64_t(first + 1) << 32 | static_cast<unsigned>(second + 1));
}

/// Takes a sum of results. It touches memory only at a fault, so it serves every step.
__device__ __forceinline__ void report_unless_finite(const TotalsView& totals, double sum) {
  if (!isfinite(sum)) report_fault(totals, TotalsView::kNotFinite);
}

/// Adds the sum of `value` over the warp to `*total`. All lanes call it.
__device__ __forceinline__ void add_warp_sum(double* total, double value) {
  value = lane_sum(value);
  if (lane_index() == 0 && value != 0) add_atomically(total, value);
}

/// All lanes call it, each with its closest distance or infinity.
__device__ __forceinline__ void report_closest(const TotalsView& totals, double distance) {
  for (int bit = 1; bit < kWarp; bit *= 2) {
    distance = fmin(distance, __shfl_xor_sync(kAllLanes, distance, bit));
  }
  // Positive doubles are ordered as their bits are.
  using Bits = unsigned long long;
  auto* closest = reinterpret_cast<Bits*>(totals.sums + TotalsView::kClosest);
  const Bits bits = ~static_cast<Bits>(__double_as_longlong(distance));
  if (lane_index() == 0 && bits > __ldcg(closest)) atomicMax(closest, bits);
}

}  // namespace halo::cuda
