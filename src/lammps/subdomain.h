// Runs an evaluator on this rank's atoms, wherever they lie. A compute or a fix stays there too by
// giving `sum` a formula over `atoms().arrays`, and over `kept_tallies` or `probe_in_place`.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/evaluator.h"
#include "halo/atom_sums.h"
#include "lammps/comm/direct_exchange.h"
#include "lammps/device/atom_access.h"
#include "lammps/device/locked_atoms.h"
#include "lammps/device/placement.h"
#include "lammps/input/model_source.h"
#include "lammps/neighbor/own_search.h"
#include "pair.h"

namespace halo::lammps {

/// Of the owned atoms, with what fell on their ghosts, and yet to be multiplied by `scale`.
struct KeptTallies : Tallies {
  double scale = 1;
};

/// An evaluation on the side, which changes nothing in LAMMPS. The subdomain supplies the arrays,
/// and the cell unless one is given.
struct Probe : Request {
  const double* x = nullptr;       ///< host positions of all atoms, in place of LAMMPS's
  Evaluator* evaluator = nullptr;  ///< from `Subdomain::make_evaluator`, in place of the one in use
  Halo* halo = nullptr;            ///< in place of `Subdomain::exchange()`
};

/// Arrays are on the host and cover the owned atoms, with what fell on their ghosts.
struct ProbeResult {
  Totals totals;
  std::vector<double> force;
  std::vector<double> energy;
};

/// For each owned atom, over the members of an ensemble. See `MemberSpread`.
struct Spreads {
  const double* energy;
  const double* force;
};

/// All functions are collective, and turn the engine's exceptions into LAMMPS errors.
class Subdomain {
 public:
  Subdomain(LAMMPS* lmp, LAMMPS_NS::Pair& pair, AtomAccess& atoms,
            std::shared_ptr<const LoadedModel> model, Placement placement,
            const StyleOptions& options);

  /// Under `neighbors own`: the neighbours within the cutoff and `skin`, for `set_list`.
  NeighborList search(double skin);
  /// `list` needs neither its counts of atoms nor its rows filled in.
  void set_list(const NeighborList& list);

  /// Fills the host arrays of `results`, and adds to LAMMPS's forces. What falls on ghosts stays
  /// there only under `newton on`. Energies, forces and virials are multiplied by `scale`.
  Totals step(const Tallies& results, bool totals, double scale);

  /// Whether the direct halo could bring the ghosts' positions, if they are [atoms][3] doubles.
  bool can_send_positions() const;
  /// Makes the next step do so. Not collective.
  void send_positions() { owes_positions_ = true; }

  /// Makes the next step keep its tallies in `space()`, where they last until the next list.
  void keep_tallies() { keeps_tallies_ = true; }
  const KeptTallies& kept_tallies() const;

  /// Makes the next step evaluate an ensemble member by member, and keep their tallies.
  void keep_members() { keeps_members_ = true; }
  /// In `space()`. Evaluates the members only if the atoms are not as they were for those kept.
  Spreads spreads();

  /// Call when a run has ended. Not collective.
  void rest() {
    if (locked_atoms_) locked_atoms_->release();
  }

  /// The arrays of the request that it returns lie in `space()`, and last until the next
  /// evaluation.
  std::pair<Totals, Request> probe_in_place(const Probe& probe);
  ProbeResult probe(const Probe& probe);

  /// Runs a formula of halo/atom_sums.h for the owned atoms. Not collective.
  template <class Terms>
  auto sum(const Terms& terms) {
    std::array<double, Terms::kSums> sums{};
    const AtomSums<Terms> work{terms, list_.owned, buffer("sums").zeroed(Terms::kSums)};
    for_each(work.items(), work);
    if (!sums.empty()) download(work.sums, sums.size(), sums.data());
    return sums;
  }
  /// Does the work of a `Processor` in `space()`, on the CPU with one thread. Not collective.
  template <class Work>
  void for_each(int items, const Work& work) const {
    processor_.enter([&] { processor_.for_each(items, work); });
  }
  /// A copy on the host of the owned atoms' rows in `space()`; empty for null. Not collective.
  std::vector<double> on_host(const double* rows, int width);
  /// Room in `space()`, which belongs to whoever uses that name. Not collective.
  Buffer<double>& buffer(const std::string& name) {
    return buffers_.try_emplace(name, space_->memory()).first->second;
  }

