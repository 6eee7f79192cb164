// The heat flux and the Born charges, against finite differences of per-atom values.
#include <numeric>

#include "cases.h"
#include "core/edges/edge_tally.h"
#include "core/error.h"
#include "support/random.h"

namespace halo::test {
namespace {

std::vector<Case> moment_cases() {
  std::vector<Case> cases;
  for (const Case& model : all_cases()) {
    const Shape& shape = model.shape;
    if (shape.widths[0] <= 10 || shape.charges != ChargeSource::none) cases.push_back(model);
  }
  return cases;
}

class Moments : public EngineTest {
 protected:
  /// With velocities v, sum over j of W_j v_j is the rate of sum over i of r_i e_i, less what the
  /// origin of each W_j adds to that.
  void expect_first_moments(Quantity quantity) const {
    Structure cluster = disordered({2, 2, 3}, shape().elements, 11);
    cluster.box = {40, 40, 40};
    const std::vector<double> v = Random(3).centred(3 * cluster.x.size(), 1);
    const std::unique_ptr<Evaluator> evaluator = make_evaluator();
    const auto evaluate_at = [&](double time) {
      System system(cluster, range());
      evaluator->set_list(system.list());
      std::vector<double> by = v;
      for (double& value : by) value *= time;
      system.displace(by);
      Query query;
      query.quantity = quantity;
      query.centroid_virial = time == 0;
      return system.evaluate(*evaluator, query);
    };
    const double step = 1e-6;
    const Result now = evaluate_at(0);
    const Result before = evaluate_at(-step);
    const Result after = evaluate_at(step);

    std::vector<double> flux(3);
    std::vector<double> expected(3);
    double rate = 0;
    for (std::size_t i = 0; i < cluster.x.size(); ++i) {
      const double own_rate = (after.energy[i] - before.energy[i]) / (2 * step);
      const double power = std::inner_product(&v[3 * i], &v[3 * i] + 3, &now.force[3 * i], 0.0);
      rate += own_rate + power;
      for (int a = 0; a < 3; ++a) {
        expected[a] += cluster.x[i][a] * (own_rate + power);
        for (int b = 0; b < 3; ++b) {
          flux[a] += now.centroid_virial[9 * i + centroid_index(a, b)] * v[3 * i + b];
        }
      }
    }
    EXPECT_NEAR(rate, 0, 1e-6);
    EXPECT_GT(std::abs(expected[0]), 1e-5);
    EXPECT_TRUE(is_close(flux, expected, 1e-6, 1));
  }
};

TEST_P(Moments, TheCentroidVirialGivesTheHeatFlux) {
  expect_first_moments(Quantity::energy);
}

TEST_P(Moments, ThatOfTheChargesGivesTheirCurrent) {
  if (model().info().has_charges) return expect_first_moments(Quantity::charge);
  EXPECT_THROW(expect_first_moments(Quantity::charge), Error);
}

TEST_P(Moments, NeitherGhostsNorAnEarlierStepChangeThem) {
  System system(small_structure(), range(), Folding::none);
  const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::mixed);
  evaluator->set_list(system.list());
  Query query = everything(model());
  query.centroid_virial = false;
  const Result plain = system.evaluate(*evaluator, query);
  if (model().info().has_charges) {
    Query of_charge;
    of_charge.quantity = Quantity::charge;
    const Result charges = system.evaluate(*evaluator, of_charge);
    EXPECT_TRUE(is_close(charges.energy, plain.outputs.at("charge"), kMixedTolerance));
    System folded(small_structure(), range());
    const std::unique_ptr<Evaluator> exact = make_evaluator();
    exact->set_list(folded.list());
    expect_close(charges, folded.evaluate(*exact, of_charge), kMixedTolerance);
  }
  expect_close(system.evaluate(*evaluator, everything(model())), evaluate(small_structure()),
               kMixedTolerance);
  expect_close(system.evaluate(*evaluator, query), plain, kMixedTolerance);
}

// A GPU records the second of these steps and replays the rest.
TEST_P(Moments, TheyFollowTheAtomsOverTheStepsOfOneList) {
  System system(small_structure(), range(), Folding::none);
  const std::unique_ptr<Evaluator> evaluator = make_evaluator();
  evaluator->set_list(system.list());
  std::vector<double> shift(std::size_t{3} * system.list().owned);
  for (int step = 0; step < 4; ++step) {
    shift[step] = 0.01;
    system.displace(shift);
    const std::unique_ptr<Evaluator> fresh = make_evaluator();
    fresh->set_list(system.list());
    expect_close(system.evaluate(*evaluator), system.evaluate(*fresh), 1e-11);
  }
}

// With more ghosts in reach, a GPU records the end of the step again and replays its start.
TEST_P(Moments, AStepAlongOneAxisLeavesTheNextWhole) {
  System system(small_structure(), range(), Folding::none);
  const std::unique_ptr<Evaluator> evaluator = make_evaluator();
  evaluator->set_list(system.list());
  const auto scale = [&](double by) { system.transform({{{by, 0, 0}, {0, by, 0}, {0, 0, by}}}); };
  Query along_x;
  along_x.totals = false;
  along_x.moment_direction = Vec3<double>{1, 0, 0};
  scale(1.5);
  for (int step = 0; step < 3; ++step) {
    system.evaluate(*evaluator);
    system.evaluate(*evaluator, along_x);
  }
  scale(1 / 1.5);
  const std::unique_ptr<Evaluator> fresh = make_evaluator();
  fresh->set_list(system.list());
  expect_close(system.evaluate(*evaluator), system.evaluate(*fresh), 1e-11);
}

INSTANTIATE_TEST_SUITE_P(Hipnn, Moments,
                         ::testing::Combine(::testing::ValuesIn(all_backends()),
                                            ::testing::ValuesIn(moment_cases())),
                         EngineTest::name);

}  // namespace
}  // namespace halo::test
