#include "models/hipnn/overlap.h"

#include <algorithm>
#include <array>

namespace halo::hipnn {

Tactic OverlapTrial::next(Time now) {
  const int trial_steps = kStepsEach * static_cast<int>(candidates_.size());
  const int step = step_;
  step_ = (step_ + 1) % kPeriod;
  if (step > trial_steps) return best_;
  if (step == 0) starts_.clear();
  starts_.push_back(now);
  if (step < trial_steps) return candidates_[step / kStepsEach];

  // The first step of each follows another's. Lists and output only ever add time to a step, so the
  // second shortest of the others counts.
  Time::duration shortest = Time::duration::max();
  const Time* start = starts_.data();
  for (const Tactic& candidate : candidates_) {
    std::array<Time::duration, kStepsEach - 1> times{};
    for (std::size_t k = 0; k < times.size(); ++k) times[k] = start[k + 2] - start[k + 1];
    std::sort(times.begin(), times.end());
    if (times[1] < shortest) best_ = candidate;
    shortest = std::min(shortest, times[1]);
    start += kStepsEach;
  }
  return best_;
}

}  // namespace halo::hipnn
