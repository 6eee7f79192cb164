// One body of tests for the reference, CPU and CUDA kernels.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "cases.h"
#include "core/error.h"
#include "support/random.h"

namespace halo::test {
namespace {

/// Sums [atoms][width] over the atoms.
std::vector<double> column_sums(const std::vector<double>& values, int width) {
  std::vector<double> sums(width);
  for (std::size_t k = 0; k < values.size(); ++k) sums[k % width] += values[k];
  return sums;
}

/// The per-atom values that `result` would have if atom k were its atom `source[k]`.
Result rearranged(Result result, const std::vector<int>& source) {
  const std::size_t atoms = result.energy.size();
  const auto rearrange = [&](std::vector<double>& values) {
    const auto width = static_cast<std::ptrdiff_t>(values.size() / atoms);
    std::vector<double> moved;
    for (const int atom : source) {
      moved.insert(moved.end(), values.begin() + atom * width, values.begin() + (atom + 1) * width);
    }
    values = moved;
  };
  for (auto* values : {&result.force, &result.energy, &result.virial, &result.centroid_virial}) {
    rearrange(*values);
  }
  for (auto& [name, values] : result.outputs) rearrange(values);
  return result;
}

Result replicated(const Result& cell, int copies) {
  std::vector<int> source(cell.energy.size() * copies);
  for (std::size_t k = 0; k < source.size(); ++k)
    source[k] = static_cast<int>(k % cell.energy.size());
  Result whole = rearranged(cell, source);
  whole.totals.energy *= copies;
  for (double& value : whole.totals.virial) value *= copies;
  for (double& value : whole.totals.member_energies) value *= copies;
  return whole;
}

std::vector<Case> narrow_cases() {
  std::vector<Case> cases;
  for (const Case& model : all_cases()) {
    if (model.shape.widths[0] <= 20) cases.push_back(model);
  }
  return cases;
}

/// The reference kernels are checked against themselves only for the halo and for `mixed`, which
/// the narrow shapes cover.
std::vector<EngineTest::ParamType> shapes_of_every_backend() {
  std::vector<EngineTest::ParamType> pairs;
  for (const Backend& backend : all_backends()) {
    const bool is_reference = backend.settings.kernels == Kernels::reference;
    for (const Case& model : is_reference ? narrow_cases() : all_cases())
      pairs.emplace_back(backend, model);
  }
  return pairs;
}

class EveryShape : public EngineTest {
 protected:
  /// The reference kernels are slow, so the back ends share their result.
  const Result& expected() const {
    static std::map<std::string, Result> known;
    const std::string& name = std::get<1>(GetParam()).name;
    if (known.count(name) == 0) known[name] = evaluate_reference(small_structure());
    return known[name];
  }
};

TEST_P(EveryShape, DoubleAgreesWithReference) {
  expect_close(evaluate(small_structure(), Precision::float64, Folding::none), expected(),
               kDoubleTolerance);
}

TEST_P(EveryShape, MixedAgreesWithReference) {
  expect_close(evaluate(small_structure(), Precision::mixed, Folding::y_and_z), expected(),
               kMixedTolerance);
}

// A GPU records the first of these steps and replays the second.
TEST_P(EveryShape, ThePlainStepAgreesWithReference) {
  System system(small_structure(), range());
  const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::mixed);
  evaluator->set_list(system.list());
  const Result plain{expected().totals, expected().force, {}, {}, {}, {}};
  for (int step = 0; step < 2; ++step) {
    expect_close(system.evaluate(*evaluator, {false, Request::kMean, {}}), plain, kMixedTolerance);
  }
  // Without totals, a GPU leaves out what only the heads read.
  Query forces{false, Request::kMean, {}};
  forces.totals = false;
  EXPECT_TRUE(is_close(system.evaluate(*evaluator, forces).force, plain.force, kMixedTolerance));
}

INSTANTIATE_TEST_SUITE_P(Hipnn, EveryShape, ::testing::ValuesIn(shapes_of_every_backend()),
                         EngineTest::name);

/// The GPU maps its threads to atoms in other ways once there are atoms enough to fill it.
class LargeSystem : public EngineTest {};

TEST_P(LargeSystem, AgreesWithItsCellWholeAndInChunks) {
  const Result expected = replicated(evaluate_reference(small_structure()), 40 * 7 * 5);
  System system(replicated(small_structure(), {40, 7, 5}), range());
  ASSERT_GE(system.list().owned, 8192);
  std::size_t budget = 0;
  // A fused single block has no workspace to cut into chunks.
  const bool has_workspace = shape().widths.size() > 1 || shape().widths[0] > 128;
  for (int turn = 0; turn < (has_workspace ? 2 : 1); ++turn) {
    const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::mixed, budget);
    evaluator->set_list(system.list());
    expect_close(system.evaluate(*evaluator, everything(model())), expected, kMixedTolerance);
    budget = evaluator->memory_bytes() / 10 * 9;
  }
}

