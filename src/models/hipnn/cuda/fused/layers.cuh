#pragma once

#include "models/hipnn/cuda/activation.cuh"
#include "models/hipnn/cuda/fused/chip.cuh"

namespace halo::hipnn::gpu::fused {

/// The dense layers, (6) and (7) with their weights multiplied out. Going forward, each phi is
/// added to the later tiles at once, so a layer keeps only its phi'.
class Layers {
 public:
  __device__ __forceinline__ Layers(const Job& job, const Chip& chip, const Centre& centre)
      : job_(job), shape_(job.shape), tiles_(chip.layers), centre_(centre) {}

  __device__ __forceinline__ void forward() const {
    const BlockRows<float>& rows = job_.rows;
    const int end = end_of(rows.output, rows.head_terms);
#pragma unroll 1
    for (int first = 0; first < shape_.hidden_tiles; first += shape_.tiles) {
      for_each_tile(first, end,
                    [&](int tile, auto count, Range later) { activate<count>(tile, later); });
    }
    for_each_result(rows.output, rows.head_terms, [&](int tile, float* place) {
      Twin value = tiles_[tile];
      add_scaled(value, 1.0F, bias(tile));
      if (place != nullptr) store(place, value);
    });
  }

  __device__ __forceinline__ void backward() const {
    const BlockRows<float>& rows = job_.rows;
    const int end = end_of(rows.grad_output, rows.grad_heads);
    for_each_result(rows.grad_output, rows.grad_heads, [&](int tile, const float* place) {
      tiles_[tile] = place == nullptr ? Twin{} : load<Twin>(place);
    });
    tiles_[end] = {};
#pragma unroll 1
    for (int first = shape_.hidden_tiles - shape_.tiles; first >= 0; first -= shape_.tiles) {
      for_each_tile(first, end,
                    [&](int tile, auto count, Range later) { pull_back<count>(tile, later); });
    }
  }

 private:
  using Rows = MatrixView<float>;

  __device__ __forceinline__ int end_of(const Rows& output, const Rows& heads) const {
    if (heads.data != nullptr) return shape_.all_tiles();
    return output.data != nullptr ? shape_.first_head_tile() : shape_.hidden_tiles;
  }

  /// Calls visit(tile, the lane's place in those rows, or null) for the tiles after the hidden
  /// ones.
  template <class Visit>
  __device__ __forceinline__ void for_each_result(const Rows& output, const Rows& heads,
                                                  Visit visit) const {
#pragma unroll 2
    for (int tile = shape_.hidden_tiles; tile < end_of(output, heads); ++tile) {
      const bool is_head = tile >= shape_.first_head_tile();
      const Rows rows = is_head ? heads : output;
      const int first = is_head ? shape_.first_head_tile() : shape_.hidden_tiles;
      const int column = (tile - first) * kOctet + 2 * lane_in_centre();
      const bool exists = rows.data != nullptr && centre_.row >= 0 &&
                          column < (is_head ? rows.stride : shape_.outputs);
      visit(tile, exists ? rows[centre_.row] + column : nullptr);
    }
  }

  /// Calls visit(tile, count, the later tiles that read them) for one layer, with two tiles at once
  /// as long as there are two.
  template <class Visit>
  __device__ __forceinline__ void for_each_tile(int tile, int end, Visit visit) const {
    const int next = tile + shape_.tiles;
    const bool reaches_end = shape_.has_resnet || next == shape_.hidden_tiles;
    const Range later{next, reaches_end ? end : next + shape_.tiles};
#pragma unroll 1
    for (; tile + 1 < next; tile += 2) visit(tile, Constant<2>{}, later);
    if (tile < next) visit(tile, Constant<1>{}, later);
  }

  __device__ __forceinline__ Twin bias(int tile) const {
    const int place = centre_.element * shape_.all_tiles() + tile;
    return load_constant<Twin>(job_.weights.bias + place * kOctet + 2 * lane_in_centre());
  }

