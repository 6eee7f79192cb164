// What a product may leave out of a `TableOperand`: single quads of a row, and whole columns or
// stages of a thread block.
#pragma once

#include "models/hipnn/cuda/dense.h"
#include "models/hipnn/cuda/lanes.cuh"

namespace halo::hipnn::gpu {

using Picked = Values<int, 2>;  ///< a lane's rows; -1 beyond the last

/// The columns of a step, or the stages of its lone column, that are left out. Only the first 64
/// can be.
struct Gaps {
  std::uint64_t bits = 0;

  /// The first from n on that is not.
  __device__ __forceinline__ int from(int n) const {
    return bits == 0 || n >= 64 ? n : n + __ffsll(static_cast<long long>(~(bits >> n))) - 1;
  }
};

/// Of an operand that is no table.
struct AllUsed {
  __device__ __forceinline__ bool operator()(int /*k*/, int /*place*/) const { return true; }
};

/// Which places are in use, in each of a lane's two rows.
class TableUse {
 public:
  __device__ __forceinline__ TableUse(const TableOperand& table, const Picked& rows)
      : table_(table) {
#pragma unroll
    for (int k = 0; k < 2; ++k) counts_[k] = rows[k] < 0 ? 0 : table.in_use[rows[k]];
  }

  __device__ __forceinline__ bool operator()(int k, int place) const {
    return is_within(counts_[k], place);
  }

  /// The parts of `width` places that the thread block does not use. All its threads call it.
  __device__ __forceinline__ Gaps gaps(int width) const {
    __shared__ int of_warp[kWarp];
    const int own = __reduce_max_sync(kAllLanes, max(counts_[0], counts_[1]));
    if (lane_index() == 0) of_warp[warp_in_block()] = own;
    __syncthreads();
    const int most = __reduce_max_sync(kAllLanes, of_warp[lane_index() % (blockDim.x / kWarp)]);
    const int size = table_.layout.size();
    Gaps gaps;
#pragma unroll
    for (int first = 0; first < 64; first += kWarp) {
      const int place = (first + lane_index()) * width;
      const bool starts_slice = slice_at(place) != slice_at(min(place + width, size) - 1);
      const bool is_used = place == 0 || (place < size && (starts_slice || is_within(most, place)));
      gaps.bits |= std::uint64_t{__ballot_sync(kAllLanes, !is_used)} << first;
    }
    return gaps;
  }

 private:
  __device__ __forceinline__ int slice_at(int place) const {
    return static_cast<int>(__umulhi(place, table_.per_slice));
  }

  __device__ __forceinline__ bool is_within(int rows, int place) const {
    const Sliced& layout = table_.layout;
    const int n = slice_at(place);
    const int stride = n + 1 < layout.slices ? layout.slice : layout.slice - layout.cut;
    return place - n * layout.rows * layout.slice < rows * stride;
  }

  const TableOperand& table_;
  int counts_[2];
};

}  // namespace halo::hipnn::gpu
