// The order of work in a sum, for the host and the GPU alike.
#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "core/coulomb/mesh.h"
#include "core/coulomb/pair_work.h"
#include "core/coulomb/sum.h"
#include "core/io/text.h"
#include "core/trace.h"

namespace halo::coulomb {

template <class T, class Space>
class Summation final : public Sum {
 public:
  Summation(Options options, const Space& space, Trace* trace)
      : options_(std::move(options)), space_(space), trace_(trace) {
    columns_.assign(options_.columns.data(), all_sets());
    totals_.reserve(std::size_t{Census::kValues} * all_sets());
    frame_.reserve(1);
  }

  void set_list(const NeighborList& list) override {
    list_ = list;
    charges_.reserve(std::size_t{1} * list.atoms * all_sets());
    sites_.reserve(std::size_t{1} * list.owned * all_sets());
    has_census_ = false;
  }

  std::uintptr_t prepare(const Cell& cell, const Halo& halo) override {
    const auto periodic = std::count(cell.periodic.begin(), cell.periodic.end(), true);
    if (periodic == 1) {
      throw Error(
          "a long-range Coulomb term needs three, two or no periodic directions; give a wire "
          "vacuum in another direction, and make that periodic");
    }
    if (cell.periodic != cell_.periodic) has_census_ = false;
    const bool has_changed = std::exchange(cell_, cell).vectors != cell.vectors;
    is_open_ = periodic == 0;
    if (is_open_) return kDirect;
    if (!has_census_) return 0;
    if (has_changed) {
      has_census_ = false;  // should it throw
      adapt(halo);
      has_census_ = true;
    }
    mesh_for(all_sets(), halo);
    return meshes_made_ + kDirect;
  }

  Site* add_up(const Job& job, Halo& halo) override {
    const int sets = job.sets.size();
    const BySet<Charge> charges{charges_.data(), sets};
    const BySet<Site> sites{sites_.data(), sets};
    const int* columns = columns_.data() + job.sets.begin;
    space_.run(TakeCharges{{}, list_, job.atoms, job.charges, columns, charges, sites}, list_.atoms,
               sets);
    if (is_open_) {
      sum_directly(charges, sites, halo);
      return sites.data;
    }
    if (!has_census_) {
      take_census(job.atoms, charges, halo);
      adapt(halo);
      has_census_ = sets == all_sets();
    }
    space_.run(SumNearPairs<T>{{}, list_, charges, options_.cutoff, frame_.data(), sites},
               list_.centres, sets);

    if (trace_ != nullptr) space_.memory().wait();
    const TraceScope stage(trace_, "mesh");
    double* virials = has_mesh_virial(job) ? totals_.zeroed(std::size_t{6} * sets) : nullptr;
    mesh_for(sets, halo)
        .add({list_.owned, charges, sites, frame_.data(), virials, job.site_virials}, halo);
    if (trace_ != nullptr) space_.memory().wait();
    return sites.data;
  }

  std::vector<std::array<double, 6>> mesh_virials(const Job& job) const override {
    std::vector<std::array<double, 6>> virials(job.sets.size());
    if (has_mesh_virial(job)) {
      space_.memory().download(virials.data(), totals_.data(), virials.size() * sizeof(virials[0]));
    }
    return virials;
  }

  const std::string& method() const override { return is_open_ ? direct_method_ : mesh_method_; }

  std::size_t memory_bytes() const override {
    std::size_t bytes = charges_.bytes() + sites_.bytes() + everyones_.bytes();
    for (const auto& mesh : meshes_) bytes += mesh.second.memory_bytes();
    return bytes;
  }

 private:
  static constexpr std::uintptr_t kDirect = 1;

  int all_sets() const { return static_cast<int>(options_.columns.size()); }
  bool has_mesh_virial(const Job& job) const {
    return !is_open_ && job.total_virial && !job.site_virials;
  }

