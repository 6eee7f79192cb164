#pragma once

#include <optional>

#include "models/hipnn/backend.h"
#include "models/hipnn/cuda/fused/job.h"
#include "models/hipnn/cuda/fused/weights.h"

namespace halo::hipnn::gpu {

/// In float32, one kernel does all of a network's first block, in either direction or in both.
class FusedBlock {
 public:
  /// Nothing for a later block, or for one that is too wide or too deep for this to pay.
  static std::optional<FusedBlock> make(const BlockRole& role, Precision precision);

  /// A model's only block finds the edges itself. A model's only network may add all its pair
  /// terms.
  bool finds_edges() const { return finds_edges_; }
  bool adds_pair_terms() const { return walls_.reach_squared != nullptr; }
  /// A warp takes its centres through a wide block one product after another. The separate kernels
  /// spread that work, and may be faster below `kFewAtoms`.
  bool suits_few_atoms() const {
    return goes_straight_back_ && (shape_.l_max == 0 || shape_.tiles < 4 || shape_.elements > 6);
  }
  /// What the way back needs for each centre, if it is a stage of its own.
  int saved_floats() const { return goes_straight_back_ ? 0 : shape_.saved_tiles() * kOctet; }

  /// Without `saved`, the way back repeats the way forward.
  void run(const Step& step, const Stage& stage, const Piece<float>& piece,
           const BlockRows<float>& rows, const MatrixView<float>& saved, cudaStream_t stream) const;

 private:
  FusedBlock(const fused::Shape& shape, const BlockRole& role, Precision precision);
  void take_walls(const Parameters& parameters);

  fused::Shape shape_;
  Activation activation_;
  Sensitivities<float> sensitivities_;
  fused::StoredWeights weights_;
  bool goes_straight_back_;
  bool finds_edges_;
  bool has_charges_;  ///< that a Coulomb term reads in every step
  double cutoff_;
  fused::Walls walls_;
  std::vector<cuda::DeviceBuffer<double>> wall_tables_;
  cuda::DeviceBuffer<float> wall_reach_;
};

}  // namespace halo::hipnn::gpu
