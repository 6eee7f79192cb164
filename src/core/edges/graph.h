// The edges of one evaluation, on the host. An edge is an owned centre and a neighbour within the
// cutoff; atoms that the model must not see have none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/edges/edge_loops.h"
#include "core/evaluator.h"
#include "core/memory/buffer.h"

namespace halo {

/// The owned atoms of one part of a list.
class PartAtoms {
 public:
  PartAtoms(const NeighborList& list, Part part);

  int size() const { return size_; }
  /// Null where they are the first `size()` atoms.
  const int* data() const { return atoms_; }
  int operator[](int k) const { return atoms_ == nullptr ? k : atoms_[k]; }
  /// These atoms and their neighbours lie in the first `rows()` rows.
  int rows() const { return rows_; }

 private:
  const int* atoms_ = nullptr;
  int size_;
  int rows_;
};

/// Edges grouped by centre, in the order of the owned atoms. Those within a second, shorter cutoff
/// are *inner*. They stand first among a centre's edges, in the order of the list.
class Graph {
 public:
  int owned() const { return static_cast<int>(first_.size()) - 1; }
  int rows() const { return static_cast<int>(element_.size()); }
  std::int64_t edges() const { return first_.back(); }
  /// Of one centre.
  int most_edges() const { return most_edges_; }
  /// [owned + 1]: centre i has the edges from first()[i] up to first()[i + 1].
  const std::int64_t* first() const { return first_.data(); }
  /// [owned]: where each centre's edges end for a reader with this cutoff. They are the inner ones
  /// if those suffice.
  const std::int64_t* end(double cutoff) const {
    return cutoff <= inner_cutoff_ ? inner_end_.data() : first() + 1;
  }
  /// [edges]: the neighbour's row
  const int* neighbor() const { return neighbor_.data(); }
  /// [rows]: as `Atoms::element`
  const int* element() const { return element_.data(); }
  /// Infinite without edges.
  double closest_distance() const { return closest_distance_; }

  /// The arrays of edges are this much longer, so that a SIMD vector may start at any edge.
  static constexpr int kSpareEdges = 16;

 protected:
  int most_edges_ = 0;
  double closest_distance_ = 0;
  std::vector<int> element_;
  double inner_cutoff_ = 0;
  std::vector<std::int64_t> first_{0}, inner_end_;
  Buffer<int> neighbor_;
};

/// A graph with the edges' separations, which are taken in float64 and then rounded to T.
template <class T>
class SpatialGraph : public Graph {
 public:
  explicit SpatialGraph(int threads = 1, double inner_cutoff = 0) : threads_(threads) {
    inner_cutoff_ = inner_cutoff;
  }

  /// `admit` is called once the sizes, `first` and `element` are known, and before anything is
  /// allocated for the edges. Throws `BadGeometry`.
  void build(
      const NeighborList& list, const Atoms& atoms, double cutoff,
      const std::function<void()>& admit = [] {});

  /// [edges]: d = x_neighbour - x_centre
  const Vec3<T>* separation() const { return separation_.data(); }

  std::size_t memory_bytes() const;
  /// What `memory_bytes` is with no more room than the edges need.
  std::size_t least_bytes() const;

 private:
  class Search;
  bool fill_in_one_pass(Search& search);
  void count_edges(Search& search);
  void fill_as_counted(Search& search);
  void put_inner_edges_first();

  int threads_;
  Buffer<PaddedVec3> position_;   ///< as `SearchedAtoms`
  std::vector<int> row_of_atom_;  ///< as `NeighborList::row`, whose branch is unpredictable
  std::vector<int> listed_;       ///< [owned]: the length of a centre's list, or 0 if it is unseen
  Buffer<Vec3<T>> separation_;
};

/// The edges of some centres, grouped by the neighbour's row.
class EdgesByNeighbor {
 public:
  /// The edge `graph.first()[centres[place]] + slot`.
  struct Entry {
    int place;
    int slot;
  };

  explicit EdgesByNeighbor(int threads = 1) : threads_(threads) {}

  /// `end` is from `Graph::end`.
  void build(const Graph& graph, const std::int64_t* end, const int* centres, int count);

  /// [rows + 1]: row j has the entries from first()[j] up to first()[j + 1], ordered by place.
  const std::int64_t* first() const { return first_.data(); }
  const Entry* entries() const { return entries_.data(); }
  /// What `memory_bytes` becomes for all centres of this graph.
  std::size_t bytes_for(const Graph& graph) const;
  std::size_t memory_bytes() const;

 private:
  int threads_;
  Buffer<std::int64_t> first_;
  Buffer<int> cursor_;  ///< [threads][rows]
  Buffer<Entry> entries_;
};

}  // namespace halo
