// What a warp keeps in shared memory, and its products. Lane 4 g + t serves centre g, and has the
// features 2 t and 2 t + 1 of each tile. Products keep that order (octet_product.cuh), so a lane
// reads only what it has written itself.
#pragma once

#include <algorithm>

#include "models/hipnn/cuda/fused/job.h"
#include "models/hipnn/cuda/geometry.cuh"
#include "models/hipnn/cuda/octet_product.cuh"
#include "models/hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu::fused {

using P = Tf32Product<2>;
using Twin = Values<float, 2>;

__device__ __forceinline__ int lane_centre() {
  return lane_index() / kLanes;
}

__device__ __forceinline__ int lane_in_centre() {
  return lane_index() % kLanes;
}

/// A lane's share of squares of weights, as the operand that takes their inputs to their outputs,
/// or with `kBackward` as the one that takes them back.
template <bool kBackward>
class Squares {
 public:
  __device__ __forceinline__ Squares(const float* squares, int first)
      : mine_(squares + first * kSquare +
              (kBackward ? place_in_square(2 * lane_in_centre(), lane_centre())
                         : place_in_square(lane_centre(), 2 * lane_in_centre()))) {}

  __device__ __forceinline__ Twin operator[](int square) const {
    const float* const even = mine_ + square * kSquare;
    if (kBackward) return {{__ldg(even), __ldg(even + place_in_square(1, 0))}};
    return load_constant<Twin>(even);
  }

  __device__ __forceinline__ void advance(int squares) { mine_ += squares * kSquare; }

 private:
  const float* mine_;
};

__device__ __forceinline__ Right<P> right_of(const Twin& weights) {
  return as_right<P, Split::cut>(weights[0], weights[1]);
}

/// Gives kCount adjacent squares at a time, and reads the next ones meanwhile: a wide block's
/// weights come from L2.
template <bool kBackward, int kCount>
class SquaresAhead {
 public:
  __device__ __forceinline__ explicit SquaresAhead(const Squares<kBackward>& first)
      : squares_(first) {
    read();
  }

  /// The next ones lie `step` squares further.
  __device__ __forceinline__ Values<Twin, kCount> take(int step) {
    const Values<Twin, kCount> these = ahead_;
    squares_.advance(step);
    read();
    return these;
  }

 private:
  __device__ __forceinline__ void read() {
#pragma unroll
    for (int n = 0; n < kCount; ++n) ahead_[n] = squares_[n];
  }

  Squares<kBackward> squares_;
  Values<Twin, kCount> ahead_;
};

/// A tile as a left operand. The centres fill half of its rows, so their low parts take the rest.
struct Stacked {
  unsigned part[4];

  Stacked() = default;
  __device__ __forceinline__ explicit Stacked(const Twin& x) {
    const Right<P> parts = as_right<P>(x[0], x[1]);
#pragma unroll
    for (int k = 0; k < 4; ++k) part[k] = parts.part[k % 2][k / 2];
  }
};

/// sum += the products of kCount tiles with their squares. Tensor cores truncate as they add, so
/// they sum only a few, and the small terms first.
template <int kCount>
__device__ __forceinline__ void add_products(Twin& sum, const Stacked* tiles, const Twin* squares) {
  Right<P> right[kCount];
#pragma unroll
  for (int n = 0; n < kCount; ++n) right[n] = right_of(squares[n]);
  float product[4] = {};
#pragma unroll
  for (int k = 0; k < 2 * kCount; ++k) {
    ptx::multiply_tf32(product, tiles[k % kCount].part, right[k % kCount].part[1 - k / kCount]);
  }
  sum[0] += product[0] + product[2];
  sum[1] += product[1] + product[3];
}

/// A lane's pairs of consecutive tiles.
struct Tiles {
  Twin* first;

  __device__ __forceinline__ Twin& operator[](int tile) const { return first[tile * kWarp]; }
  __device__ __forceinline__ Tiles from(int tile) const { return {&(*this)[tile]}; }
  __device__ __forceinline__ void clear(int count) const {
#pragma unroll 4
    for (int tile = 0; tile < count; ++tile) (*this)[tile] = {};
  }
};

/// A number for each invariant.
using Row = Values<float, padded(kInvariantRows)>;

/// Of a centre's group norm: mean I, 1 / sqrt(var I + eps), and mean(J dE/dJ). The spare quad
/// staggers the centres over the banks.
struct Spread {
  Row mean, scale, overlap;
  Quad<float> spare;
};

/// Four components of each edge of a batch, [lane in centre][centre]. The spare places stagger the
/// lanes over the banks.
using Plane = Quad<float>[kLanes][kCentres + 2];

/// Of an edge in `CentreSums`. An odd number of quads staggers the edges over the banks.
struct EdgeSums {
  Radius<float> radius;
  /// For m = 8 half + 2 t and the next: the sums with the values, and then those with s'.
  Quad<float> sums[kLanes][2];
};

/// The parts of a warp's shared memory.
struct Chip {
  Spread* spreads;      ///< [centres], with a group norm
  Tiles tensors;        ///< [tiles][M]: out or its slopes, and later G
  Tiles layers;         ///< [all tiles + 1]: y, then phi', and then dE/dy
  Plane* planes;        ///< in the place of the layers, before they begin
  EdgeSums* edge_sums;  ///< [lanes], and after they end

  HALO_INLINE static int bytes(const Shape& shape) {
    const int layers = (shape.all_tiles() + 1) * kTileBytes;
    const int planes = components(shape.l_max) / kQuad * sizeof(Plane);
    const int edge_sums = shape.goes_back_by_centre() ? kWarp * sizeof(EdgeSums) : 0;
    return spread_bytes(shape) + tensor_bytes(shape) +
           std::max(layers, std::max(planes, edge_sums));
  }

  __device__ __forceinline__ Chip(void* block_memory, const Shape& shape) {
    char* const start = static_cast<char*>(block_memory) + warp_in_block() * bytes(shape);
    char* const first_tile = start + spread_bytes(shape);
    spreads = reinterpret_cast<Spread*>(start);
    tensors = {reinterpret_cast<Twin*>(first_tile) + lane_index()};
    layers = tensors.from(tensor_bytes(shape) / kTileBytes);
    planes = reinterpret_cast<Plane*>(first_tile + tensor_bytes(shape));
    edge_sums = reinterpret_cast<EdgeSums*>(planes);
  }

 private:
  static constexpr int kTileBytes = kWarp * sizeof(Twin);

  HALO_INLINE static int spread_bytes(const Shape& shape) {
    return shape.has_group_norm ? kCentres * sizeof(Spread) : 0;
  }
  HALO_INLINE static int tensor_bytes(const Shape& shape) {
    return shape.tiles * components(shape.l_max) * kTileBytes;
  }
};

/// The atom that a lane serves.
struct Centre {
  int row = -1;  ///< beyond the last centre
  int element = 0;
  std::int64_t first_slot = 0;
  int edges = 0;
};

}  // namespace halo::hipnn::gpu::fused
