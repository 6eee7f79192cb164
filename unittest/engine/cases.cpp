#include "cases.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/gpu.h"
#include "core/simd/simd_level.h"
#include "models/hipnn/model.h"

namespace halo::test {
namespace {

using hipnn::ActivationKind;
using hipnn::RepulsionKind;
using hipnn::ScreeningKind;

/// Adds a case, and returns its shape for further changes.
Shape& add(std::vector<Case>& cases, const std::string& name, const std::vector<int>& widths,
           int l_max, int n_max = 0) {
  Shape& shape = cases.emplace_back(Case{name, {}}).shape;
  shape.widths = widths;
  shape.l_max = l_max;
  shape.n_max = n_max;
  return shape;
}

void add_shapes(std::vector<Case>& cases) {
  for (const int width : {3, 10, 20, 32, 64, 85, 128, 160}) {
    const std::string suffix = "_" + std::to_string(width);
    add(cases, "plain" + suffix, {width, width}, 0);
    add(cases, "ts2" + suffix, {width, width}, 2);
    if (width % 5 == 0) add(cases, "ts1" + suffix, {width, width}, 1).sensitivities = 12;
    if (width > 3) add(cases, "hop" + suffix, {width, width}, 3, 4).sensitivities = 10;
  }
  add(cases, "ts2_48", {48, 48}, 2).sensitivities = 14;
  // A GPU has kernels of their own for a last slice of up to 16 features.
  add(cases, "ts1_36", {36, 36}, 1);
  add(cases, "ts2_72", {72, 72}, 2).sensitivities = 9;
  add(cases, "hop_44", {44, 44}, 3, 4).sensitivities = 7;
  // The widest and longest table that a GPU multiplies inside `envsum`.
  add(cases, "plain_16", {16, 16}, 0).sensitivities = 24;
  // A GPU differentiates a wide first layer's invariants inside `first_backward`.
  add(cases, "hop_l2_52_no_group_norm", {52, 10}, 2, 3).group_norm = false;
  add(cases, "hop_50_two_bands", {50, 10}, 3, 4).sensitivities = 26;
  add(cases, "hop_260", {260}, 1, 2).sensitivities = 3;  // more features than a block has threads
  for (const int l_max : {0, 2}) {
    const std::string kind = l_max == 0 ? "plain_" : "ts2_";
    for (const int count : {5, 33, 45, 70}) {
      add(cases, kind + std::to_string(count) + "_sensitivities", {20, 20}, l_max).sensitivities =
          count;
    }
    Shape& broad = add(cases, kind + "broad_sensitivities", {20, 20}, l_max);
    broad.sensitivities = 45;
    broad.broadening = 12;
    add(cases, kind + "sharp_sensitivities", {20, 20}, l_max).broadening = 0.15;
    add(cases, kind + "gaussian", {20, 20}, l_max).radial = hipnn::Radial::linear;
    add(cases, kind + "one_block", {20}, l_max);
    add(cases, kind + "short_second_block", {10, 10}, l_max).later_cutoff = 2.8;
    add(cases, kind + "long_second_block", {20, 20}, l_max).later_cutoff = 4.8;
    add(cases, kind + "no_atom_layers", {20, 20}, l_max).atom_layers = 0;
    add(cases, kind + "no_resnet", {20, 9}, l_max).resnet = false;
    add(cases, kind + "middle_width", {12, 40}, l_max).middle = 24;
    add(cases, kind + "wide_around_the_middle", {160, 160}, l_max).middle = 24;
    add(cases, kind + "one_element", {20, 20}, l_max).elements = 1;
    add(cases, kind + "five_elements", {20, 20}, l_max).elements = 5;
    add(cases, kind + "twenty_elements", {20}, l_max).elements = 20;
    add(cases, kind + "one_hot_residual", {3, 3}, l_max).elements = 3;
  }
  for (int l_max = 0; l_max <= 3; ++l_max) {
    for (int n_max = 1; n_max <= 4; ++n_max) {
      add(cases, "hop_l" + std::to_string(l_max) + "_n" + std::to_string(n_max), {12, 12}, l_max,
          n_max)
          .group_norm = (l_max + n_max) % 3 != 1;
    }
  }
}

/// A GPU has a fused kernel for a first block, up to a width and a depth.
void add_fused_shapes(std::vector<Case>& cases) {
  const auto add_hop = [&](const std::string& name, const std::vector<int>& widths) -> Shape& {
    Shape& shape = add(cases, "hop_" + name, widths, 3, 4);
    shape.sensitivities = 10;
    return shape;
  };
  for (const int width : {8, 21, 40, 47, 64}) {
    add_hop("one_block_" + std::to_string(width), {width}).atom_layers = width % 5;
  }
  add_hop("one_block_no_group_norm", {16}).group_norm = false;
  add_hop("one_block_one_element", {16}).elements = 1;
  add_hop("one_block_twenty_elements", {24}).elements = 20;
  add_hop("one_block_33_sensitivities", {24}).sensitivities = 33;
  add_hop("one_block_tanh", {24}).activation = {ActivationKind::tanh};
  add_hop("one_block_ensemble", {24}).members = 2;
  add_hop("one_block_charges", {10}).charges = ChargeSource::same_network;
  add_hop("one_block_no_resnet", {16}).resnet = false;
  add_hop("one_block_middle_width", {70}).middle = 10;
  add_hop("one_block_narrow_33_sensitivities", {16}).sensitivities = 33;
  add_hop("one_block_n2", {12}).n_max = 2;
  add_hop("too_deep_to_fuse", {40}).atom_layers = 8;
  for (int l_max = 0; l_max <= 2; ++l_max) {
    const std::string name = "l" + std::to_string(l_max) + "_one_block_";
    add(cases, name + "8", {8}, l_max).elements = 1;
    add(cases, name + "37", {37}, l_max).sensitivities = 29;
    add(cases, name + "64", {64}, l_max);
    add(cases, name + "no_resnet", {20}, l_max).resnet = false;
    add(cases, "hop_" + name + "18", {18}, l_max, 4).group_norm = l_max != 1;
  }
  Shape& charged = add(cases, "coulomb_one_block", {10}, 2);
  charged.charges = ChargeSource::same_network;
  charged.coulomb = {{{ScreeningKind::wolf, 0.2}}};
  // With a way back of its own, it takes three elements.
  charged.elements = 3;
  Shape& walls = add(cases, "walls_two_blocks", {10, 10}, 1);
  walls.has_wall = true;
  walls.elements = 3;
  add_hop("four_elements", {16, 16}).elements = 4;
  add(cases, "long_repulsion_one_block", {10}, 1).repulsion = RepulsionKind::polynomial;
}

void add_activations(std::vector<Case>& cases) {
  const auto add_kind = [&](const std::string& name, const hipnn::Activation& activation) {
    add(cases, name, {10, 10}, 1).activation = activation;
  };
  add_kind("softplus_beta", {ActivationKind::softplus, 12, 20});
  add_kind("relu", {ActivationKind::relu});
  add_kind("leaky_relu", {ActivationKind::leaky_relu, 0.1});
  add_kind("elu", {ActivationKind::elu, 0.7});
  add_kind("celu", {ActivationKind::celu, 0.7});
  add_kind("silu", {ActivationKind::silu});
  add_kind("gelu", {ActivationKind::gelu});
  add_kind("gelu_tanh", {ActivationKind::gelu_tanh});
  add_kind("tanh", {ActivationKind::tanh});
  add_kind("sigmoid", {ActivationKind::sigmoid});
  add_kind("mish", {ActivationKind::mish});
  add_kind("identity", {ActivationKind::identity});
}

void add_terms(std::vector<Case>& cases) {
  const auto add_coulomb = [&](const std::string& name, ChargeSource source,
                               const std::vector<hipnn::Screening>& screenings) {
    Shape& shape = add(cases, "coulomb_" + name, {10, 10}, 1);
    shape.charges = source;
    shape.coulomb = screenings;
  };
  add_coulomb("bare", ChargeSource::same_network, {});
  add_coulomb("ewald", ChargeSource::same_network, {{ScreeningKind::ewald_real_space, 0.3}});
  add_coulomb("q_potential", ChargeSource::second_network, {{ScreeningKind::q_potential, 3}});
  add(cases, "charges_without_coulomb", {10, 10}, 0).charges = ChargeSource::second_network;
  add(cases, "repulsion_exponential", {10, 10}, 0).repulsion = RepulsionKind::exponential;
  add(cases, "zbl", {10, 10}, 2).zbl = true;
  add(cases, "ensemble_32", {32, 32}, 2).members = 4;
}

}  // namespace

std::vector<Backend> all_backends() {
  std::vector<Backend> backends{
      {"reference", {}, ""}, {"cpu", {}, ""}, {"cpu_threads", {}, ""}, {"cuda", {}, ""}};
  backends[0].settings.kernels = Kernels::reference;
  backends[2].settings.threads = 3;
  backends[3].settings.device = Device::cuda;
  for (const SimdLevel level : {SimdLevel::baseline, SimdLevel::avx2}) {
    if (level < simd_level())
      backends.push_back({std::string("cpu_") + name_of(level), {}, name_of(level)});
  }
  return backends;
}

std::vector<Case> small_cases() {
  std::vector<Case> cases;
  add(cases, "plain_three_blocks", {10, 7, 10}, 0);
  add(cases, "ts2_three_blocks", {10, 18, 7}, 2).elements = 3;
  add(cases, "hop_three_blocks", {9, 9, 9}, 3, 4).sensitivities = 8;
  add(cases, "hop_one_block", {12}, 3, 4).sensitivities = 8;

  Shape& walls = add(cases, "walls_one_block", {10}, 2);
  walls.has_wall = true;
  walls.zbl = true;

  Shape& all = add(cases, "all_terms", {10, 10}, 2);
  all.sensitivities = 8;
  all.members = 3;
  all.unlike_members = true;
  all.charges = ChargeSource::second_network;
  all.coulomb = {{{ScreeningKind::wolf, 0.2}, {ScreeningKind::cosine_damping, 3}}};
  all.repulsion = RepulsionKind::polynomial;
  all.zbl = true;

  Shape& ensemble = add(cases, "unlike_members", {10, 10}, 1);
  ensemble.members = 2;
  ensemble.unlike_members = true;
  return cases;
}

std::vector<Case> all_cases() {
  std::vector<Case> cases = small_cases();
  add_shapes(cases);
  add_fused_shapes(cases);
  add_activations(cases);
  add_terms(cases);
  return cases;
}

Query everything(const Model& model) {
  Query query;
  for (const OutputInfo& output : model.info().outputs) query.outputs.push_back(output.name);
  return query;
}

::testing::AssertionResult is_close(const std::vector<double>& actual,
                                    const std::vector<double>& expected, double tolerance,
                                    double floor) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  double scale = floor;
  for (const double value : expected) scale = std::max(scale, std::abs(value));
  const auto error = [&](std::size_t k) { return std::abs(actual[k] - expected[k]) / scale; };
  std::size_t worst = 0;
  std::size_t wrong = 0;
  for (std::size_t k = 0; k < actual.size(); ++k) {
    if (error(k) <= tolerance) continue;
    if (wrong++ == 0 || error(k) > error(worst)) worst = k;
  }
  if (wrong == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << wrong << " of " << actual.size() << " values are off; the worst, at " << worst
         << ", is " << actual[worst] << " for " << expected[worst] << ": an error of "
         << error(worst) << " on a scale of " << scale;
}

void expect_close(const Result& actual, const Result& expected, double tolerance) {
  const Totals& a = actual.totals;
  const Totals& b = expected.totals;
  const double atoms = std::max(1.0, static_cast<double>(expected.force.size()) / 3);
  EXPECT_TRUE(is_close({a.energy}, {b.energy}, tolerance, atoms));
  EXPECT_TRUE(is_close(a.member_energies, b.member_energies, tolerance, atoms));
  EXPECT_TRUE(is_close({a.virial.begin(), a.virial.end()}, {b.virial.begin(), b.virial.end()},
                       tolerance, atoms / 100));
  EXPECT_TRUE(is_close({1 / a.closest_distance}, {1 / b.closest_distance}, tolerance));
  EXPECT_TRUE(is_close(actual.force, expected.force, tolerance));
  EXPECT_TRUE(is_close(actual.energy, expected.energy, tolerance));
  EXPECT_TRUE(is_close(actual.virial, expected.virial, tolerance));
  EXPECT_TRUE(is_close(actual.centroid_virial, expected.centroid_virial, tolerance));
  for (const auto& [name, values] : expected.outputs) {
    // Hierarchicality is a ratio of terms that can both be small.
    EXPECT_TRUE(is_close(actual.outputs.at(name), values, 10 * tolerance, 1)) << name;
  }
}

std::string EngineTest::name(const ::testing::TestParamInfo<ParamType>& info) {
  return std::get<0>(info.param).name + "_" + std::get<1>(info.param).name;
}

void EngineTest::SetUp() {
  if (backend().settings.device == Device::cuda) {
    static const GpuSurvey gpus = survey_gpus();
    if (gpus.count() == 0) GTEST_SKIP() << gpus.why_not;
  }
  setenv("HALO_SIMD", backend().simd.c_str(), 1);
  replace_model(seeded_parameters(shape(), 7));
}

void EngineTest::replace_model(const hipnn::Parameters& parameters) {
  model_ = hipnn::make_model(parameters);
}

std::unique_ptr<Evaluator> EngineTest::make_evaluator(Precision precision,
                                                      std::size_t memory_bytes) const {
  Settings settings = backend().settings;
  settings.precision = precision;
  settings.memory_bytes = memory_bytes;
  std::unique_ptr<Evaluator> evaluator = model_->make_evaluator(settings);
  unstaged_ = evaluator.get();
  if (settings.device == Device::cpu) return evaluator;
  return stage_through_host(std::move(evaluator), settings);
}

Result EngineTest::evaluate(const Structure& structure, Precision precision,
                            Folding folding) const {
  System system(structure, range(), folding);
  const std::unique_ptr<Evaluator> evaluator = make_evaluator(precision);
  evaluator->set_list(system.list());
  return system.evaluate(*evaluator, everything(*model_));
}

Result EngineTest::evaluate_reference(const Structure& structure) const {
  System system(structure, range());
  const std::unique_ptr<Evaluator> evaluator =
      model_->make_evaluator({Device::cpu, Precision::float64, Kernels::reference});
  evaluator->set_list(system.list());
  return system.evaluate(*evaluator, everything(*model_));
}

}  // namespace halo::test
