// A sender's Q is needed only from the first centre that reads it to the last. Taking a chunk's
// centres in waves lets a few slots hold all Q in turn, and those tend to stay in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/edges/graph.h"
#include "core/parallel.h"

namespace halo::hipnn::cpu {

class Waves {
 public:
  struct Wave {
    Range centres;
    Range entering;  ///< in `entering()`: the senders that this wave is the first to read
    Range leaving;   ///< in `leaving()`: those that it is the last to read
  };

  /// `size` centres make a wave.
  explicit Waves(int size) : size_(size) {}

  /// `end` is from `Graph::end`, and `chunk` is a range of `centres`. Within a wave, senders keep
  /// their order in `rows`. No wave spans the place `boundary`, so a sender that only the centres
  /// before it read, as any ghost is, has left by then.
  void plan(const Graph& graph, const std::int64_t* end, const int* centres, Range chunk,
            int boundary, const std::vector<int>& rows);

  const std::vector<Wave>& all() const { return waves_; }
  const int* entering() const { return entering_.data(); }
  const int* leaving() const { return leaving_.data(); }
  /// No more than there are senders.
  int slots() const { return slots_; }
  /// [rows], for senders
  const int* slot_of_row() const { return slot_of_row_.data(); }

  std::size_t bytes_for(const Graph& graph) const;
  std::size_t memory_bytes() const;

 private:
  void mark_neighbors(const Graph& graph, const std::int64_t* end, const int* centres, int wave);
  void group(Range Wave::*range, std::vector<int>& grouped);
  void assign_slots();

  int size_;
  int slots_ = 0;
  std::vector<Wave> waves_;
  std::vector<int> senders_, entering_, leaving_, slot_of_row_;
};

}  // namespace halo::hipnn::cpu
