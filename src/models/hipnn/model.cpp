#include "models/hipnn/model.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/gpu.h"
#include "core/io/field.h"
#include "core/model_kind.h"
#include "core/units.h"
#include "models/hipnn/driver.h"
#include "models/hipnn/extent.h"
#include "models/hipnn/file/read_model.h"
#include "models/hipnn/papers.h"

namespace halo::hipnn {
namespace {

/// The distance below which every sensitivity of the network has fallen under e^-2 of its height.
double shortest_reach(const Network& network) {
  double reach = network.blocks.front().interaction.envelope.cutoff;
  for (const Block& block : network.blocks) {
    const Interaction& layer = block.interaction;
    for (int nu = 0; nu < layer.sensitivities(); ++nu) {
      if (layer.sharpness[nu] == 0) return 0;
      const double tail = 2 / layer.sharpness[nu];
      reach = std::min(reach, distance_short_of(layer.radial, layer.peak[nu], tail));
    }
  }
  return std::max(reach, 0.0);
}

std::string describe(const Parameters& parameters, const std::string& network_class) {
  std::string text = network_class + ", " +
                     std::to_string(parameters.networks.front().blocks.back().outputs) +
                     " features";
  if (parameters.members > 1) text += ", ensemble of " + std::to_string(parameters.members);
  if (!parameters.coulombs.empty()) {
    text += real_space_cutoff(parameters) > 0 ? ", long-range Coulomb" : ", screened Coulomb";
  }
  if (!parameters.repulsions.empty()) text += ", pair repulsion";
  if (parameters.zbl) {
    text += ", ZBL from " + short_number(parameters.zbl->outer) + " down to " +
            short_number(parameters.zbl->inner);
  }
  return text;
}

/// A paper may be named more than once.
std::vector<const char*> papers_behind(const Parameters& parameters) {
  std::vector<const char*> papers{kHipnnPaper};
  for (const Network& network : parameters.networks) {
    const Interaction& layer = network.blocks.front().interaction;
    if (layer.reduction == Reduction::invariants) {
      papers.push_back(kHipHopPaper);
    } else if (layer.l_max > 0) {
      papers.push_back(kTensorSensitivityPaper);
    }
  }
  if (!parameters.charge_heads.empty()) papers.push_back(kChargesPaper);
  return papers;
}

class HipnnModel final : public Model {
 public:
  HipnnModel(Parameters parameters, const std::string& network_class, const std::string& file_units)
      : parameters_(std::move(parameters)) {
    info_.description = describe(parameters_, network_class);
    info_.file_units = file_units;
    for (const Element& element : parameters_.elements) info_.elements.push_back(element.name);
    info_.cutoff = std::max(network_cutoff(parameters_), pair_term_cutoff(parameters_));
    info_.real_space_cutoff = real_space_cutoff(parameters_);
    info_.may_see_whole_system = info_.real_space_cutoff > 0;
    for (const Coulomb& term : parameters_.coulombs) {
      info_.long_range_error =
          std::max(info_.long_range_error, std::abs(term.constant) * term.accuracy);
    }
    info_.has_fast_gpu_kernels = true;
    info_.members = parameters_.members;
    info_.papers = papers_behind(parameters_);

    const int blocks = deepest_network(parameters_);
    const bool has_coulomb = !parameters_.coulombs.empty();
    info_.layers = blocks + (has_coulomb ? 1 : 0);
    info_.overlaps_messages = true;
    info_.halo_width = has_coulomb ? static_cast<int>(parameters_.charge_heads.size()) : 0;
    for (int block = 0; block + 1 < blocks; ++block) {
      info_.halo_width = std::max(info_.halo_width, feature_columns(parameters_, block).back());
    }

    double reach = 0;
    for (const Network& network : parameters_.networks) {
      reach = std::max(reach, shortest_reach(network));
    }
    const bool covered = parameters_.zbl && parameters_.zbl->outer >= reach;
    info_.shortest_trusted_distance = covered ? 0 : reach;

    if (!parameters_.energy_heads.empty()) info_.outputs.push_back({"hierarchicality", 1});
    info_.has_charges = !parameters_.charge_heads.empty();
    if (info_.has_charges) info_.outputs.push_back({"charge", 1});
  }

  const ModelInfo& info() const override { return info_; }

