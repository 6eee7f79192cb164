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
  int blocks;
  int whole;      ///< the atoms in tiles that have one for each warp; all blocks have equally many
  int last_tile;  ///< each block's share of the others

  Walk() = default;
  /// `across` counts the blocks along y and z, which take the same atoms.
  Walk(const RowList& rows, int warps, int across) : list(rows) {
    const int resident = processor_count();
    const bool is_small = rows.count < resident * warps;
    blocks = std::min(rows.count, is_small ? std::max(1, resident / across) : resident);
    const int rest = rows.count % std::max(1, blocks * warps);
    whole = rows.count - rest;
    // Where more blocks wait their turn, those fill the processors that end first.
    last_tile = across > 1 && !is_small ? warps : ceil_div(rest, std::max(1, blocks));
  }

  /// For warps that stay within one turn of each other: the last turn, counted from 0, in which any
  /// takes one of the first `atoms`. A warp may draw its atom after another has drawn its next.
  int last_turn(int atoms, int warps) const { return ceil_div(atoms, blocks * warps); }
};

/// A warp's place in a `Walk`. It reads each batch while the one before is worked on.
template <class T, int kWarps>
class Walker {
 public:
  /// `taken` is in shared memory, and starts at zero.
  __device__ __forceinline__ Walker(const GraphView<T>& graph, const Walk& walk, int& taken)
      : graph_(graph), walk_(walk), taken_(taken) {
    next_row = row_of(uniform_warp_in_block());
    later_row_ = row_of(uniform_warp_in_block() + kWarps);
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
    later_row_ = row_of(2 * kWarps + __shfl_sync(kAllLanes, taken, 0));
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
  /// Of the thread block's atom with this number.
  __device__ __forceinline__ int row_of(unsigned number) const {
    const auto in_tile = static_cast<int>(number % kWarps);
    const int before = static_cast<int>(number - in_tile) * walk_.blocks;
    const int tile = before < walk_.whole ? kWarps : walk_.last_tile;
    const int place = before + static_cast<int>(blockIdx.x) * tile + in_tile;
    return in_tile < tile && place < walk_.list.count ? walk_.list[place] : -1;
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
  int later_row_;
  std::int64_t slot_;
  std::int64_t next_slot_;
  int left_;
  int next_count_;
  Edge<T> ahead_;
};

}  // namespace halo::hipnn::gpu
