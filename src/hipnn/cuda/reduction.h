// From the tensors of a chunk's centres to scalars, and back.
#pragma once

#include "hipnn/cuda/edge_kernels.h"

namespace halo::hipnn::gpu {

template <class T>
struct Invariants {
  int n_max = 0;
  int features = 0;  ///< without the padding, which the group norm must not see
  bool normalised = false;
  T eps = 0;
  MatrixView<T> value;              ///< J: [centres][K][F]
  MatrixView<T> grad_value;         ///< dE/dJ
  MatrixView<T> inverse_deviation;  ///< [centres][K]: 1 / sqrt(variance + eps)
};

template <class T>
struct ReductionKernels {
  /// HIP-NN-TS, for tensors that no gather has reduced already. See `Tensors`.
  static void reduce_by_norms(const Tensors<T>& tensors, int centres, cudaStream_t stream);
  /// Leaves dE/d out in `tensors.out`.
  static void expand_by_norms(const Tensors<T>& tensors, int centres, cudaStream_t stream);

  static void reduce_to_invariants(const Tensors<T>& tensors, const Invariants<T>& invariants,
                                   int centres, cudaStream_t stream);
  /// Replaces `tensors.out` by dE/d out.
  static void expand_invariants(const Tensors<T>& tensors, const Invariants<T>& invariants,
                                int centres, cudaStream_t stream);
};

}  // namespace halo::hipnn::gpu