// The second of these steps is recorded, and the third replayed. `fast` keeps 11 bits or more.
TEST_P(LargeSystem, ThePlainStepAgreesWithItsCell) {
  const Result expected = replicated(evaluate_reference(small_structure()), 20 * 7 * 5);
  System system(replicated(small_structure(), {20, 7, 5}), range());
  Query forces{false, Request::kMean, {}};
  forces.totals = false;
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::mixed, kMixedTolerance), {Precision::fast, 1e-2}}) {
    const std::unique_ptr<Evaluator> evaluator = make_evaluator(precision);
    evaluator->set_list(system.list());
    for (int step = 0; step < 3; ++step) {
      EXPECT_TRUE(is_close(system.evaluate(*evaluator, forces).force, expected.force, tolerance));
    }
  }
}

/// A stretched system leaves the later rows of its tables as the dense one wrote them. Its copies
/// may also take other kernels than it does.
TEST_P(LargeSystem, NothingIsLeftOfADenserOrASmallerOne) {
  constexpr double kStretch = 1.4;
  Structure stretched = small_structure();
  for (double& length : stretched.box) length *= kStretch;
  for (Point& x : stretched.x) x = {kStretch * x[0], kStretch * x[1], kStretch * x[2]};
  const Result expected = evaluate_reference(stretched);
  const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::mixed);
  const auto evaluate_copies = [&](const Structure& cell, int side) {
    System system(replicated(cell, {side, side, side}), range(), Folding::y_and_z);
    evaluator->set_list(system.list());
    return system.evaluate(*evaluator, everything(model()));
  };
  evaluate_copies(small_structure(), 8);
  for (const int side : {2, 8}) {
    expect_close(evaluate_copies(stretched, side), replicated(expected, side * side * side),
                 kMixedTolerance);
  }
}

std::vector<EngineTest::ParamType> shapes_on_the_gpu() {
  std::vector<EngineTest::ParamType> pairs;
  for (const EngineTest::ParamType& pair : shapes_of_every_backend()) {
    if (std::get<0>(pair).settings.device == Device::cuda) pairs.push_back(pair);
  }
  return pairs;
}

INSTANTIATE_TEST_SUITE_P(Hipnn, LargeSystem, ::testing::ValuesIn(shapes_on_the_gpu()),
                         EngineTest::name);

class FastPrecision : public EngineTest {};

/// Its operands have 11 bits or more.
TEST_P(FastPrecision, IsCloseToTheReference) {
  const Result fast = evaluate(small_structure(), Precision::fast, Folding::y_and_z);
  const Result expected = evaluate_reference(small_structure());
  EXPECT_TRUE(is_close(fast.force, expected.force, 1e-2));
  EXPECT_TRUE(is_close(fast.energy, expected.energy, 1e-2));
}

INSTANTIATE_TEST_SUITE_P(Hipnn, FastPrecision, ::testing::ValuesIn(shapes_on_the_gpu()),
                         EngineTest::name);

class EveryNarrowShape : public EngineTest {};

/// Along one random direction, in which every atom moves and the cell is strained.
TEST_P(EveryNarrowShape, ForcesAndVirialMatchFiniteDifferences) {
  const Structure structure = small_structure();
  const Result result = evaluate(structure);
  Random random(3);
  const std::vector<double> direction = random.centred(result.force.size(), 1);
  const std::vector<double> strain = random.centred(6, 0.2);

  const std::unique_ptr<Evaluator> evaluator = make_evaluator();
  const auto energy_at = [&](double move, double stretch) {
    System system(structure, range());
    evaluator->set_list(system.list());
    std::vector<double> by = direction;
    for (double& value : by) value *= move;
    system.displace(by);
    system.transform({{{1 + stretch * strain[0], stretch * strain[3], stretch * strain[4]},
                       {0, 1 + stretch * strain[1], stretch * strain[5]},
                       {0, 0, 1 + stretch * strain[2]}}});
    return system.evaluate(*evaluator, {false, Request::kMean, {}}).totals.energy;
  };
  const double step = 1e-6;
  const double work =
      std::inner_product(direction.begin(), direction.end(), result.force.begin(), 0.0);
  const double strain_work =
      std::inner_product(strain.begin(), strain.end(), result.totals.virial.begin(), 0.0);
  EXPECT_GT(std::abs(work), 1e-5);
  EXPECT_TRUE(is_close({work}, {(energy_at(-step, 0) - energy_at(step, 0)) / (2 * step)}, 1e-6, 1));
  EXPECT_TRUE(
      is_close({strain_work}, {(energy_at(0, -step) - energy_at(0, step)) / (2 * step)}, 1e-6, 1));
}

