#pragma once

#include <memory>
#include <vector>

#include "core/cuda/replay.h"
#include "core/halo.h"
#include "hipnn/cuda/block.h"
#include "hipnn/cuda/heads.h"
#include "hipnn/member_weights.h"
#include "hipnn/schedule.h"

namespace halo::hipnn::gpu {

/// How the work of a step is cut to fit the memory.
struct Plan {
  std::vector<cuda::Chunk> chunks;
  /// Whether each block keeps its workspace from the forward to the backward pass, which takes a
  /// single chunk. Otherwise all share one, and a backward pass repeats its forward pass.
  bool keeps_workspaces = true;
};

/// All networks of a model: their blocks, and the rows that last through a step. Each network
/// differentiates its own member's energy, without the member's weight.
template <class T>
class Networks {
 public:
  explicit Networks(const Parameters& parameters);

  bool needs_senders() const { return widths_.size() > 1; }

  /// Lays out the rows that last through a step.
  void take_rows(Arena& arena, const NeighborList& list);
  std::size_t workspace_bytes(const Plan& plan) const;

  void encode(const Atoms& atoms, MemberWeights weights, cudaStream_t stream) const;
  void run(const Stage& stage, const Plan& plan, ChunkEdges<T> edges, char* workspace,
           MemberWeights weights, cudaStream_t stream) const;

  /// The inputs of block `block` of all networks, side by side; and their gradients.
  MatrixView<T> inputs(int block) const { return inputs_[block]; }
  MatrixView<T> grad_inputs(int block) const { return grad_inputs_[block]; }

  /// Heads count through the energy heads, and then the charge heads.
  HeadView<T> head(int index) const;
  MatrixView<T> grad_head(int index) const;

 private:
  struct Net {
    Activation activation;
    int member = -1;  ///< of its heads; -1 if it has none
    int heads = 0;
    bool has_head_gradients = false;
    std::vector<DeviceBlock<T>> blocks;
    std::vector<int> columns;  ///< of each block's input
    MatrixView<T> head_terms;  ///< [blocks][owned][heads]
    MatrixView<T> grad_heads;
    std::unique_ptr<cuda::Stream> stream;

    bool is_in_use(MemberWeights weights) const { return member >= 0 && weights[member] != 0; }
  };

  struct DeviceHead {
    int network;
    int column;
    bool offset_is_a_term;
    cuda::DeviceBuffer<double> offset, bias;
  };

  BlockRows<T> rows_of(const Net& net, int block) const;

  std::vector<Net> nets_;
  std::vector<DeviceHead> heads_;
  std::vector<int> widths_;  ///< of the rows of each block's inputs
  std::vector<MatrixView<T>> inputs_, grad_inputs_;
  int owned_ = 0;
  int rows_ = 0;
};

}  // namespace halo::hipnn::gpu
