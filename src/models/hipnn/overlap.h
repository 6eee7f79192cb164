// How much of a step is computed while the halo's messages travel. The exchanges are the same
// whatever it is, so each rank chooses for itself.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace halo::hipnn {

/// Each includes the one before, and launches more of a GPU's kernels twice. The CPU's kernels lose
/// nothing by it, and go from `none` straight to `full`.
enum class Overlap : std::uint8_t {
  none,
  tables,     ///< a later layer's products with V are made apart for ghosts and owned atoms
  last_sums,  ///< the way back through the first block takes the boundary first
  senders,    ///< a later layer's backward sums take the ghosts first
  full,       ///< the forward pass of each block but the last takes the boundary first
};

/// Now and then gives each candidate a few steps, and keeps the one whose steps were shortest. All
/// ranks count the same steps, so they try the same candidate at the same time.
class OverlapTrial {
 public:
  using Time = std::chrono::steady_clock::time_point;
  static constexpr int kStepsEach = 6;
  static constexpr int kPeriod = 2000;

  explicit OverlapTrial(std::vector<Overlap> candidates) : candidates_(std::move(candidates)) {}

  /// Call as each step starts. The host waits for messages in all of them, so it keeps the GPU's
  /// pace.
  Overlap next(Time now);

 private:
  std::vector<Overlap> candidates_;
  std::vector<Time> starts_;  ///< of the steps on trial
  int step_ = 0;
  Overlap best_ = Overlap::none;
};

}  // namespace halo::hipnn