  /// The squares that join kCount tiles to the later ones, which come in pairs. A tile too many
  /// does no harm: nothing reads it, or it has no weights.
  template <bool kBackward, int kCount>
  class Joins {
   public:
    __device__ __forceinline__ Joins(const Job& job, int tile, Range later)
        : later_(later),
          stride_(job.shape.hidden_tiles),
          squares_(job.weights.dense, later.begin * stride_ + tile) {
      read();
    }

    /// Calls visit(later tile, how many, their squares), and meanwhile reads the next ones.
    template <class Visit>
    __device__ __forceinline__ void for_each(Visit visit) {
      int other = later_.begin;
#pragma unroll 1
      for (; other + 2 < later_.end; other += kLaterAtOnce) {
        const auto these = ahead_;
        read();
        visit(other, Constant<kLaterAtOnce>{}, these);
      }
      if (other < later_.end) visit(other, Constant<2>{}, ahead_);
    }

   private:
    __device__ __forceinline__ void read() {
#pragma unroll
      for (int k = 0; k < kLaterAtOnce; ++k, squares_.advance(stride_)) {
#pragma unroll
        for (int n = 0; n < kCount; ++n) ahead_[k][n] = squares_[n];
      }
    }

    Range later_;
    int stride_;
    Squares<kBackward> squares_;
    Values<Values<Twin, kCount>, kLaterAtOnce> ahead_;
  };

  template <int kCount>
  __device__ __forceinline__ void activate(int tile, Range later) const {
    Joins<false, kCount> joins(job_, tile, later);
    Values<float, 2 * kCount> y;
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      Twin sum = tiles_[tile + n];
      add_scaled(sum, 1.0F, bias(tile + n));  // last, since it would coarsen every rounding
      y[2 * n] = sum[0];
      y[2 * n + 1] = sum[1];
    }
    Values<float, 2 * kCount> slope;
    with_activation<float>(job_.activation, [&](auto phi) { slope = phi(y); });
    Stacked phi[kCount];
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      const float zero = job_.weights.phi_at_zero;
      tiles_[tile + n] = {{slope[2 * n], slope[2 * n + 1]}};
      phi[n] = Stacked(Twin{{y[2 * n] - zero, y[2 * n + 1] - zero}});
    }
    joins.for_each([&](int other, auto count, const auto& squares) {
      Twin sums[count];
#pragma unroll
      for (int k = 0; k < count; ++k) sums[k] = tiles_[other + k];
#pragma unroll
      for (int k = 0; k < count; ++k) add_products<kCount>(sums[k], phi, squares[k].value);
#pragma unroll
      for (int k = 0; k < count; ++k) tiles_[other + k] = sums[k];
    });
  }

  /// dE/d phi comes from the seed and from the later tiles' dE/dy.
  template <int kCount>
  __device__ __forceinline__ void pull_back(int tile, Range later) const {
    Joins<true, kCount> joins(job_, tile, later);
    Twin sums[kCount];
#pragma unroll
    for (int n = 0; n < kCount; ++n) {
      sums[n] = load_constant<Twin>(job_.weights.seed + (tile + n) * kOctet + 2 * lane_in_centre());
    }
    joins.for_each([&](int other, auto count, const auto& squares) {
#pragma unroll
      for (int k = 0; k < count; k += 2) {
        const Stacked grad_y[2] = {Stacked(tiles_[other + k]), Stacked(tiles_[other + k + 1])};
#pragma unroll
        for (int n = 0; n < kCount; ++n) {
          const Twin both[2] = {squares[k][n], squares[k + 1][n]};
          add_products<2>(sums[n], grad_y, both);
        }
      }
    });
#pragma unroll
    for (int n = 0; n < kCount; ++n) multiply_by(tiles_[tile + n], sums[n]);
  }

  const Job& job_;
  const Shape& shape_;
  const Tiles tiles_;
  const Centre& centre_;
};

}  // namespace halo::hipnn::gpu::fused
