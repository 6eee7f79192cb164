#pragma once

#include <vector>

#include "core/cuda/replay.h"
#include "models/hipnn/cuda/block.h"
#include "models/hipnn/cuda/plan.h"
#include "models/hipnn/cuda/term_kernels.h"

namespace halo::hipnn::gpu {

/// All networks of a model: their blocks, and the rows that last through a step. Each network
/// differentiates its own member's energy, without the member's weight.
template <class T>
class Networks {
 public:
  Networks(const Parameters& parameters, Precision precision, const Memory& memory);

  /// Lays out the rows that last through a step, and returns their bytes.
  std::size_t take_rows(Arena arena, const NeighborList& list);
  /// What a step with moments allocates for those rows.
  std::size_t moment_bytes() const { return Moments::bytes_for(gradients()); }
  std::size_t workspace_bytes(const Cut& cut) const;

  /// A model's only block may do this work on the way.
  bool finds_edges() const { return nets_[0].blocks[0].finds_edges(); }
  bool adds_pair_terms() const { return nets_[0].blocks[0].adds_pair_terms(); }

  bool can_fill_outbox(int block) const {
    return nets_.size() == 1 && nets_[0].blocks[block].can_fill_outbox();
  }

  /// State of the host, so each step must set it outside the work that a replay skips.
  void aim(const Request& request) { moments_.aim(request.moment_direction); }
  /// Starts a step with zero for the gradients that need it, and for the moments if it has any.
  void begin(const Step& step, const Cut& cut, cudaStream_t stream);
  /// `whole` has what all pieces of the step share.
  void run(const Step& step, const Stage& stage, const Portion& portion, const Plan<T>& plan,
           const Piece<T>& whole, char* workspace, cudaStream_t stream) const;

  /// It lacks the outputs of each network's last block, which only the heads read.
  const Features<T>& features() const { return features_; }
  /// One of `all_heads`.
  HeadView<T> head(int index) const;
  MatrixView<T> grad_charges(int charge_head) const;
  const Moments& moments() const { return moments_; }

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

  /// Then the owned atoms' gradients need no clearing, and the `Plan` clears the ghosts'.
  bool sets_gradients(const Cut& cut) const { return cut.chunks.size() == 1 && nets_.size() == 1; }
  std::vector<Moments::Gradient> gradients() const;
  BlockRows<T> rows_of(const Step& step, int network, int block) const;

  const Parameters& parameters_;
  std::vector<Net> nets_;
  std::vector<DeviceHead> heads_;
  Features<T> features_;
  Moments moments_;
  NeighborList list_;
};

}  // namespace halo::hipnn::gpu
