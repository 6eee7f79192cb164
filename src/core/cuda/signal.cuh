#pragma once

#include "core/cuda/signal.h"

namespace halo::cuda {

/// One thread of each thread block calls it, after a barrier behind the block's work. It is true
/// for one, which after a fence sees what all have written. `ended` is zero before and after the
/// kernel.
__device__ __forceinline__ bool is_last_block(unsigned* ended) {
  const unsigned last = gridDim.x * gridDim.y * gridDim.z - 1;
  __threadfence();
  return atomicInc(ended, last) == last;
}

/// The same for all threads, at the end of their work.
__device__ __forceinline__ bool ends_kernel(unsigned* ended) {
  __syncthreads();
  return threadIdx.x == 0 && is_last_block(ended);
}

/// For the thread that was last to count in `signal.ended`.
__device__ __forceinline__ void raise(const SignalView& signal) {
  __threadfence_system();
  *signal.raised = signal.number;
}

}  // namespace halo::cuda
