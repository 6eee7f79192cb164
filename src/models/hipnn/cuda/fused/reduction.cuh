// From the centres' tensors to their part of the first layer's y, and from dE/dy back to G.
#pragma once

#include "models/hipnn/cuda/fused/chip.cuh"
#include "models/hipnn/formulas/norms.h"

namespace halo::hipnn::gpu::fused {

template <int L>
struct Norms {
  static constexpr int kM = components(L);

  /// Leaves dy/d out in the place of the tensors.
  __device__ __forceinline__ static void forward(const Job& job, const Chip& chip) {
    const int tiles = job.shape.tiles;
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      const Tiles tensors = chip.tensors.from(tile * kM);
      const float* const scales = job.weights.reduction + tile * kOctet + 2 * lane_in_centre();
      const Twin scale[2] = {load_constant<Twin>(scales),
                             load_constant<Twin>(scales + tiles * kOctet)};
      Twin both[kM];
      Twin y;
#pragma unroll
      for (int m = 0; m < kM; ++m) both[m] = tensors[m];
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const float own_scale[2] = {scale[0][c], scale[1][c]};
        float out[kM];
#pragma unroll
        for (int m = 0; m < kM; ++m) out[m] = both[m][c];
        y[c] = reduce_by_norms<L>(out, own_scale, job.weights.eps, out,
                                  [](float x) { return rsqrt(x); });
#pragma unroll
        for (int m = 0; m < kM; ++m) both[m][c] = out[m];
      }
#pragma unroll
      for (int m = 0; m < kM; ++m) tensors[m] = both[m];
      chip.layers[tile] = y;
    }
  }

  /// (8)
  __device__ __forceinline__ static void backward(const Job& job, const Chip& chip) {
#pragma unroll 1
    for (int tile = 0; tile < job.shape.tiles; ++tile) {
      const Twin grad_y = chip.layers[tile];
#pragma unroll
      for (int m = 0; m < kM; ++m) multiply_by(chip.tensors[tile * kM + m], grad_y);
    }
  }
};

/// The invariants go into the mixing, and their gradients come out of it, in the lanes that need
/// them. They are worked out again wherever they are needed, since nothing has room for them.
template <int L, bool kReadsAhead>
class Invariants {
 public:
  __device__ __forceinline__ Invariants(const Job& job, const Chip& chip)
      : job_(job), shape_(job.shape), chip_(chip), spread_(chip.spreads[lane_centre()]) {}

  /// Both ways need it first. Each lane follows Welford's recurrence over its own features.
  __device__ __forceinline__ void find_spread() const {
    if (!shape_.has_group_norm) return;
    Row mean{};
    Row squares{};
    float count = 0;
#pragma unroll 1
    for (int k = 0; k < 2 * shape_.tiles; ++k) {
      if (k / 2 * kOctet + 2 * lane_in_centre() + in_turn(k % 2) >= shape_.features) continue;
      const Row row = Feature(chip_, k / 2, k % 2).values();
      const float weight = 1 / ++count;
      for_each_row([&](int r, int /*k*/) {
        const float step = row[r] - mean[r];
        mean[r] += weight * step;
        squares[r] += step * (row[r] - mean[r]);
      });
    }
    const float share = 1.0F / shape_.features;
    for_each_row([&](int r, int /*k*/) {
      const float own = mean[r];
      mean[r] = share * lane_sum<1, kLanes>(count * own);
      const float sum = lane_sum<1, kLanes>(squares[r] + count * (own - mean[r]) * (own - mean[r]));
      squares[r] = rsqrt(share * sum + job_.weights.eps);
    });
    if (lane_in_centre() == 0) {
      spread_.mean = mean;
      spread_.scale = squares;
    }
    __syncwarp();
  }

  __device__ __forceinline__ void forward() const {
#pragma unroll 1
    for (int tile = 0; tile < shape_.tiles; ++tile) {
      Twin j[kK] = {};
#pragma unroll 1
      for (int turn = 0; turn < 2; ++turn) {
        const Row row = normalised(Feature(chip_, tile, turn));
        for_each_row([&](int r, int k) {
          if (in_turn(turn) == 0) j[k][0] = row[r];
          if (in_turn(turn) == 1) j[k][1] = row[r];
        });
      }
      Stacked left[kK];
#pragma unroll
      for (int k = 0; k < kK; ++k) left[k] = Stacked(j[k]);
      for_each_tile_of_y<false>(tile, [&](Twin& y, const Twin* squares) {
        Twin sum{};
#pragma unroll
        for (int k = 0; k + 1 < kK; k += 2) add_products<2>(sum, left + k, squares + k);
        if (kK % 2 != 0) add_products<1>(sum, left + kK - 1, squares + kK - 1);
        add_scaled(y, 1.0F, sum);
      });
    }
  }

