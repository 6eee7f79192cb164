// How the edge kernels go through atoms and edges. A thread block takes a run of a `RowList`, whose
// atoms lie close together, and its warps take those atoms in turn. A warp takes an atom's edges in
// *batches* of 32. It first works out their geometry with a lane for each edge.
#pragma once

#include <algorithm>

#include "hipnn/cuda/edge_kernels.h"
#include "hipnn/cuda/lanes.cuh"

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
    per_block = std::clamp(ceil_div(rows.count, std::max(1, blocks)), 1, warps * kWarp);
  }

  int blocks() const { return ceil_div(list.count, per_block); }
};

/// A warp's place in a `Walk`. It reads each batch while the one before is worked on.
template <class T>
class Walker {
 public:
  __device__ __forceinline__ Walker(const GraphView<T>& graph, const Walk& walk)
      : edges_(graph.edge) {
    const int warps = static_cast<int>(blockDim.x) / kWarp;
    const int first = static_cast<int>(blockIdx.x) * walk.per_block;
    const int k = warp_in_block() + lane_index() * warps;
    if (k < min(walk.per_block, walk.list.count - first)) {
      rows_ = walk.list.rows[first + k];
      first_slots_ = graph.first_slot[rows_];
      counts_ = graph.edge_count[rows_];
    }
    read_ahead(0, 0);
  }

  __device__ __forceinline__ bool next_atom() {
    if (atom_ >= 0 && count_ == 0) read_ahead(atom_ + 1, 0);
    row = row_after(1);
    if (row < 0) return false;
    count_ = __shfl_sync(kAllLanes, counts_, ++atom_);
    done_ = 0;
    return true;
  }

  /// The row that is `steps` atoms further on, or -1.
  __device__ __forceinline__ int row_after(int steps) const {
    return atom_ + steps < kWarp ? __shfl_sync(kAllLanes, rows_, atom_ + steps) : -1;
  }

  /// Goes back to this atom's first edge.
  __device__ __forceinline__ void rewind() {
    done_ = 0;
    read_ahead(atom_, 0);
  }

  __device__ __forceinline__ bool next_batch() {
    if (done_ >= count_) return false;
    edge = ahead_;
    has_edge = done_ + lane_index() < count_;
    done_ += kWarp;
    const bool is_last = done_ >= count_;
    read_ahead(is_last ? atom_ + 1 : atom_, is_last ? 0 : done_);
    return true;
  }

  int row = -1;
  Edge<T> edge;  ///< a harmless one where the lane has none
  bool has_edge = false;

 private:
  __device__ __forceinline__ void read_ahead(int atom, int first) {
    const std::int64_t slot = __shfl_sync(kAllLanes, first_slots_, atom) + first + lane_index();
    const int count = __shfl_sync(kAllLanes, counts_, atom);
    ahead_ = {{1, 0, 0}, 0};
    if (first + lane_index() < count) ahead_ = load_once<Edge<T>>(edges_ + slot);
  }

  const Edge<T>* edges_;
  // Lane k holds these for the warp's k-th atom.
  int rows_ = -1;
  std::int64_t first_slots_ = 0;
  int counts_ = 0;

  int atom_ = -1;
  int count_ = 0;
  int done_ = 0;
  Edge<T> ahead_;
};

/// What the sensitivities need of an edge.
template <class T>
struct alignas(16) Radius {
  T envelope, rho, envelope_slope, rho_slope;

  __device__ __forceinline__ ValueSlope<T> sensitivity(
      const typename Basis<T>::Bell& bell) const {
    return hipnn::sensitivity<T>({envelope, envelope_slope}, {rho, rho_slope}, bell.peak,
                                 bell.sharpness, [](T x) {
                                   if constexpr (sizeof(T) == 4) return __expf(x);
                                   else return exp(x);
                                 });
  }
};

/// One lane's edge. An edge that does not count has no envelope and no octets.
template <class T>
struct Geometry {
  Vec3<T> u;
  T inverse_r;
  Radius<T> radius;
  unsigned octets = 0;  ///< a bit for each octet of sensitivities that reaches this far

  __device__ __forceinline__ Geometry(const Basis<T>& basis, const Vec3<T>& d, bool counts) {
    const T squared = dot(d, d);
    inverse_r = rsqrt(squared);
    u = {d.x * inverse_r, d.y * inverse_r, d.z * inverse_r};
    // The sensitivities are steep in r, so a Newton step gives it its last bits.
    const T guess = squared * inverse_r;
    const T r = fma(fma(-guess, guess, squared), inverse_r / 2, guess);
    const ValueSlope<T> envelope = counts ? basis.envelope(r) : ValueSlope<T>{0, 0};
    const ValueSlope<T> rho = radial_coordinate(basis.radial, r);
    radius = {envelope.value, rho.value, envelope.slope, rho.slope};
#pragma unroll 1
    for (int octet = 0; octet < basis.octets; ++octet) {
      const auto reach = basis.reach[octet];
      if (counts && rho.value > reach.lowest && rho.value < reach.highest) octets |= 1U << octet;
    }
  }

  /// The octets that matter to any of the lanes that say `is_asked`. All lanes call it.
  __device__ __forceinline__ unsigned octets_of(bool is_asked) const {
    return __reduce_or_sync(kAllLanes, is_asked ? octets : 0);
  }
};

}  // namespace halo::hipnn::gpu
