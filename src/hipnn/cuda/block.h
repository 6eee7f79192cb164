#pragma once

#include <array>
#include <vector>

#include "hipnn/cuda/interaction.h"

namespace halo::hipnn::gpu {

/// What a block reads and writes outside its workspace. All start at row 0.
template <class T>
struct BlockRows {
  MatrixView<T> input, grad_input;    ///< `grad_input` is added to; the first block has none
  MatrixView<T> output, grad_output;  ///< a network's last block has neither
  MatrixView<T> head_terms;  ///< [owned][heads]: weight . output, for each head of the network
  MatrixView<T> grad_heads;  ///< [owned][heads]: dE/dq; absent without Coulomb terms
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

  /// Block number `index` of a network with these heads.
  DeviceBlock(const Block& block, int index, const std::vector<HeadRole>& heads,
              bool feeds_coulomb);

  Workspace take_workspace(Arena& arena, const cuda::Chunk& chunk) const;
  void forward(const ChunkEdges<T>& edges, const BlockRows<T>& rows, const Workspace& work,
               Chain<T>& chain) const;
  void backward(const ChunkEdges<T>& edges, const BlockRows<T>& rows, const Workspace& work,
                Chain<T>& chain) const;

 private:
  struct TwoWay {
    TwoWay() = default;
    explicit TwoWay(const Linear& linear);
    Weights<T> forward, backward;
  };

  struct Layer {
    Layer(const Linear& linear, const Wrapping& wrapping);
    TwoWay base, res, adjust;
  };

  NeighborSum<T> neighbors_;
  std::vector<Layer> layers_;  ///< the first one's base is the interaction's self term
  Weights<T> heads_;
  Weights<T> seed_;  ///< dE/d output, from the heads
};

}  // namespace halo::hipnn::gpu