  /// Like the evaluator in use, with the current list. Not collective; throws an `Error`.
  std::unique_ptr<Evaluator> make_evaluator(Precision precision) const;

  /// Whether steps give an isolated atom of this type an energy. It takes an evaluator of its own.
  bool has_one_body_energy(int type);

  /// Host types to use in place of LAMMPS's from now on; an empty vector ends that.
  void replace_types(const std::vector<int>& types);

  /// LAMMPS's box as it is now. Not collective.
  Cell cell() const;

  const LoadedModel& model() const { return *model_; }
  /// `LoadedModel::element_of_type`, in `space()`.
  const int* element_of_type() const { return element_of_type_.data(); }
  const ModelInfo& info() const { return model_->model->info(); }
  AtomAccess& atoms() { return atoms_; }
  const Placement& placement() const { return placement_; }
  const NeighborList& list() const { return list_; }
  MemorySpace& space() { return *space_; }
  GhostExchange& exchange() { return *exchange_; }
  RelayExchange& relay() { return *relay_; }
  Traffic take_traffic() { return std::exchange(traffic_, {}); }
  /// How ghosts' rows travel, for the log; empty if they do not.
  std::string describe_exchange() const;
  std::size_t memory_bytes() const {
    return evaluator_->memory_bytes() + (search_ ? search_->memory_bytes() : 0);
  }

 private:
  /// The members' tallies, one member after another, and the cell that they belong to.
  struct KeptMembers {
    Tallies tallies;
    Cell cell;
    bool has_ghost_shares = true;
  };

  std::unique_ptr<Evaluator> bind(const Settings& settings) const;
  Atoms engine_atoms(const double* host_x);
  void start_positions();
  Totals evaluate_members(const Atoms& atoms, const Request& request);
  void count_from_isolated_atoms(const int* type, double* energy, Totals& totals);
  bool makes_exchanges() const;
  Rows by_atom(double* values, int width) const;
  void download(const double* values, std::size_t count, double* to_host, double scale = 1) const;
  std::string describe(const BadGeometry& fault) const;
  template <class Work>
  auto guarded(const Work& work);

  LAMMPS* lmp_;
  LAMMPS_NS::Pair& pair_;
  AtomAccess& atoms_;
  std::shared_ptr<const LoadedModel> model_;
  Placement placement_;
  bool fold_;
  Messenger messenger_;
  std::unique_ptr<MemorySpace> gpu_;  ///< where the model runs on one
  MemorySpace* space_ = nullptr;      ///< of the atoms
  Processor processor_;               ///< of that space
  std::optional<OwnSearch> search_;
  std::optional<LockedAtoms> locked_atoms_;
  std::map<std::string, Buffer<double>> buffers_;
  const double* isolated_ = nullptr;  ///< `isolated_atom_energies`, if steps count from them
  Buffer<int> element_of_type_, replaced_types_, members_types_;
  /// As they were at the last list. A GPU reports a fault late, when atoms may have been reordered.
  Buffer<LAMMPS_NS::tagint> ids_;
  Traffic traffic_;
  std::unique_ptr<RelayExchange> relay_;
  std::unique_ptr<DirectExchange> direct_;  ///< unless the keyword exchange says lammps
  GhostExchange* exchange_ = nullptr;       ///< of the current list
  std::unique_ptr<Evaluator> evaluator_;
  NeighborList list_;
  bool types_replaced_ = false;
  bool owes_positions_ = false;
  bool keeps_tallies_ = false;
  bool keeps_members_ = false;
  std::optional<KeptMembers> members_;  ///< of the current list
  KeptTallies kept_;
  LAMMPS_NS::bigint kept_list_build_ = -1;  ///< `neighbor->ncalls`
};

}  // namespace halo::lammps