INSTANTIATE_TEST_SUITE_P(Hipnn, EveryNarrowShape,
                         ::testing::Combine(::testing::ValuesIn(all_backends()),
                                            ::testing::ValuesIn(narrow_cases())),
                         EngineTest::name);

class EveryKind : public EngineTest {};

/// A GPU has other kernels for each.
constexpr std::pair<Precision, double> kPrecisions[] = {{Precision::float64, kDoubleTolerance},
                                                        {Precision::mixed, kMixedTolerance}};

TEST_P(EveryKind, AtomsSumToTheTotals) {
  const Result result = evaluate(small_structure(), Precision::float64, Folding::none);
  const std::vector<double> w(result.totals.virial.begin(), result.totals.virial.end());
  EXPECT_TRUE(is_close(column_sums(result.energy, 1), {result.totals.energy}, kDoubleTolerance));
  EXPECT_TRUE(is_close(column_sums(result.force, 3), {0, 0, 0}, kDoubleTolerance, 1));
  EXPECT_TRUE(is_close(column_sums(result.virial, 6), w, kDoubleTolerance));
  EXPECT_TRUE(is_close(column_sums(result.centroid_virial, 9),
                       {w[0], w[1], w[2], w[3], w[4], w[5], w[3], w[4], w[5]}, kDoubleTolerance));
}

TEST_P(EveryKind, RotationTurnsTheForces) {
  System system(small_structure(), range());
  const std::unique_ptr<Evaluator> evaluator = make_evaluator();
  evaluator->set_list(system.list());
  const Result before = system.evaluate(*evaluator);

  // Two reflections in random planes make a rotation, and the first alone tests inversion.
  Random random(5);
  std::vector<double> turned = before.force;
  for (int reflection = 0; reflection < 2; ++reflection) {
    const std::vector<double> n = random.centred(3, 1);
    const double scale = 2 / std::inner_product(n.begin(), n.end(), n.begin(), 0.0);
    std::array<Point, 3> matrix{};
    for (int k = 0; k < 9; ++k) {
      matrix[k / 3][k % 3] = (k / 3 == k % 3 ? 1 : 0) - scale * n[k / 3] * n[k % 3];
    }
    system.transform(matrix);
    for (auto force = turned.begin(); force != turned.end(); force += 3) {
      const double along = scale * std::inner_product(n.begin(), n.end(), force, 0.0);
      for (int axis = 0; axis < 3; ++axis) force[axis] -= along * n[axis];
    }
    const Result after = system.evaluate(*evaluator);
    EXPECT_TRUE(is_close(after.energy, before.energy, kDoubleTolerance));
    EXPECT_TRUE(is_close(after.force, turned, kDoubleTolerance));
  }
}

TEST_P(EveryKind, TranslationChangesNothing) {
  Structure structure = small_structure();
  const Result before = evaluate(structure);
  for (Point& x : structure.x) x = {x[0] + 0.7, x[1] - 3.1, x[2] + 4.9};
  expect_close(evaluate(structure), before, kDoubleTolerance);

  System far(structure, range());
  far.displace(std::vector<double>(before.force.size(), 1e4));
  const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::mixed);
  evaluator->set_list(far.list());
  expect_close(far.evaluate(*evaluator, everything(model())), before, kMixedTolerance);
}

TEST_P(EveryKind, PermutationPermutesTheResults) {
  const Structure structure = small_structure();
  std::vector<int> source(structure.x.size());
  std::iota(source.begin(), source.end(), 0);
  Random random(9);
  for (int k = 1; k < static_cast<int>(source.size()); ++k) {
    std::swap(source[k], source[random.below(k)]);
  }
  Structure permuted = structure;
  for (std::size_t k = 0; k < source.size(); ++k) {
    permuted.x[k] = structure.x[source[k]];
    permuted.type[k] = structure.type[source[k]];
  }
  expect_close(evaluate(permuted), rearranged(evaluate(structure), source), kDoubleTolerance);
}

