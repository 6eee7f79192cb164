// How much of a step is computed while the halo's messages travel. The exchanges are the same
// whatever it is, so each rank chooses for itself.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "core/settings.h"

namespace halo::hipnn {

/// Each includes the one before, and launches more of a GPU's kernels twice. The CPU's kernels lose
/// nothing by it, and go from `none` straight to `full`.
enum class Overlap : std::uint8_t {
  none,
  tables,    ///< (3) and (15) are made apart for ghosts, and the last sums take the boundary first
  senders,   ///< a later layer's backward sums take the ghosts first
  boundary,  ///< the forward pass of each block but the last takes the boundary first
  full,      ///< the last block's interior does not wait for the features
};

/// How a GPU goes through a step that has exchanges.
struct Tactic {
  Overlap overlap = Overlap::none;
  /// The stretches between exchanges are CUDA graphs. That spares the host, but a graph's first
  /// kernel cannot start early.
  bool replays = false;
};

/// What a GPU's steps are timed with; or the one choice that there is.
std::vector<Tactic> tactics_to_try(int blocks, const Settings& settings);

/// Now and then gives each candidate two turns of a few steps, and keeps the one whose steps were
/// shortest. All ranks count the same steps, so they try the same candidate at the same time.
class OverlapTrial {
 public:
  using Time = std::chrono::steady_clock::time_point;
  static constexpr int kStepsOfTurn = 6;
  static constexpr int kPeriod = 2000;

  explicit OverlapTrial(std::vector<Tactic> candidates) : candidates_(std::move(candidates)) {}

  int steps() const { return 2 * kStepsOfTurn * static_cast<int>(candidates_.size()); }

  /// Call as each step starts. The host waits for messages in all of them, so it keeps the GPU's
  /// pace.
  Tactic next(Time now);

 private:
  /// The second turns come in reverse order, so that a GPU's drifting clock favours none.
  int candidate_of(int turn) const;

  std::vector<Tactic> candidates_;
  std::vector<Time> starts_;  ///< of the steps on trial
  int step_ = 0;
  Tactic best_;
};

}  // namespace halo::hipnn
