// The steps around a Torch program, against a crystal whose energy can be counted by hand.
#include "cases.h"
#include "core/gpu.h"
#include "spring_program.h"

namespace halo::test {
namespace {

class TorchSteps : public ::testing::TestWithParam<Device> {};

/// The GPU numbers the edges in tiles of 1024 atoms, so the sizes lie on both sides of that.
TEST_P(TorchSteps, NumberTheEdgesOfAnyNumberOfAtoms) {
  Settings settings;
  settings.device = GetParam();
  settings.precision = Precision::float64;
  const bool on_gpu = settings.device == Device::cuda;
  if (on_gpu && survey_gpus().count() == 0) GTEST_SKIP() << survey_gpus().why_not;
  std::unique_ptr<Evaluator> evaluator = make_spring_evaluator({}, settings);
  if (on_gpu) evaluator = stage_through_host(std::move(evaluator), settings);

  // Rows of three atoms, 2 apart: the middle one has two springs, and each end has one.
  const Structure cell =
      cubic_cell(8, {{0.25, 0.5, 0.5}, {0.5, 0.5, 0.5}, {0.75, 0.5, 0.5}}, {0, 0, 0});
  for (const int side : {1, 15, 11}) {
    System system(replicated(cell, {side, side, side}), kSpringCutoff + 1.5);
    evaluator->set_list(system.list());
    const Result result = system.evaluate(*evaluator);
    std::vector<double> energy, force;
    for (int row = 0; row < side * side * side; ++row) {
      energy.insert(energy.end(), {2, 4, 2});
      force.insert(force.end(), {4, 0, 0, 0, 0, 0, -4, 0, 0});
    }
    EXPECT_TRUE(is_close(result.energy, energy, kDoubleTolerance));
    EXPECT_TRUE(is_close(result.force, force, kDoubleTolerance));
  }
}

INSTANTIATE_TEST_SUITE_P(Engine, TorchSteps, ::testing::Values(Device::cpu, Device::cuda),
                         [](const auto& test) {
                           return test.param == Device::cpu ? "cpu" : "cuda";
                         });

}  // namespace
}  // namespace halo::test
