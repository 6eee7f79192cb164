#include "models/hipnn/overlap.h"

#include <algorithm>

namespace halo::hipnn {

std::vector<Tactic> tactics_to_try(int blocks, const Settings& settings) {
  const Overlap most = settings.overlap == false ? Overlap::none : Overlap::full;
  // A trace waits for the GPU after each stage, so that timing would say nothing.
  if (settings.device == Device::cpu || settings.trace != nullptr) return {{most}};
  if (settings.overlap) return {{most, true}, {most}};
  if (blocks == 1) return {{Overlap::none, true}, {Overlap::none}, {most}};
  return {{Overlap::none, true}, {Overlap::senders, true}, {Overlap::none},   {Overlap::tables},
          {Overlap::senders},    {Overlap::boundary},      {Overlap::forces}, {Overlap::full}};
}

int OverlapTrial::candidate_of(int turn) const {
  return std::min(turn, steps() / kStepsOfTurn - 1 - turn);
}

Tactic OverlapTrial::next(Time now) {
  const int step = step_;
  step_ = (step_ + 1) % kPeriod;
  if (step > steps()) return best_;
  if (step == 0) starts_.clear();
  starts_.push_back(now);
  if (step < steps()) return candidates_[candidate_of(step / kStepsOfTurn)];

  // The first step of a turn follows another's. Lists and output only ever add time to a step, so
  // the shortest of the others counts.
  std::vector<Time::duration> sums(candidates_.size());
  for (int first = 0; first < steps(); first += kStepsOfTurn) {
    Time::duration shortest = Time::duration::max();
    for (int k = first + 1; k < first + kStepsOfTurn; ++k) {
      shortest = std::min(shortest, starts_[k + 1] - starts_[k]);
    }
    sums[candidate_of(first / kStepsOfTurn)] += shortest;
  }
  return best_ = candidates_[std::min_element(sums.begin(), sums.end()) - sums.begin()];
}

}  // namespace halo::hipnn
