// How the kernels of the later layers go through atoms and edges. A thread block takes a run of a `RowList`, whose
// atoms lie close together, and its warps take those atoms in turn. A warp takes an atom's edges in
// *batches* of 32. It first works out their geometry with a lane for each edge.
#pragma once

#include <algorithm>

#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/geometry.cuh"

namespace halo::hipnn::gpu {

struct Walk {
  RowList list;
  int per_block = 0;

  /// Gives each warp up to about `most_per_warp` atoms, in blocks that fill the GPU a whole number
  /// of times. `across` counts the blocks along y and z, which take the same atoms.
  Walk(const RowList& rows, int warps, int blocks_per_processor, int most_per_warp, int across)
      : list(rows) {
    const int resident = processor_count() * blocks_per_processor;
    const int waves = ceil_div(std::int64_t{rows.count} * across, resident * warps * most_per_warp);
    const auto blocks = static_cast<int>(std::int64_t{waves} * resident / across);
    per_block = std::max(1, ceil_div(rows.count, std::max(1, blocks)));
  }

  int blocks() const { return ceil_div(list.count, per_block); }
};

/// A warp's place in a `Walk`. It reads each batch while the one before is worked on.
template <class T>
class Walker {
 public:
  __device__ __forceinline__ Walker(const GraphView<T>& graph, const Walk& walk)
      : graph_(graph),
        rows_(walk.list.rows + static_cast<int>(blockIdx.x) * walk.per_block),
        end_(min(walk.per_block, walk.list.count - static_cast<int>(blockIdx.x) * walk.per_block)),
        place_(warp_in_block()) {
    next_row = row_at(place_);
    later_row_ = row_at(place_ + warps());
    start_next();
    read_ahead(next_edges_, next_count_);
  }

  __device__ __forceinline__ bool next_atom() {
    if (next_row < 0) return false;
    row = next_row;
    edges_ = next_edges_;
    left_ = next_count_;
    next_row = later_row_;
    place_ += warps();
    later_row_ = row_at(place_ + warps());
    start_next();
    if (left_ == 0) read_ahead(next_edges_, next_count_);
    return true;
  }

  /// Call `look_ahead` once for each batch, after some of the work on it.
  __device__ __forceinline__ bool next_batch() {
    if (left_ <= 0) return false;
    edge = ahead_;
    count = min(left_, kWarp);
    left_ -= kWarp;
    edges_ += kWarp;
    return true;
  }

  __device__ __forceinline__ void look_ahead() {
    read_ahead(left_ > 0 ? edges_ : next_edges_, left_ > 0 ? left_ : next_count_);
  }

  __device__ __forceinline__ bool has_edge() const { return lane_index() < count; }

  int row;
  int next_row;  ///< or -1
  int count;     ///< of the batch's edges
  Edge<T> edge;

 private:
  __device__ __forceinline__ static int warps() { return static_cast<int>(blockDim.x) / kWarp; }
  __device__ __forceinline__ int row_at(int place) const { return place < end_ ? rows_[place] : -1; }

  __device__ __forceinline__ void start_next() {
    next_edges_ = graph_.edge + graph_.first_slot[max(next_row, 0)];
    next_count_ = next_row < 0 ? 0 : graph_.edge_count[next_row];
  }

  __device__ __forceinline__ void read_ahead(const Edge<T>* edges, int left) {
    ahead_ = no_edge<T>();
    if (lane_index() < left) ahead_ = load_once<Edge<T>>(edges + lane_index());
  }

  const GraphView<T>& graph_;
  const int* rows_;
  int end_;
  int place_;
  int later_row_;
  const Edge<T>* edges_;
  const Edge<T>* next_edges_;
  int left_;
  int next_count_;
  Edge<T> ahead_;
};

}  // namespace halo::hipnn::gpu
