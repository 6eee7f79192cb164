#pragma once

#include <vector>

#include "core/cuda/replay.h"
#include "hipnn/cuda/block.h"
#include "hipnn/cuda/term_kernels.h"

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

  bool needs_senders() const { return deepest_network(parameters_) > 1; }

  /// Lays out the rows that last through a step, and returns their bytes.
  std::size_t take_rows(Arena arena, const NeighborList& list);
  std::size_t workspace_bytes(const Plan& plan) const;

  /// Starts a step: writes the first block's one-hot input, and clears dE/dq.
  void encode(const Atoms& atoms, cudaStream_t stream) const;
  void run(const Stage& stage, const std::vector<bool>& uses_network, const Plan& plan,
           ChunkEdges<T> edges, char* workspace, cudaStream_t stream) const;

  /// It lacks the outputs of each network's last block, which only the heads read.
  const Features<T>& features() const { return features_; }
  /// One of `all_heads`.
  HeadView<T> head(int index) const;
  MatrixView<T> grad_charges(int charge_head) const;

 private:
  struct Net {
    std::vector<HeadRole> heads;
    bool feeds_coulomb = false;
    std::vector<DeviceBlock<T>> blocks;
    MatrixView<T> head_terms;  ///< [blocks][owned][heads]
    MatrixView<T> grad_heads;  ///< [owned][heads], if it feeds a Coulomb term
    cuda::Stream stream;
  };

  struct DeviceHead {
    int network;
    int column;  ///< among its network's heads
    cuda::DeviceBuffer<double> offset, bias;
  };

  BlockRows<T> rows_of(int network, int block) const;

  const Parameters& parameters_;
  std::vector<Net> nets_;
  std::vector<DeviceHead> heads_;
  Features<T> features_;
  MatrixView<T> one_hot_;  ///< [owned][elements], for all networks
  NeighborList list_;
};

}  // namespace halo::hipnn::gpu
