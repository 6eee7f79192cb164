// How the kernels of the later layers go through atoms and edges. The atoms of a `RowList` are cut
// into *tiles*. The thread blocks take tiles in turn, and each warp takes its block's next atom.
// With fixed shares the warps would drift apart in a large system. So each processor works on one
// small region, and the whole GPU on one larger region, which suits L1 and L2. A warp takes an
// atom's edges in *batches* of 32, and first works out their geometry with a lane for each edge.
#pragma once

#include <algorithm>

#include "models/hipnn/cuda/edge_kernels.h"
#include "models/hipnn/cuda/geometry.cuh"

namespace halo::hipnn::gpu {

/// The features that a warp takes: kCount slices of kWidth, of which the last lacks kCut. Blocks
/// along y share out the slices.
template <int kWidth, int kCount, int kCut = 0>
struct Span {
  static constexpr int kSlice = kWidth;
  static constexpr int kSlices = kCount;
  static constexpr int kFeatures = kCount * kWidth - kCut;

  __device__ __forceinline__ static constexpr int width(int n) {
    return n + 1 < kCount ? kWidth : kWidth - kCut;
  }
  __device__ __forceinline__ static int first_slice() {
    return static_cast<int>(blockIdx.y) * kSlices;
  }
};

struct Walk {
  RowList list;
  int tile;
  int blocks;

  Walk() = default;
  /// Takes tiles of about an atom for each warp, such that all blocks have equally many. `across`
  /// counts the blocks along y and z, which take the same atoms.
  Walk(const RowList& rows, int warps, int across) : list(rows) {
    const int resident = processor_count();
    const bool is_small = rows.count < resident * warps;
    blocks = std::min(rows.count, is_small ? std::max(1, resident / across) : resident);
    const int turns = ceil_div(rows.count, std::max(1, blocks * warps));
    tile = std::max(1, ceil_div(rows.count, std::max(1, blocks * turns)));
  }
};

/// A warp's place in a `Walk`. It reads each batch while the one before is worked on.
template <class T>
class Walker {
 public:
  /// `taken` is in shared memory, and starts at zero.
  __device__ __forceinline__ Walker(const GraphView<T>& graph, const Walk& walk, int& taken)
      : graph_(graph),
        walk_(walk),
        taken_(taken),
        tile_start_(static_cast<int>(blockIdx.x) * walk.tile) {
    next_row = step(uniform_warp_in_block());
    later_row_ = step(number_ + warps());
    start_next();
    read_ahead(next_slot_, next_count_);
  }

  __device__ __forceinline__ bool next_atom() {
    if (next_row < 0) return false;
    row = next_row;
    slot_ = next_slot_;
    left_ = next_count_;
    next_row = later_row_;
    start_next();
    const int taken = lane_index() == 0 ? atomicAdd(&taken_, 1) : 0;
    later_row_ = step(2 * warps() + __shfl_sync(kAllLanes, taken, 0));
    if (left_ == 0) read_ahead(next_slot_, next_count_);
    return true;
  }

  /// Call `look_ahead` once for each batch, after some of the work on it.
  __device__ __forceinline__ bool next_batch() {
    if (left_ <= 0) return false;
    edge = ahead_;
    count = min(left_, kWarp);
    left_ -= kWarp;
    slot_ += kWarp;
    return true;
  }

  __device__ __forceinline__ void look_ahead() {
    read_ahead(left_ > 0 ? slot_ : next_slot_, left_ > 0 ? left_ : next_count_);
  }

  __device__ __forceinline__ bool has_edge() const { return lane_index() < count; }

  int row;
  int next_row;         ///< or -1
  float next_shortest;  ///< of that atom's edges
  int count;            ///< of the batch's edges
  Edge<T> edge;

 private:
  __device__ __forceinline__ static int warps() { return static_cast<int>(blockDim.x / kWarp); }

  /// Goes on to the thread block's atom with this number, and returns its row.
  __device__ __forceinline__ int step(int number) {
    in_tile_ += number - number_;
    number_ = number;
    for (; in_tile_ >= walk_.tile; in_tile_ -= walk_.tile) {
      tile_start_ += walk_.blocks * walk_.tile;
    }
    const int place = tile_start_ + in_tile_;
    return place < walk_.list.count ? walk_.list[place] : -1;
  }

  __device__ __forceinline__ void start_next() {
    next_slot_ = __ldg(graph_.first_slot + max(next_row, 0));
    next_shortest = __ldg(graph_.shortest + max(next_row, 0));
    next_count_ = next_row < 0 ? 0 : __ldg(graph_.edge_count + next_row);
  }

  __device__ __forceinline__ void read_ahead(std::int64_t slot, int left) {
    ahead_ = no_edge<T>();
    if (lane_index() < left) ahead_ = load_once<Edge<T>>(graph_.edge + slot + lane_index());
  }

  const GraphView<T>& graph_;
  const Walk& walk_;
  int& taken_;
  int tile_start_;
  int number_ = 0;
  int in_tile_ = 0;
  int later_row_;
  std::int64_t slot_;
  std::int64_t next_slot_;
  int left_;
  int next_count_;
  Edge<T> ahead_;
};

}  // namespace halo::hipnn::gpu
