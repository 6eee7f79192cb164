// HIP-HOP-NN: from the tensors of a chunk's centres to their invariants, and back.
#pragma once

#include "models/hipnn/cuda/edge_kernels.h"

namespace halo::hipnn::gpu {

template <class T>
struct ReductionKernels {
  static void reduce_to_invariants(const Tensors<T>& tensors, const Invariants<T>& invariants,
                                   const Piece<T>& piece, cudaStream_t stream);
  /// Replaces the tensors by dE/d out.
  static void expand_invariants(const Tensors<T>& tensors, const Invariants<T>& invariants,
                                const Piece<T>& piece, cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