TEST_P(EveryKind, ReplicationRepeatsTheResults) {
  const Result expected = replicated(evaluate_reference(small_structure()), 14);
  const Structure whole = replicated(small_structure(), {7, 2, 1});
  expect_close(evaluate(whole), expected, kDoubleTolerance);
  expect_close(evaluate(whole, Precision::mixed, Folding::none), expected, kMixedTolerance);
}

TEST_P(EveryKind, TheMeanIsThatOfTheMembers) {
  System system(small_structure(), range(), Folding::none);
  const std::unique_ptr<Evaluator> evaluator = make_evaluator();
  evaluator->set_list(system.list());
  const Result mean = system.evaluate(*evaluator);
  const int members = model().info().members;
  std::vector<double> force(mean.force.size());
  std::vector<double> energies;
  for (int member = 0; member < members; ++member) {
    const Result one = system.evaluate(*evaluator, {true, member, {}});
    EXPECT_TRUE(one.totals.member_energies.empty());
    EXPECT_TRUE(is_close(column_sums(one.energy, 1), {one.totals.energy}, kDoubleTolerance));
    energies.push_back(one.totals.energy);
    for (std::size_t k = 0; k < force.size(); ++k) force[k] += one.force[k] / members;
  }
  EXPECT_TRUE(is_close(mean.force, force, kDoubleTolerance));
  EXPECT_TRUE(is_close({mean.totals.energy * members}, column_sums(energies, 1), kDoubleTolerance));
  if (members == 1) energies.clear();
  EXPECT_TRUE(is_close(mean.totals.member_energies, energies, kDoubleTolerance));
}

TEST_P(EveryKind, UnseenAtomsAreAsIfAbsent) {
  const Structure seen = small_structure();
  Structure all = seen;
  all.element_of_type.push_back(-1);
  // One of them even lies on top of another atom.
  for (const Point& x : {seen.x[3], Point{1, 2, 3}, Point{0.1, 5, 0.2}}) {
    all.x.push_back(x);
    all.type.push_back(shape().elements);
  }
  Result expected = evaluate(seen);
  expected.force.resize(3 * all.x.size());
  expected.energy.resize(all.x.size());
  expected.virial.resize(6 * all.x.size());
  expected.centroid_virial.resize(9 * all.x.size());
  for (auto& [name, values] : expected.outputs) values.resize(all.x.size());
  expect_close(evaluate(all, Precision::float64, Folding::y_and_z), expected, kDoubleTolerance);
  expect_close(evaluate(all, Precision::mixed, Folding::y_and_z), expected, kMixedTolerance);
}

TEST_P(EveryKind, AtomsChangeBetweenListBuilds) {
  for (const auto& [precision, tolerance] : kPrecisions) {
    Structure structure = small_structure();
    System system(structure, range(), Folding::y_and_z);
    const std::unique_ptr<Evaluator> evaluator = make_evaluator(precision);
    evaluator->set_list(system.list());
    const Result first = system.evaluate(*evaluator, everything(model()));
    expect_close(system.evaluate(*evaluator, everything(model())), first,
                 precision == Precision::float64 ? 1e-13 : tolerance);

    const std::vector<double> by = Random(2).centred(first.force.size(), 0.06);
    system.displace(by);
    for (std::size_t k = 0; k < by.size(); ++k) structure.x[k / 3][k % 3] += by[k];
    structure.type[4] = (structure.type[4] + 1) % shape().elements;
    system.set_type(4, structure.type[4]);
    expect_close(system.evaluate(*evaluator, everything(model())), evaluate_reference(structure),
                 tolerance);
  }
}

TEST_P(EveryKind, OneEvaluatorServesSystemsOfAnySize) {
  const Structure none{{20, 20, 20}, {}, {}, {0}};
  const Structure lone = cubic_cell(20, {{0.5, 0.5, 0.5}}, {0});
  const Structure own_images = cubic_cell(2.6, {{0.2, 0.3, 0.4}, {0.6, 0.7, 0.7}}, {0, 1});
  for (const auto& [precision, tolerance] : kPrecisions) {
    const std::unique_ptr<Evaluator> evaluator = make_evaluator(precision);
    for (const Structure& structure : {none, lone, small_structure(), none, own_images}) {
      SCOPED_TRACE(std::to_string(structure.x.size()) + " atoms");
      System system(structure, range(), Folding::none);
      evaluator->set_list(system.list());
      const Result result = system.evaluate(*evaluator, everything(model()));
      expect_close(result, evaluate_reference(structure), tolerance);
      EXPECT_EQ(result.totals.energy == 0, structure.x.empty());
    }
  }
}

