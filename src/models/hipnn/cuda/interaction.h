#pragma once

#include "models/hipnn/cuda/dense.h"
#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/reduction.h"
#include "models/hipnn/moments.h"
#include "models/hipnn/parameters.h"

namespace halo::hipnn::gpu {

/// The neighbours' part of an interaction layer, reduction(out) without the mixing's bias, in the
/// cheapest order:
/// - the first layer sums its small environment first;
/// - a later scalar layer does so too, and goes back weights first;
/// - a later tensor layer takes the weights first, once for all M components.
template <class T>
class NeighborSum {
 public:
  /// What one chunk needs from the forward to the backward pass.
  struct Workspace {
    MatrixView<T> y;        ///< the result, and then its gradient
    MatrixView<T> one_hot;  ///< the first layer's input
    T* tables = nullptr;    ///< env, Q or dE/dQ
    Tensors<T> tensors;
    Invariants<T> invariants;
  };

  NeighborSum(const DenseKind& kind, const Interaction& layer, bool is_first);

  Workspace take_workspace(Arena& arena, int centres, int tables) const;

  /// The forward pass is these two. `z` has all rows.
  void sum(const Piece<T>& piece, const MatrixView<T>& z, const Workspace& work,
           Chain<T>& chain) const;
  void mix(const Workspace& work, Chain<T>& chain) const;
  /// Adds to the forces and, after the first layer, to `grad_z` and its `moments`.
  void backward(const Piece<T>& piece, const MatrixView<T>& z, const MatrixView<T>& grad_z,
                const MomentViews<T>& moments, const Workspace& work, Chain<T>& chain) const;
  /// Whether `backward` leaves all that another call needs. It uses up Q and the invariants.
  bool can_repeat_backward() const { return is_first_ && !mixing_; }
  /// Whether the kernel of the backward sums adds to `grad_z` itself.
  bool adds_to_input() const { return adds_to_input_; }

 private:
  void store_element_weights(const Interaction& layer);
  void store_table_weights(const DenseKind& kind, const Interaction& layer);
  void store_sender_weights(const Interaction& layer);
  Tables<T> tables(const Piece<T>& piece, const Workspace& work, const Sliced& layout) const;
  void find_q(const Piece<T>& piece, const RowList& rows, const MatrixView<T>& z,
              const Workspace& work, Chain<T>& chain) const;

  bool is_first_;
  int inputs_;  ///< elements for the first layer; else padded
  Sensitivities<T> sensitivities_;
  cuda::DeviceBuffer<T> element_forward_, element_backward_, norm_scales_, sender_weights_,
      env_weights_;
  InputGradient<T> input_;
  bool adds_to_input_ = false;
  bool skips_rows_ = false;  ///< of the tables, that are not in use
  Sliced env_, q_;
  Weights<T> env_to_out_, z_to_q_, q_to_z_, mixing_, unmixing_;
  Tensors<T> tensors_;
  Invariants<T> invariants_;
};

}  // namespace halo::hipnn::gpu
