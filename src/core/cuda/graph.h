// The edges of a step on the GPU, grouped by row.
//
// Each row has one *slot* for each entry of its list, skin included. Every step packs the row's
// edges at the front of its slots, so sizes change only with the list and no step waits for a
// count.
#pragma once

#include <cstdint>

#include "core/cuda/runtime.h"
#include "core/cuda/totals.h"
#include "core/evaluator.h"
#include "core/parallel.h"
#include "core/row_list.h"

namespace halo::cuda {

template <class T>
struct alignas(16) Edge {
  Vec3<T> d;  ///< from the atom whose edge it is, to the other
  int row;    ///< of the other
};

/// All that an edge needs of an atom, in one 32-byte sector.
struct alignas(16) Site {
  Vec3<double> x;
  int row;
  int element;
};

/// Padded, so that one atomic instruction adds all three components.
template <class T>
struct alignas(4 * sizeof(T)) ForceSum {
  Vec3<T> value;
};

/// Device arrays. The edges of a row are first_slot[row] ... first_slot[row] + edge_count[row] - 1.
template <class T>
struct GraphView {
  NeighborList list;
  int rows = 0;                              ///< that have slots: the owned ones, or all
  std::int64_t first_ghost_slot = 0;         ///< first_slot[owned]
  const std::int64_t* first_slot = nullptr;  ///< [rows + 1]
  int* listed_atom = nullptr;                ///< [slots]: the list itself
  /// For each slot of a ghost row, the ghost that is listed: several may share the row.
  int* listing_ghost = nullptr;
  Site* site = nullptr;                    ///< [atoms]
  std::int16_t* element_of_row = nullptr;  ///< [list.rows]
  int* edge_count = nullptr;               ///< [rows]
  Edge<T>* edge = nullptr;                 ///< [slots]
  float* shortest = nullptr;               ///< [rows]: an edge's length; only with `lists_ghosts`
  std::uint8_t* edge_element = nullptr;    ///< [slots]: of the other atom; may be absent
  ForceSum<T>* force = nullptr;  ///< [list.rows]: zero after `find_edges`; see edge_tally.cuh

  /// The *inner* edges are a second copy of those within a shorter cutoff, unless that is 0.
  double inner_cutoff = 0;
  int* inner_count = nullptr;
  Edge<T>* inner_edge = nullptr;
  std::uint8_t* inner_element = nullptr;

  /// The view with the fewest edges that has all within this cutoff.
  GraphView within(double cutoff) const {
    GraphView view = *this;
    if (cutoff > inner_cutoff) return view;
    view.edge_count = inner_count;
    view.edge = inner_edge;
    view.edge_element = inner_element;
    return view;
  }
};

template <class T>
class DeviceGraph {
 public:
  /// With `lists_ghosts`, each ghost row gets edges to the owned atoms that list it. As the list is
  /// symmetric, the edges *of* any row are then also all the edges *to* it, turned around.
  /// `names_elements` asks for `edge_element`.
  explicit DeviceGraph(bool lists_ghosts = false, double inner_cutoff = 0,
                       bool names_elements = false)
      : lists_ghosts_(lists_ghosts), names_elements_(names_elements) {
    view_.inner_cutoff = inner_cutoff;
  }

  /// The first half of taking a new list: after it the sizes are known. Waits for the stream.
  void count_slots(const NeighborList& list, cudaStream_t stream);
  /// The second half: allocates, and copies the list.
  void fill_slots(cudaStream_t stream);
  /// Optional, after `fill_slots`: sorts each owned atom's neighbours by element and distance.
  void sort(const Atoms& atoms, cudaStream_t stream) const;

  /// The first half of `find_edges`, for a kernel that does the rest itself (edge_search.cuh).
  void find_sites(const Atoms& atoms, const TotalsView& totals, cudaStream_t stream,
                  Part part = Part::all) const;
  /// The interior needs no position of a ghost row. It comes first, and the boundary has the rest.
  void find_edges(const Atoms& atoms, double cutoff, const TotalsView& totals, cudaStream_t stream,
                  Part part = Part::all) const;
  /// Adds the force sums of these rows to the target's forces.
  void add_forces(Range rows, const ForceTarget& target, cudaStream_t stream) const;
  /// Subtracts the force sums of all rows from row `axis` of the target's centroid virials.
  void subtract_moment(int axis, const ForceTarget& target, cudaStream_t stream) const;

  const GraphView<T>& view() const { return view_; }
  std::int64_t slots() const { return slots_; }
  /// What the counted list will take, without slack.
  std::size_t needed_bytes() const;
  std::size_t memory_bytes() const;

 private:
  /// Of the edges and their counts.
  int copies() const { return view_.inner_cutoff > 0 ? 2 : 1; }

  bool lists_ghosts_;
  bool names_elements_;
  GraphView<T> view_;
  std::int64_t slots_ = 0;
  DeviceBuffer<std::int64_t> first_slot_;
  DeviceBuffer<int> listed_atom_, listing_ghost_, edge_count_;
  DeviceBuffer<float> shortest_;
  DeviceBuffer<Site> site_;
  DeviceBuffer<std::int16_t> element_of_row_;
  DeviceBuffer<Edge<T>> edge_;
  DeviceBuffer<std::uint8_t> edge_element_;
  DeviceBuffer<ForceSum<T>> force_;
  DeviceBuffer<char> scan_space_;
  Buffer<std::int64_t> counts_{kPinnedMemory};
};

}  // namespace halo::cuda
