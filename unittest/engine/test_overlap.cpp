// The choice of an overlap, on a made-up clock.
#include <gtest/gtest.h>

#include <map>
#include <utility>

#include "models/hipnn/overlap.h"

namespace halo::hipnn {
namespace {

class OverlapTrialTest : public testing::Test {
 protected:
  /// Returns the choice of the last step. Every fourth builds a list, which takes far longer.
  Overlap run(int steps, const std::map<Overlap, int>& microseconds, int drift = 0) {
    Overlap chosen{};
    for (int step = 0; step < steps; ++step) {
      chosen = trial_.next(now_).overlap;
      now_ += std::chrono::microseconds(microseconds.at(chosen) + drift * step +
                                        (step % 4 == 0 ? 900 : 0));
    }
    return chosen;
  }

  OverlapTrial trial_{{{Overlap::none}, {Overlap::senders}, {Overlap::full}}};
  OverlapTrial::Time now_;
};

TEST_F(OverlapTrialTest, KeepsTheShortestAndLooksAgainLater) {
  const int period = OverlapTrial::kPeriod;
  EXPECT_EQ(run(period, {{Overlap::none, 103}, {Overlap::senders, 100}, {Overlap::full, 101}}),
            Overlap::senders);
  EXPECT_EQ(run(period, {{Overlap::none, 300}, {Overlap::senders, 200}, {Overlap::full, 150}}),
            Overlap::full);
  EXPECT_EQ(run(period, {{Overlap::none, 90}, {Overlap::senders, 100}, {Overlap::full, 101}}),
            Overlap::none);
}

TEST_F(OverlapTrialTest, IsNotMisledByASlowingClock) {
  const std::map<Overlap, int> times{
      {Overlap::none, 1010}, {Overlap::senders, 1010}, {Overlap::full, 1000}};
  EXPECT_EQ(run(trial_.steps() + 1, times, 2), Overlap::full);
}

TEST_F(OverlapTrialTest, IsNotMisledByAHostThatRunsAhead) {
  // Under `full` the host leaves a step 400 before the GPU does. A list makes it wait.
  int lead = 0;
  Overlap chosen{};
  for (int step = 0; step <= trial_.steps(); ++step) {
    chosen = trial_.next(now_).overlap;
    const bool is_full = chosen == Overlap::full;
    const int next_lead = is_full && step % 7 != 0 ? 400 : 0;
    const int on_gpu = is_full ? 1100 : chosen == Overlap::senders ? 1000 : 1050;
    now_ += std::chrono::microseconds(on_gpu + std::exchange(lead, next_lead) - next_lead);
  }
  EXPECT_EQ(chosen, Overlap::senders);
}

}  // namespace
}  // namespace halo::hipnn
