// The order in which the CPU kernels take atoms, and its division into chunks that fit in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/edges/graph.h"
#include "core/parallel.h"
#include "models/hipnn/cpu/waves.h"

namespace halo::hipnn::cpu {

/// A *place* is an index into `centres()`.
class Chunks {
 public:
  struct Capacity {
    int centres = 0;
    int senders = 0;
  };

  /// Without `groups_edges`, `by_sender` stays empty.
  Chunks(int threads, int wave_size, bool groups_edges)
      : threads_(threads), groups_edges_(groups_edges), by_sender_(threads), waves_(wave_size) {}

  /// Orders all rows along a space-filling curve, so that atoms taken in turn share neighbours.
  /// With a `cell` of 0 they keep their order. Those of the interior come after all others.
  void sort_rows(const NeighborList& list, const Atoms& atoms, double cell);
  /// Starts an evaluation. With `parts_apart`, no chunk has centres of both parts.
  void divide(const Graph& graph, Capacity capacity, bool parts_apart);

  /// The smallest capacity that `divide` takes. Far smaller chunks would mostly repeat work.
  static Capacity least_capacity(const Graph& graph);
  std::size_t bytes_for(const Graph& graph, bool with_senders) const;
  std::size_t memory_bytes() const;

  /// The owned atoms that the model sees.
  const std::vector<int>& centres() const { return centres_; }
  Range places_of(Part part) const;
  /// By the place of the centre.
  const std::int64_t* first_edge() const { return first_edge_.data(); }
  /// Ranges of places.
  const std::vector<Range>& chunks() const { return chunks_; }

  /// Of the waves of any chunk, for blocks of up to this cutoff.
  int most_slots(const Graph& graph, double cutoff);

  /// Makes the following describe this chunk, for a block of this cutoff.
  void find_senders(const Graph& graph, double cutoff, Range chunk);
  const Waves& waves() const { return waves_; }
  /// Its places count from the chunk's first.
  const EdgesByNeighbor& by_sender() const { return by_sender_; }

 private:
  int threads_;
  bool groups_edges_;
  std::vector<int> sorted_rows_;
  int rows_before_interior_ = 0;
  std::vector<int> centres_;
  int boundary_ = 0;  ///< the place at which the interior begins
  std::vector<std::int64_t> first_edge_;
  std::vector<Range> chunks_;

  int described_chunk_ = -1;  ///< by its first place
  const std::int64_t* described_end_ = nullptr;
  EdgesByNeighbor by_sender_;
  Waves waves_;
};

}  // namespace halo::hipnn::cpu
