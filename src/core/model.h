#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/evaluator.h"
#include "core/settings.h"

namespace halo {

/// What follows a keyword that belongs to a kind of model. A logical value is "yes" or "no".
struct KeywordValue {
  std::vector<double> numbers;
  std::string word{};
};

/// Those that were given, by name.
struct Keywords : std::map<std::string, KeywordValue> {
  using map::map;

  /// Null unless the keyword was given.
  const double* numbers(const std::string& name) const {
    return count(name) > 0 ? at(name).numbers.data() : nullptr;
  }
  bool is(const std::string& name, const std::string& word) const {
    return count(name) > 0 && at(name).word == word;
  }
};

struct LoadOptions {
  std::string units = "metal";        ///< the LAMMPS unit style that the model is converted to
  std::vector<std::string> elements;  ///< the distinct names in use, without NULL
  Keywords keywords;
};

/// A per-atom quantity that a model gives on request.
struct OutputInfo {
  std::string name;
  int width = 1;
};

/// Lengths and energies are in `LoadOptions::units`.
struct ModelInfo {
  std::string description;            ///< for the log
  std::string file_units;             ///< for the log, e.g. "eV, angstrom"
  std::vector<std::string> elements;  ///< includes all of `LoadOptions::elements`
  double cutoff = 0;                  ///< of the neighbour list, without skin
  int layers = 1;                     ///< cutoffs that an atom's energy reaches over
  int members = 1;                    ///< more than 1 for an ensemble
  int halo_width = 0;                 ///< scalars in the widest row exchanged; 0 if there is none
  double shortest_trusted_distance = 0;  ///< below it the model is blind; 0 if it never is
  double real_space_cutoff = 0;          ///< of a long-range Coulomb term; 0 if there is none
  double long_range_error = 0;           ///< the RMS error of force that its mesh may leave
  Precision default_precision = Precision::mixed;
  bool has_centroid_virial = true;
  bool has_exact_heat_flux = true;     ///< see `Tallies::centroid_virial`
  bool has_charges = false;            ///< that can be differentiated: see `Quantity`
  bool pairwise = false;               ///< the energy is a sum of `Model::pair_term` over pairs
  std::optional<Device> only_device;   ///< of a model that is compiled for one kind of device
  bool single_precision_only = false;  ///< even its `reference` kernels compute in float32
  bool has_fast_gpu_kernels = false;   ///< for `Precision::fast`
  /// Its evaluators use a list's parts. On a GPU they also return the ghosts' forces themselves
  /// where `Halo::returns_forces`, and then leave the ghosts' entries of `Tallies::force` alone.
  bool overlaps_messages = false;
  bool may_see_whole_system = false;  ///< its program may sum over all the atoms that it is given
  std::vector<OutputInfo> outputs;
  std::vector<std::string> warnings;  ///< found while loading; shown once
  std::vector<const char*> papers;    ///< to cite: each a line that names it, and a BibTeX entry
};

struct PairTerm {
  double energy = 0;
  double force_over_distance = 0;  ///< -(dE/dr) / r
};

/// A loaded model: immutable, and on no device yet.
class Model {
 public:
  virtual ~Model() = default;
  virtual const ModelInfo& info() const = 0;
  /// The evaluator may refer to this model, which must outlive it.
  virtual std::unique_ptr<Evaluator> make_evaluator(const Settings& settings) const = 0;
  /// A warning for each of these settings that the model cannot obey.
  virtual std::vector<std::string> ignored_settings(const Settings& /*settings*/) const {
    return {};
  }
  /// Throws if these elements cannot be used together. A model that was loaded for its
  /// `LoadOptions::elements` has checked those already.
  virtual void check_mixture(const std::vector<bool>& /*is_present*/) const {}
  /// One pair of a `ModelInfo::pairwise` model. The elements index `ModelInfo::elements`.
  virtual PairTerm pair_term(int /*first_element*/, int /*second_element*/,
                             double /*distance_squared*/) const {
    return {};
  }
};

}  // namespace halo
