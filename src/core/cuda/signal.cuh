#pragma once

#include "core/cuda/signal.h"

namespace halo::cuda {

/// All threads call it after their work. It is true for one, which after a fence sees what all have
/// written. `ended` is zero before and after the kernel.
__device__ __forceinline__ bool ends_kernel(unsigned* ended) {
  __syncthreads();
  if (threadIdx.x != 0) return false;
  __threadfence();
  return atomicInc(ended, gridDim.x - 1) == gridDim.x - 1;
}

/// For the thread that `ends_kernel(signal.ended)`.
__device__ __forceinline__ void raise(const SignalView& signal) {
  __threadfence_system();
  *signal.raised = signal.number;
}

}  // namespace halo::cuda
