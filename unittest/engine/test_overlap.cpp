// The choice of an overlap, on a made-up clock.
#include <gtest/gtest.h>

#include <map>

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

}  // namespace
}  // namespace halo::hipnn
