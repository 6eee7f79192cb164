// What the fused kernel is given. docs/develop/fused-kernel.md describes the kernel.
#pragma once

#include "models/hipnn/cuda/block_role.h"
#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/term_kernels.h"
#include "models/hipnn/formulas/activation.h"
#include "models/hipnn/formulas/harmonics.h"

namespace halo::hipnn::gpu::fused {

/// The centres of a warp, and the lanes of each.
constexpr int kCentres = 8;
constexpr int kLanes = 4;

/// All weights come in *squares* of 8 outputs by 8 inputs, which serve both passes.
constexpr int kSquare = kOctet * kOctet;

HALO_INLINE constexpr int place_in_square(int output, int input) {
  return output % 2 * (kSquare / 2) + output / 2 * kOctet + input;
}

/// The dense layers take up to this many later tiles at once, and read as many ahead. So their
/// weights end with rows of squares that are zero.
constexpr int kLaterAtOnce = 4;
constexpr int kSpareRows = 2 * kLaterAtOnce;

/// Widths count *tiles* of 8 features. They are numbered through: the *hidden* tiles of each layer,
/// then the block's output if a later block reads it, and then the heads' terms.
struct Shape {
  int elements = 0;
  int l_max = 0;
  bool has_invariants = false;
  bool has_group_norm = false;
  bool has_resnet = false;  ///< otherwise a layer reads only the one before it
  int features = 0;         ///< of the interaction layer, without padding
  int outputs = 0;          ///< of the block, in whole quads
  int octets = 0;           ///< of sensitivities
  int tiles = 0;            ///< of each layer
  int hidden_tiles = 0;
  int output_tiles = 0;
  int head_tiles = 0;

  /// See centre_sums.cuh.
  HALO_INLINE bool goes_back_by_centre() const { return l_max == 3 && elements <= 2 && tiles <= 2; }
  HALO_INLINE int first_head_tile() const { return hidden_tiles + output_tiles; }
  HALO_INLINE int all_tiles() const { return first_head_tile() + head_tiles; }
  /// What the way back needs: the tensors and each layer's phi', in whole pairs of tiles.
  HALO_INLINE int saved_tiles() const {
    return (tiles * components(l_max) + hidden_tiles + 1) / 2 * 2;
  }
};

struct Weights {
  /// Squares, [elements][tiles][octets]. The inputs 2 t and 2 t + 1 are an octet's t and t + 4.
  const float* v;
  /// With invariants, squares: [tiles of y][tiles of J][invariants]. With norms, the scales:
  /// [2][tiles][8].
  const float* reduction;
  const float* dense;  ///< squares, [all tiles + kSpareRows][hidden tiles]
  const float* bias;   ///< [elements][all tiles][8]
  const float* seed;   ///< [hidden tiles][8]: what the summed heads give to dE/d phi
  float phi_at_zero;
  float eps;  ///< of the group norm, or the norms' c
};

/// Pair terms so short that few atoms have a pair within them. A term without a cutoff is absent.
struct Walls {
  RepulsionTerm repulsion{};
  ZblTerm zbl{};
  /// [elements][elements]: both terms are zero beyond it. Absent without either.
  const float* reach_squared = nullptr;
  double cutoff = 0;

  /// Their sum, as one pair term.
  HALO_INLINE PairValue operator()(const Pair& pair) const {
    const PairValue a = pair.r < repulsion.cutoff ? repulsion(pair) : PairValue{};
    const PairValue b = pair.r < zbl.cutoff ? zbl(pair) : PairValue{};
    return {{a.own.value + b.own.value, a.own.slope + b.own.slope}, a.other_slope + b.other_slope};
  }
};

struct Job {
  /// Has the graph. Its other members serve the walls.
  TermJob<float> terms;
  cuda::ForceTarget target;
  RowList centres;
  Basis<float> basis;
  Activation activation;
  Shape shape;
  Weights weights;

  double cutoff_squared = 0;  ///< if the kernel is to find the edges
  Walls walls;

  bool goes_forward = true;
  bool goes_backward = true;
  bool is_beside = false;  ///< the kernel before it
  /// Results that nothing will read are absent. The gradients join the seed where they are present.
  BlockRows<float> rows;
  /// From the row `first_saved` on. Written when going only forward, and read when going only back.
  /// It has whole groups of kCentres rows, and each group is [pairs of tiles][centres][8 + 8].
  MatrixView<float> saved;
  int first_saved = 0;
};

void launch_block(const Job& job, cudaStream_t stream);

}  // namespace halo::hipnn::gpu::fused