  std::unique_ptr<Evaluator> make_evaluator(const Settings& settings) const override {
    if (settings.device == Device::cpu) return make_driver(parameters_, settings);
    if (settings.kernels == Kernels::reference) {
      throw Error("the reference kernels run on the CPU only; use device cpu");
    }
    return make_on_gpu(settings.cuda_device, [&] { return make_driver(parameters_, settings); });
  }

 private:
  Parameters parameters_;
  ModelInfo info_;
};

/// The accuracy is relative to the force between two elementary charges an angstrom apart, as that
/// of LAMMPS's kspace is.
void set_up_long_range(Parameters& parameters, const LoadOptions& options) {
  // A shorter cutoff saves less on pairs than its finer mesh costs.
  constexpr double kLeastDefaultCutoff = 4.5;
  const bool is_reduced = options.units == "lj";
  const double angstrom = is_reduced ? 1 : lammps_units(options.units).angstrom;
  const double* cutoff = options.keywords.numbers("cut_coul");
  const double* accuracy = options.keywords.numbers("coul_accuracy");
  const double least_cutoff = is_reduced ? 0 : kLeastDefaultCutoff * angstrom;
  for (Coulomb& term : parameters.coulombs) {
    if (!term.is_long_range) continue;
    term.radius = cutoff != nullptr ? *cutoff : std::max(network_cutoff(parameters), least_cutoff);
    term.accuracy = (accuracy != nullptr ? *accuracy : 1e-5) / (angstrom * angstrom);
    if (!(term.radius > 0)) throw Error("the keyword cut_coul needs a cutoff above 0");
  }
  if ((cutoff != nullptr || accuracy != nullptr) && real_space_cutoff(parameters) == 0) {
    throw Error(std::string("the keyword ") + (cutoff != nullptr ? "cut_coul" : "coul_accuracy") +
                " is for a model with a long-range Coulomb term");
  }
  if (accuracy != nullptr && !(*accuracy >= 1e-12 && *accuracy <= 1e-2)) {
    throw Error("the keyword coul_accuracy needs a number from 1e-12 to 0.01");
  }
}

/// A safetensors file begins with a 64-bit length, and then a JSON object.
bool recognises(InputFile& file) {
  return file.read(7, 2) == std::string("\0{", 2);
}

std::unique_ptr<Model> load(const std::string& path, const LoadOptions& options) {
  StoredModel stored = read_model(path, options.units);
  set_up_long_range(stored.parameters, options);
  if (const double* radii = options.keywords.numbers("zbl")) {
    const std::vector<std::string>& used = options.elements;
    for (const auto& element : stored.parameters.elements) {
      const bool is_used = used.empty() || std::count(used.begin(), used.end(), element.name) > 0;
      if (element.number != 0 || !is_used) continue;
      throw Error("the keyword zbl needs a nuclear charge, and " + element.name +
                  " is a bead without one");
    }
    switch_to_zbl(stored.parameters, radii[0], radii[1], options.units);
  }
  return make_model(std::move(stored.parameters), stored.network_class, stored.units);
}

}  // namespace

void switch_to_zbl(Parameters& parameters, double inner, double outer,
                   const std::string& unit_style) {
  const double cutoff = network_cutoff(parameters);
  if (!(inner >= 0 && inner < outer && outer <= cutoff)) {
    throw Error("zbl " + short_number(inner) + " " + short_number(outer) +
                " must have 0 <= R1 < R2 <= " + short_number(cutoff) + ", the network's cutoff");
  }
  if (unit_style == "lj") throw Error("the keyword zbl needs physical units, not units lj");
  const Units units = lammps_units(unit_style);
  parameters.zbl = Zbl{inner, outer, units.coulomb_constant, units.angstrom};
  for (Network& network : parameters.networks) {
    for (Block& block : network.blocks) {
      block.interaction.envelope.fade_inner = inner;
      block.interaction.envelope.fade_outer = outer;
    }
  }
}

std::unique_ptr<Model> make_model(Parameters parameters, const std::string& network_class,
                                  const std::string& file_units) {
  return std::make_unique<HipnnModel>(std::move(parameters), network_class, file_units);
}

}  // namespace halo::hipnn

namespace halo {

ModelKind hipnn_kind() {
  // pair_style hybrid takes the word zbl for its next sub-style, hence the second name.
  return {"HIP-NN",
          ".hipnn file",
          hipnn::recognises,
          hipnn::load,
          {{"zbl", 2, {}, "zbl/switch"}, {"cut_coul", 1}, {"coul_accuracy", 1}}};
}

}  // namespace halo
