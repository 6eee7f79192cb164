// The edges of one evaluation, on the host. An edge is an owned centre and a neighbour within the
// cutoff; atoms that the model must not see have none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/buffer.h"
#include "core/evaluator.h"

namespace halo {

/// Edges grouped by centre, in the order of the owned atoms.
class Graph {
 public:
  explicit Graph(int threads = 1) : threads_(threads) {}

  /// Throws `BadGeometry`.
  void build(const NeighborList& list, const Atoms& atoms, double cutoff) {
    select(list, atoms, cutoff);
    fill(list, atoms);
  }

  /// The two halves of `build`. After `select` the sizes, `first` and `element` are known, and
  /// nothing is allocated for the edges yet.
  void select(const NeighborList& list, const Atoms& atoms, double cutoff);
  void fill(const NeighborList& list, const Atoms& atoms);

  int owned() const { return owned_; }
  int rows() const { return static_cast<int>(element_.size()); }
  std::int64_t edges() const { return first_.back(); }
  /// [owned + 1]: centre i has the edges from first()[i] up to first()[i + 1].
  const std::int64_t* first() const { return first_.data(); }
  /// [edges]: the neighbour's row
  const int* neighbor() const { return neighbor_.data(); }
  /// [edges]: d = x_neighbour - x_centre
  const Vec3<double>* separation() const { return separation_.data(); }
  /// [rows]: as `Atoms::element`
  const int* element() const { return element_.data(); }
  /// Infinite without edges.
  double closest_distance() const { return closest_distance_; }

  std::size_t memory_bytes() const;
  static constexpr std::size_t kBytesPerEdge = sizeof(int) + sizeof(Vec3<double>);
  /// What `memory_bytes` is without the edges.
  std::size_t selection_bytes() const;

 private:
  int threads_;
  int owned_ = 0;
  double closest_distance_ = 0;
  std::vector<int> element_;
  std::vector<std::int64_t> first_{0};
  std::vector<std::int64_t> first_selected_;  ///< [owned]: where a centre starts in `selected_`
  Buffer<int> selected_;                      ///< the neighbours, as atoms
  Buffer<int> neighbor_;
  Buffer<Vec3<double>> separation_;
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

  void build(const Graph& graph, const int* centres, int count);

  /// [rows + 1]: row j has the entries from first()[j] up to first()[j + 1], ordered by place.
  const std::int64_t* first() const { return first_.data(); }
  const Entry* entries() const { return entries_.data(); }
  std::size_t memory_bytes() const;

 private:
  int threads_;
  Buffer<std::int64_t> first_;
  Buffer<int> cursor_;  ///< [threads][rows]
  Buffer<Entry> entries_;
};

}  // namespace halo
