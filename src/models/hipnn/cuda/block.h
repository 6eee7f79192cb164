#pragma once

#include <array>
#include <optional>
#include <vector>

#include "models/hipnn/cuda/fused/block.h"
#include "models/hipnn/cuda/interaction.h"

namespace halo::hipnn::gpu {

/// An interaction layer and its atom layers.
template <class T>
class DeviceBlock {
 public:
  struct Workspace {
    typename NeighborSum<T>::Workspace neighbors;
    std::vector<MatrixView<T>> slopes;   ///< phi' of each layer
    std::array<MatrixView<T>, 2> turns;  ///< features, or their gradients, of alternate layers
    MatrixView<T> hidden;
    MatrixView<T> saved;  ///< all that a fused block needs
  };

  DeviceBlock(const BlockRole& role, Precision precision);

  void choose_kernels(int atoms) {
    is_fused_ = fused_ && (atoms >= kFewAtoms || fused_->suits_few_atoms());
  }
  const DenseKind& dense_kind() const { return kind_; }
  bool finds_edges() const { return is_fused_ && fused_->finds_edges(); }
  bool adds_pair_terms() const { return is_fused_ && fused_->adds_pair_terms(); }
  bool can_fill_outbox() const { return neighbors_.adds_to_input(); }
  Workspace take_workspace(Arena& arena, int centres, int tables) const;
  /// `is_kept` says that the workspace still has what the forward pass left in it.
  void run(const Step& step, const Stage& stage, bool is_kept, const Piece<T>& piece,
           const BlockRows<T>& rows, const Workspace& work, Chain<T>& chain) const;

 private:
  struct TwoWay {
    TwoWay() = default;
    TwoWay(const DenseKind& kind, const Linear& linear);
    Weights<T> forward, backward;
  };

  struct Layer {
    Layer(const DenseKind& kind, const Linear& linear, const Wrapping& wrapping);
    TwoWay base, res, adjust;
  };

  void forward(const Step& step, const Piece<T>& piece, const BlockRows<T>& rows,
               const Workspace& work, Chain<T>& chain) const;
  void backward(const Step& step, const Piece<T>& piece, const BlockRows<T>& rows,
                const Workspace& work, Chain<T>& chain) const;

  DenseKind kind_;
  std::optional<FusedBlock> fused_;  ///< takes the place of all that follows
  bool is_fused_ = false;
  NeighborSum<T> neighbors_;
  std::vector<Layer> layers_;  ///< the first one's base is the interaction's self term
  Weights<T> heads_;
  bool has_charge_head_ = false;
  /// The gradient of the output, from the heads: for the energy, for the charge, and for a moment.
  Weights<T> seed_, charge_seed_, moment_seed_;
};

}  // namespace halo::hipnn::gpu
