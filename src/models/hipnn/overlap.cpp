#include "models/hipnn/overlap.h"

#include <algorithm>
#include <array>
#include <functional>

namespace halo::hipnn {

std::vector<Tactic> tactics_to_try(int blocks, const Settings& settings) {
  const Overlap most = settings.overlap == false ? Overlap::none : Overlap::full;
  // A trace waits for the GPU after each stage, so that timing would say nothing.
  if (settings.device == Device::cpu || settings.trace != nullptr) return {{most}};
  if (settings.overlap) return {{most, true}, {most}};
  if (blocks == 1) return {{Overlap::none, true}, {Overlap::none}, {most}};
  return {{Overlap::none, true}, {Overlap::senders, true}, {Overlap::none}, {Overlap::tables},
          {Overlap::senders},    {Overlap::boundary},      {Overlap::full}};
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

  // The first step of a turn follows another's. A list or output makes one step long, and the next
  // seem short, as the host regains its lead over the GPU. So the second shortest counts.
  std::vector<Time::duration> sums(candidates_.size());
  for (int turn = 0; turn * kStepsOfTurn < steps(); ++turn) {
    std::array<Time::duration, kStepsOfTurn - 1> times{};
    const auto start = starts_.begin() + std::ptrdiff_t{turn} * kStepsOfTurn + 1;
    std::transform(start + 1, start + kStepsOfTurn, start, times.begin(), std::minus<>());
    std::sort(times.begin(), times.end());
    sums[candidate_of(turn)] += times[1];
  }
  return best_ = candidates_[std::min_element(sums.begin(), sums.end()) - sums.begin()];
}

}  // namespace halo::hipnn