  /// (9). A group norm's overlap takes a round of its own.
  __device__ __forceinline__ void backward() const {
    if (shape_.has_group_norm) find_overlap();
    unmix([&](Feature& feature, Row& grad) {
      if (shape_.has_group_norm) {
        const Row j = normalised(feature);
        const Row overlap = spread_.overlap;
        const Row scale = spread_.scale;
        for_each_row([&](int r, int /*k*/) { grad[r] = (grad[r] - j[r] * overlap[r]) * scale[r]; });
      }
      feature.replace_by_gradient(grad);
    });
  }

 private:
  static constexpr int kM = components(L);
  /// The kernel takes all invariants of its l_max, and those beyond n_max have no weight.
  static constexpr int kK = invariant_count(L, kMostDegree);

  /// Which feature of its pair a lane takes. Half go the other way, to use all banks.
  __device__ __forceinline__ static int in_turn(int turn) {
    return turn ^ lane_index() / (kWarp / 2);
  }

  /// Calls visit(row, its place among the invariants).
  template <class Visit>
  __device__ __forceinline__ static void for_each_row(Visit visit) {
#pragma unroll
    for (int r = 0, k = 0; r < kInvariantRows; ++r) {
      if (keeps_invariant(r, L, kMostDegree)) visit(r, k++);
    }
  }

  /// One feature's tensors.
  class Feature {
   public:
    __device__ __forceinline__ Feature(const Chip& chip, int tile, int turn)
        : place_(chip.tensors[tile * kM].value + in_turn(turn)) {
#pragma unroll
      for (int m = 0; m < kM; ++m) out_[m] = place_[m * kSquare];
    }

    __device__ __forceinline__ Row values() const {
      Row row{};
      invariants<L, float>(out_, row.value);
      return row;
    }

    __device__ __forceinline__ void replace_by_gradient(const Row& grad) {
      invariants_gradient<L, float>(out_, grad.value, out_);
#pragma unroll
      for (int m = 0; m < kM; ++m) place_[m * kSquare] = out_[m];
    }

   private:
    float* place_;
    float out_[kM];
  };

  __device__ __forceinline__ Row normalised(const Feature& feature) const {
    Row row = feature.values();
    if (!shape_.has_group_norm) return row;
    const Row mean = spread_.mean;
    const Row scale = spread_.scale;
    for_each_row([&](int r, int /*k*/) { row[r] = (row[r] - mean[r]) * scale[r]; });
    return row;
  }

  /// Calls visit(a tile of y or dE/dy, the squares that join it to this tile of J).
  template <bool kBackward, class Visit>
  __device__ __forceinline__ void for_each_tile_of_y(int tile, Visit visit) const {
    const int step = shape_.tiles * kK;
    Squares<kBackward> mixing(job_.weights.reduction, tile * kK);
    if constexpr (kReadsAhead) {
      SquaresAhead<kBackward, kK> ahead(mixing);
#pragma unroll 1
      for (int other = 0; other < shape_.tiles; ++other) {
        visit(chip_.layers[other], ahead.take(other + 1 < shape_.tiles ? step : 0).value);
      }
    } else {
#pragma unroll 1
      for (int other = 0; other < shape_.tiles; ++other, mixing.advance(step)) {
        visit(chip_.layers[other], SquaresAhead<kBackward, kK>(mixing).take(0).value);
      }
    }
  }

  /// Calls visit(feature, its dE/dJ) for each of the lane's features.
  template <class Visit>
  __device__ __forceinline__ void unmix(Visit visit) const {
#pragma unroll 1
    for (int tile = 0; tile < shape_.tiles; ++tile) {
      float products[kK][4] = {};
      for_each_tile_of_y<true>(tile, [&](const Twin& grad_y, const Twin* squares) {
        const Stacked left(grad_y);
#pragma unroll
        for (int k = 0; k < kK; ++k) {
          const Right<P> right = right_of(squares[k]);
          ptx::multiply_tf32(products[k], left.part, right.part[1]);
          ptx::multiply_tf32(products[k], left.part, right.part[0]);
        }
      });
      Twin sums[kK];
#pragma unroll
      for (int k = 0; k < kK; ++k)
        sums[k] = {{products[k][0] + products[k][2], products[k][1] + products[k][3]}};
#pragma unroll 1
      for (int turn = 0; turn < 2; ++turn) {
        Row grad{};
        for_each_row([&](int r, int k) { grad[r] = in_turn(turn) == 0 ? sums[k][0] : sums[k][1]; });
        Feature feature(chip_, tile, turn);
        visit(feature, grad);
      }
    }
  }

  __device__ __forceinline__ void find_overlap() const {
    Row sum{};
    unmix([&](const Feature& feature, const Row& grad) {
      const Row j = normalised(feature);
      for_each_row([&](int r, int /*k*/) { sum[r] += j[r] * grad[r]; });
    });
    for_each_row([&](int r, int /*k*/) { sum[r] = lane_sum<1, kLanes>(sum[r]) / shape_.features; });
    if (lane_in_centre() == 0) spread_.overlap = sum;
    __syncwarp();
  }

  const Job& job_;
  const Shape& shape_;
  const Chip& chip_;
  Spread& spread_;
};

}  // namespace halo::hipnn::gpu::fused