TEST_P(EveryKind, ManyNeighbours) {
  Structure dense = disordered({2, 2, 1}, shape().elements, 4);
  for (double& length : dense.box) length *= 0.45;
  for (Point& x : dense.x) x = {0.45 * x[0], 0.45 * x[1], 0.45 * x[2]};
  const Result expected = evaluate_reference(dense);
  for (const auto& [precision, tolerance] : kPrecisions) {
    expect_close(evaluate(dense, precision, Folding::y_and_z), expected, tolerance);
  }
}

/// Shrinks the budget until it is refused. On the way the kernels must work in chunks.
TEST_P(EveryKind, ASmallBudgetIsKeptOrRefused) {
  const bool is_slow = backend().settings.kernels == Kernels::reference;
  const std::array<int, 3> copies = is_slow ? std::array{1, 1, 1} : std::array{12, 3, 2};
  const Result expected =
      replicated(evaluate_reference(small_structure()), copies[0] * copies[1] * copies[2]);
  System system(replicated(small_structure(), copies), range(), Folding::y_and_z);
  std::size_t budget = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    SCOPED_TRACE("a budget of " + std::to_string(budget));
    try {
      const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::float64, budget);
      evaluator->set_list(system.list());
      expect_close(system.evaluate(*evaluator, everything(model())), expected, kDoubleTolerance);
      if (budget == 0) budget = budgeted_bytes();
      EXPECT_LE(budgeted_bytes(), budget);
      budget -= budget / 6;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find("memory"), std::string::npos) << error.what();
      EXPECT_GT(attempt, 0) << error.what();
      return;
    }
  }
  FAIL() << "no budget was too small";
}

TEST_P(EveryKind, BadGeometryNamesTheAtoms) {
  const auto atoms_at_fault = [&](System& system) {
    const std::unique_ptr<Evaluator> evaluator = make_evaluator(Precision::mixed);
    evaluator->set_list(system.list());
    try {
      system.evaluate(*evaluator);
    } catch (const BadGeometry& fault) {
      return std::pair{system.owner(fault.first), system.owner(fault.second)};
    }
    return std::pair{-1, -1};
  };
  Structure overlapping = small_structure();
  overlapping.x[7] = overlapping.x[2];
  System overlap(overlapping, range());
  const auto [first, second] = atoms_at_fault(overlap);
  EXPECT_EQ(std::min(first, second), 2);
  EXPECT_EQ(std::max(first, second), 7);

  for (const double bad :
       {std::numeric_limits<double>::quiet_NaN(), std::numeric_limits<double>::infinity()}) {
    System system(small_structure(), range());
    std::vector<double> by(3 * overlapping.x.size());
    by[3 * 5 + 1] = bad;
    system.displace(by);
    const auto [centre, neighbor] = atoms_at_fault(system);
    EXPECT_TRUE(centre == 5 || neighbor == 5) << bad << ": " << centre << " and " << neighbor;
  }
}

TEST_P(EveryKind, TheTailOfAHeavySensitivityCounts) {
  hipnn::Parameters parameters = seeded_parameters(shape(), 7);
  hipnn::Interaction& layer = parameters.networks[0].blocks[0].interaction;
  const Structure structure = small_structure();
  const double closest = evaluate_reference(structure).totals.closest_distance;
  // The last bell peaks short of the closest pair, which lies where it has fallen to 1e-8.
  const double rho = hipnn::radial_coordinate(layer.radial, closest).value;
  layer.sharpness.back() = 6.1 / (layer.peak.back() - rho);
  const auto each = static_cast<std::ptrdiff_t>(layer.weights.size() / layer.peak.size());
  std::for_each(layer.weights.end() - each, layer.weights.end(), [](double& w) { w *= 1e6; });
  replace_model(parameters);
  expect_close(evaluate(structure, Precision::mixed), evaluate_reference(structure),
               kMixedTolerance);
}

INSTANTIATE_TEST_SUITE_P(Hipnn, EveryKind,
                         ::testing::Combine(::testing::ValuesIn(all_backends()),
                                            ::testing::ValuesIn(small_cases())),
                         EngineTest::name);

}  // namespace
}  // namespace halo::test
