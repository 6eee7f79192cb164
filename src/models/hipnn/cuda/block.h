#pragma once

#include <array>
#include <optional>
#include <vector>

#include "models/hipnn/cuda/fused/block.h"
#include "models/hipnn/cuda/interaction.h"

namespace halo::hipnn::gpu {

/// What a block reads and writes outside its workspace. All start at row 0.
template <class T>
struct BlockRows {
  MatrixView<T> input, grad_input;    ///< `grad_input` is added to; the first block has neither
  MatrixView<T> output, grad_output;  ///< a network's last block has neither
  MatrixView<T> head_terms;  ///< [owned][heads]: weight . output, for each head of the network
  MatrixView<T> grad_heads;  ///< [owned][heads]: dE/dq; absent without Coulomb terms
  MomentViews<T> moments;    ///< of `grad_input`
};

/// An interaction layer and its atom layers.
template <class T>
class DeviceBlock {
 public:
  struct Workspace {
    typename NeighborSum<T>::Workspace neighbors;
    std::vector<MatrixView<T>> slopes;   ///< phi' of each layer
    std::array<MatrixView<T>, 2> turns;  ///< features, or their gradients, of alternate layers
    MatrixView<T> hidden;
  };

  DeviceBlock(const BlockRole& role, Precision precision);

  const DenseKind& dense_kind() const { return kind_; }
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
  NeighborSum<T> neighbors_;
  std::vector<Layer> layers_;  ///< the first one's base is the interaction's self term
  Weights<T> heads_;
  bool has_charge_head_ = false;
  /// The gradient of the output, from the heads: for the energy, for the charge, and for a moment.
  Weights<T> seed_, charge_seed_, moment_seed_;
};

}  // namespace halo::hipnn::gpu
