// Finds a row's edges among the entries of its list. `pack_edges` does so for all rows. A kernel
// that is the only reader of the edges may do it on the way instead.
#pragma once

#include "core/cuda/graph.h"
#include "core/cuda/totals.cuh"
#include "core/edges/edge_tally.h"

namespace halo::cuda {

/// In two accesses, where the compiler would make three.
__device__ __forceinline__ Site read_site(const Site* place) {
  const auto* const words = reinterpret_cast<const int4*>(place);
  const int4 halves[2] = {__ldg(words), __ldg(words + 1)};
  Site site;
  memcpy(&site, halves, sizeof site);
  return site;
}

/// Without the two instructions that would flush a tiny result to zero.
template <class T>
__device__ __forceinline__ T narrowed(double x) {
  auto result = static_cast<T>(x);
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 4) asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(x));
#endif
  return result;
}

/// Writes a row's edges one behind the other. kLanes adjacent lanes share it, and all make each
/// call.
template <class T, int kLanes>
class EdgeWriter {
 public:
  int count = 0;

  __device__ __forceinline__ EdgeWriter(Edge<T>* edges, std::uint8_t* elements, std::int64_t first)
      : edges_(edges + first), elements_(elements + first), has_elements_(elements != nullptr) {
    keep_address(edges_);
    keep_address(elements_);
  }

  __device__ __forceinline__ void add(bool is_edge, const Edge<T>& edge, int element) {
    const int place = compact_place<kLanes>(is_edge, count);
    if (is_edge) edges_[place] = edge;
    if (is_edge && has_elements_) elements_[place] = element;
  }

 private:
  Edge<T>* edges_;
  std::uint8_t* elements_;
  bool has_elements_;
};

/// Packs the entries within the cutoff at the front of the row's slots, and returns their number.
/// All lanes call it, and those without a row give -1.
///
/// `How` has kLanes, the adjacent lanes that share the row; kAtOnce, the batches whose loads wait
/// together; kHasInner and kFindsShortest, which say what the graph may have; and kOfGhosts.
template <class How, class T>
__device__ __forceinline__ int pack_row(const GraphView<T>& graph, int row, double cutoff_squared,
                                        const TotalsView& totals) {
  constexpr int kLanes = How::kLanes;
  constexpr int kAtOnce = How::kAtOnce;
  const int lane = lane_index() % kLanes;
  const std::int64_t first = graph.first_slot[max(row, 0)];
  const int count = row < 0 ? 0 : static_cast<int>(graph.first_slot[row + 1] - first);
  constexpr bool kIsOwned = !How::kOfGhosts;
  const Site own = read_site(graph.site + (kIsOwned ? max(row, 0) : 0));
  EdgeWriter<T, kLanes> edges(graph.edge, graph.edge_element, first);
  EdgeWriter<T, kLanes> inner(graph.inner_edge, graph.inner_element, first);

  const int* entries = graph.listed_atom + first + lane;
  keep_address(entries);
  int left = count - lane;
  int ahead[kAtOnce];
#pragma unroll
  for (int n = 0; n < kAtOnce; ++n) ahead[n] = n * kLanes < left ? __ldg(entries + n * kLanes) : 0;
  T closest_squared = INFINITY;
  int left_at_fault = 0;
#pragma unroll 1
  for (; __any_sync(kAllLanes, left > 0); left -= kAtOnce * kLanes) {
    Site other[kAtOnce];
    entries += kAtOnce * kLanes;
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      other[n] = read_site(graph.site + ahead[n]);
      if ((kAtOnce + n) * kLanes < left) ahead[n] = __ldg(entries + n * kLanes);
    }
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      const int here = left - n * kLanes;
      Site from = own;
      if (!kIsOwned && here > 0) {
        from = read_site(graph.site +
                         graph.listing_ghost[first - graph.first_ghost_slot + count - here]);
      }
      const Vec3<double>& to = other[n].x;
      const Vec3<double> d{to.x - from.x.x, to.y - from.x.y, to.z - from.x.z};
      const double squared = dot(d, d);
      const bool is_seen = here > 0 && (from.element | other[n].element) >= 0;
      const bool is_sound = is_sound_distance(squared);
      if (is_seen && !is_sound) left_at_fault = here;
      const bool is_edge = is_seen && is_sound && squared < cutoff_squared;
      const Edge<T> edge{{narrowed<T>(d.x), narrowed<T>(d.y), narrowed<T>(d.z)}, other[n].row};
      if (is_edge) closest_squared = fmin(closest_squared, dot(edge.d, edge.d));
      edges.add(is_edge, edge, other[n].element);
      if constexpr (How::kHasInner) {
        inner.add(is_edge && squared < graph.inner_cutoff * graph.inner_cutoff, edge,
                  other[n].element);
      }
    }
  }
  if (lane == 0 && row >= 0) {
    graph.edge_count[row] = edges.count;
    if (How::kHasInner) graph.inner_count[row] = inner.count;
  }
  if constexpr (How::kFindsShortest) {
    auto least = static_cast<float>(closest_squared);
#pragma unroll
    for (int bit = 1; bit < kLanes; bit *= 2)
      least = fminf(least, __shfl_xor_sync(kAllLanes, least, bit));
    if (lane == 0 && row >= 0 && graph.shortest != nullptr) graph.shortest[row] = sqrtf(least);
  }
  if (kIsOwned && left_at_fault > 0) {
    report_bad_pair(totals, row, graph.listed_atom[first + count - left_at_fault]);
  }
  if (totals.sums != nullptr) report_closest(totals, sqrt(closest_squared));
  return edges.count;
}

}  // namespace halo::cuda
