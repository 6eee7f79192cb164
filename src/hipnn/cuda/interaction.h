#pragma once

#include "hipnn/cuda/dense.h"
#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/reduction.h"
#include "hipnn/parameters.h"

namespace halo::hipnn::gpu {

/// The neighbours' part of an interaction layer, reduction(out), in the cheapest order:
/// - the first layer sums its small environment first;
/// - a later scalar layer does so too, and goes back weights first, so it stores nothing per edge;
/// - a later tensor layer takes the weights first, once for all M components.
template <class T>
class NeighborSum {
 public:
  /// What one chunk needs from the forward to the backward pass.
  struct Workspace {
    MatrixView<T> y;      ///< the result, and then its gradient
    MatrixView<T> table;  ///< env, Q or their gradients
    MatrixView<T> w;
    Tensors<T> tensors;
    Invariants<T> invariants;
  };

  NeighborSum(const Interaction& layer, bool is_first);

  Workspace take_workspace(Arena& arena, const cuda::Chunk& chunk) const;

  /// `z` has all rows.
  void forward(const ChunkEdges<T>& edges, const MatrixView<T>& z, const Workspace& work,
               Chain<T>& chain) const;
  /// Adds to the edge gradients and, after the first layer, to `grad_z`.
  void backward(const ChunkEdges<T>& edges, const MatrixView<T>& z, const MatrixView<T>& grad_z,
                const Workspace& work, Chain<T>& chain) const;

 private:
  bool has_invariants() const { return static_cast<bool>(mixing_); }
  bool has_norms() const { return !has_invariants() && l_max_ > 0; }
  bool stores_messages() const { return !is_first_ && l_max_ > 0; }
  /// `out` with a row for each centre and component.
  MatrixView<T> out_rows(const Workspace& work) const { return {work.tensors.out, width_}; }

  void apply_to_components(const Product<T>& step, int centres, Chain<T>& chain) const;
  void find_q(const ChunkEdges<T>& edges, const MatrixView<T>& z, const Workspace& work,
              cudaStream_t stream) const;

  bool is_first_;
  int l_max_;
  int inputs_;  ///< elements for the first layer; else padded
  int width_;
  Sensitivities<T> sensitivities_;
  Weights<T> env_to_out_, out_to_env_, z_to_q_, q_to_z_, mixing_, unmixing_;
  cuda::DeviceBuffer<T> norm_scales_;
  T cusp_reg_;
  Invariants<T> invariants_;
};

}  // namespace halo::hipnn::gpu