  void sum_directly(const BySet<Charge>& charges, const BySet<Site>& sites, Halo& halo) {
    const double owned = list_.owned;
    const std::vector<double> counts = halo.all_gather(&owned, 1, 1).values;
    RankRows sent{charges.data, {}}, received;
    std::size_t atoms = 0;
    for (int rank = 0; rank < static_cast<int>(counts.size()); ++rank) {
      const auto count = static_cast<std::size_t>(counts[rank]);
      atoms += count;
      if (count == 0 || owned == 0) continue;
      sent.runs.push_back({rank, 0, static_cast<std::size_t>(list_.owned)});
      received.add(rank, count);
    }
    if (atoms > kMostAtomsToSumDirectly) {
      throw Error(text(
          "with open boundaries the Coulomb sum takes every pair, which is limited to %zu atoms; "
          "use a periodic box with vacuum",
          kMostAtomsToSumDirectly));
    }
    BySet<Charge> everyones = charges;
    if (halo.ranks() > 1) {
      received.data = everyones.data = everyones_.reserve(atoms * charges.sets);
      halo.all_to_all(sent, received, charges.sets * sizeof(Charge), space_.memory().device());
    }
    space_.run(SumAllPairs{{}, charges, everyones, static_cast<int>(atoms), sites}, list_.owned,
               charges.sets);
  }

  void take_census(const Atoms& atoms, const BySet<Charge>& charges, Halo& halo) {
    std::vector<double> mine(std::size_t{Census::kValues} * charges.sets);
    space_.run(CountCharges{{}, list_, atoms, charges, options_.cutoff, normal_of(cell_)},
               list_.centres, charges.sets, totals_.zeroed(mine.size()));
    space_.memory().download(mine.data(), totals_.data(), mine.size() * sizeof(double));
    census_ = {{}, charges.sets};
    for (std::size_t k = 0; k < mine.size(); k += Census::kValues) census_.include(&mine[k]);
    halo.agree(census_.values.data(), Census::kSums, Census::kValues);  // and so on the mesh
  }

  void adapt(const Halo& halo) {
    if (tuner_.adapt(cell_, census_, halo.ranks())) {
      meshes_.clear();
      ++meshes_made_;
      mesh_method_ = tuner_.describe(cell_, census_);
    }
    const Frame frame = tuner_.frame(cell_);
    frame_.assign(&frame, 1);
  }

  Mesh<T, Space>& mesh_for(int sets, const Halo& halo) {
    return meshes_.try_emplace(sets, space_, tuner_.choice().size, sets, halo).first->second;
  }

  const Options options_;
  const Space space_;
  Trace* trace_;
  NeighborList list_;
  Cell cell_;
  bool is_open_ = true;
  Census census_;
  bool has_census_ = false;  ///< of this list, and of all sets
  Tuner tuner_{options_};
  std::map<int, Mesh<T, Space>> meshes_;  ///< by the number of sets
  std::uintptr_t meshes_made_ = 0;
  std::string mesh_method_;
  const std::string direct_method_ = "long-range Coulomb by a direct sum over all pairs";

  Buffer<int> columns_{space_.memory()};
  Buffer<Frame> frame_{space_.memory()};
  Buffer<double> totals_{space_.memory()};
  Buffer<Charge> charges_{space_.memory()}, everyones_{space_.memory()};
  Buffer<Site> sites_{space_.memory()};
};

template <class Space>
std::unique_ptr<Sum> make_summation(const Options& options, const Settings& settings,
                                    const Space& space) {
  // Below this, the rounding of float32 would be the larger error.
  const bool is_fine = options.accuracy * options.cutoff * options.cutoff < 7e-5;
  if (settings.precision == Precision::float64 || is_fine) {
    return std::make_unique<Summation<double, Space>>(options, space, settings.trace);
  }
  return std::make_unique<Summation<float, Space>>(options, space, settings.trace);
}

}  // namespace halo::coulomb
