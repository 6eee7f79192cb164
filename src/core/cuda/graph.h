// The edges of a step on the GPU, grouped by centre, and the forces that their gradients give.
//
// Each centre has one *slot* for each entry of its list, skin included. Every step packs the
// centre's edges at the front of its slots, so sizes change only with the list and no step waits
// for a count.
#pragma once

#include <cstdint>
#include <vector>

#include "core/cuda/runtime.h"
#include "core/cuda/totals.h"
#include "core/evaluator.h"

namespace halo::cuda {

/// x_neighbour - x_centre = r u
template <class T>
struct alignas(16) Edge {
  Vec3<T> u;
  T r;
};

/// dE/dd = grad_d + grad_r u. Zero after `find_edges`; models add to it.
template <class T>
struct alignas(16) EdgeGradient {
  Vec3<T> grad_d;
  T grad_r;
};

/// What became of a list entry in this step.
template <class T>
struct alignas(2 * sizeof(T)) Link {
  int edge;  ///< its slot after packing, or -1
  T r;
};

/// Device arrays. The edges of owned atom i are first_slot[i] ... first_slot[i] + edge_count[i]
/// - 1.
template <class T>
struct GraphView {
  NeighborList list;
  const int* first_slot = nullptr;       ///< [owned + 1]
  int* listed_atom = nullptr;            ///< [slots]: the list itself
  Link<T>* link = nullptr;               ///< [slots]
  int* edge_count = nullptr;             ///< [owned]
  Edge<T>* edge = nullptr;               ///< [slots]
  int* edge_row = nullptr;               ///< [slots]: the neighbour's row
  std::int16_t* edge_element = nullptr;  ///< [slots]: the neighbour's element
  EdgeGradient<T>* gradient = nullptr;   ///< [slots]
};

template <class T>
class DeviceGraph {
 public:
  static constexpr std::size_t kBytesPerSlot = 2 * sizeof(int) + sizeof(Link<T>) + sizeof(Edge<T>) +
                                               sizeof(std::int16_t) + sizeof(EdgeGradient<T>);

  /// The first half of taking a new list: after it `slots()` is known. Waits for the stream.
  void count_slots(const NeighborList& list, cudaStream_t stream);
  /// The second half: allocates, and copies the list.
  void fill_slots(cudaStream_t stream);

  void find_edges(const Atoms& atoms, double cutoff, const TotalsView& totals,
                  cudaStream_t stream) const;

  /// Adds `scale` times the gradients' forces and virials.
  void tally(double scale, const Tallies& tallies, const TotalsView& totals,
             cudaStream_t stream) const;

  const GraphView<T>& view() const { return view_; }
  const std::vector<int>& host_first_slot() const { return host_first_slot_; }
  int slots() const { return host_first_slot_.back(); }
  std::size_t memory_bytes() const;

 private:
  GraphView<T> view_;
  std::vector<int> host_first_slot_{0};
  DeviceBuffer<int> first_slot_, listed_atom_, edge_count_, edge_row_;
  DeviceBuffer<Link<T>> link_;
  DeviceBuffer<Edge<T>> edge_;
  DeviceBuffer<std::int16_t> edge_element_;
  DeviceBuffer<EdgeGradient<T>> gradient_;
};

}  // namespace halo::cuda
