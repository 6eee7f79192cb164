// Decides what an evaluation computes, for all back ends: it walks the schedule, calls the halo,
// picks the members, heads and pair terms, and checks the results.
#include "models/hipnn/driver.h"

#include <optional>
#include <string>
#include <vector>

#include "core/edges/neighborhood.h"
#include "core/error.h"
#include "core/memory/buffer.h"
#include "core/trace.h"
#include "models/hipnn/backend.h"
#include "models/hipnn/extent.h"
#include "models/hipnn/long_range_terms.h"

namespace halo::hipnn {
namespace {

bool includes(const Request& request, int member) {
  return request.member == Request::kMean || request.member == member;
}

bool is_energy(const Step& step) {
  return step.request.quantity == Quantity::energy;
}

class Driver final : public Evaluator {
 public:
  Driver(const Parameters& parameters, const Settings& settings)
      : parameters_(parameters),
        trace_(settings.trace),
        whole_schedule_(make_schedule(parameters, false)),
        split_schedule_(make_schedule(parameters, true)),
        energy_moments_(make_moment_schedule(parameters, !parameters.coulombs.empty())),
        charge_moments_(make_moment_schedule(parameters, false)),
        heads_(all_heads(parameters)),
        trial_(tactics_to_try(deepest_network(parameters), settings)),
        selections_(deepest_network(parameters), Rows::kAll),
        backend_(settings.device == Device::cpu ? make_host_backend(parameters, settings)
                                                : make_cuda_backend(parameters, settings)) {
    if (real_space_cutoff(parameters) > 0) long_range_.emplace(parameters, settings, *backend_);
    for (const Repulsion& term : parameters.repulsions) {
      repulsions_.push_back({term.kind, term.cutoff, term.power, keep(term.strength),
                             keep(term.shape), static_cast<int>(parameters.elements.size())});
    }
    nuclear_charges_ = keep(nuclear_charges(parameters));
  }

  void set_list(const NeighborList& list) override {
    list_ = list;
    backend_->set_list(list);
    if (long_range_) long_range_->set_list(list);
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    Step step = make_step(atoms, request);
    const std::vector<Stage>& moments = is_energy(step) ? energy_moments_ : charge_moments_;
    const bool has_moments = request.tallies.centroid_virial != nullptr && !moments.empty();
    if (has_moments) step.pass = Pass::with_moments;
    const bool sums_far = long_range_ && is_energy(step);
    plan_exchanges(step, halo);
    // The long-range sum may talk to other ranks as it prepares.
    step.has_early_edges = halo.owes_positions() && step.overlap > Overlap::none && !sums_far &&
                           backend_->can_find_early_edges();
    if (!step.has_early_edges) halo.await_positions();
    if (sums_far) step.plan = long_range_->prepare(step, halo);
    walk(step.overlap == Overlap::none ? whole_schedule_ : split_schedule_, step, halo);
    const std::optional<Vec3<double>>& only = request.moment_direction;
    for (Step along = step; has_moments && along.axis < (only ? 1 : 3); ++along.axis) {
      along.pass = Pass::moment;
      along.direction = {};
      along.direction[along.axis] = 1;
      if (only) along.direction = {only->x, only->y, only->z};
      walk(moments, along, halo);
    }

    Totals totals = backend_->totals(step);
    if (sums_far) long_range_->complete(step, totals);
    if (parameters_.members == 1 || request.member != Request::kMean) {
      totals.member_energies.clear();
    }
    require_finite(totals);
    return totals;
  }

  std::size_t memory_bytes() const override {
    return backend_->memory_bytes() + (long_range_ ? long_range_->memory_bytes() : 0);
  }

 private:
  /// A copy in the back end's memory.
  const double* keep(const std::vector<double>& values) {
    return tables_.emplace_back(backend_->memory()).assign(values.data(), values.size());
  }

  Step make_step(const Atoms& atoms, const Request& request) const {
    if (request.member < Request::kMean || request.member >= parameters_.members) {
      throw Error("the model has no member " + std::to_string(request.member));
    }
    Step step{atoms, request, request.member == Request::kMean ? 1.0 / parameters_.members : 1,
              std::vector<bool>(parameters_.networks.size())};
    const std::vector<int> charge_heads = heads_in_use(step, false);
    for (const int head : charge_heads) step.uses_network[heads_[head].head->network] = true;
    if (is_energy(step)) {
      for (const int head : heads_in_use(step, true)) {
        step.uses_network[heads_[head].head->network] = true;
      }
    } else if (charge_heads.empty()) {
      throw Error("the model predicts no charges");
    } else {
      step.weight = 1.0 / static_cast<double>(charge_heads.size());
    }
    return step;
  }

  void plan_exchanges(Step& step, Halo& halo) {
    step.halo = &halo;
    step.returns_forces = halo.returns_forces();
    const Tactic tactic = trial_.next(std::chrono::steady_clock::now());
    step.replays = tactic.replays;
    if (list_.atoms_by_part != nullptr && step.pass == Pass::plain) step.overlap = tactic.overlap;
  }

  void walk(const std::vector<Stage>& schedule, Step& step, Halo& halo) {
    const int stages = static_cast<int>(schedule.size());
    const auto is_due = [&](const Stage& stage) {
      if (stage.serves_pair_terms() && !is_energy(step)) return false;
      if (stage.kind == StageKind::early_edges || stage.kind == StageKind::await_positions)
        return step.has_early_edges;
      if (stage.kind == StageKind::return_forces) return step.returns_forces;
      return !stage.is_exchange() || halo.needed();
    };
    const auto communicates = [&](const Stage& stage) {
      return stage.is_exchange() || (stage.kind == StageKind::long_range && halo.ranks() > 1);
    };
    // All work up to the next messages goes to the back end in one piece.
    for (int first = 0, end = 0; first < stages; first = ++end) {
      while (end < stages && !(communicates(schedule[end]) && is_due(schedule[end]))) ++end;
      backend_->submit(step, schedule, {first, end}, [&] {
        for (int k = first; k < end; ++k) {
          if (is_due(schedule[k])) run(schedule[k], step, halo);
        }
      });
      if (end < stages) run(schedule[end], step, halo);
    }
  }

  void run(const Stage& stage, Step& step, Halo& halo) {
    const TraceScope scope(trace_, stage.name, stage.block + 1);
    if (stage.kind == StageKind::early_edges) {
      backend_->find_early_edges(step);
    } else if (stage.kind == StageKind::edges) {
      backend_->find_edges(step);
    } else if (stage.kind == StageKind::charges) {
      predict_charges(step);
    } else if (stage.kind == StageKind::long_range) {
      long_range_->add(step, halo);
    } else if (stage.kind == StageKind::pair_terms) {
      add_pair_terms(step);
    } else if (stage.kind == StageKind::forces) {
      backend_->add_forces(step, stage.part);
    } else if (stage.kind == StageKind::end_forces) {
      backend_->end_forces(step);
    } else if (stage.kind == StageKind::results) {
      write_results(step);
    } else if (stage.kind == StageKind::start_moment) {
      backend_->start_moment(step);
    } else if (stage.kind == StageKind::end_moment) {
      backend_->end_moment(step);
    } else if (stage.is_exchange()) {
      exchange(stage, step, halo);
    } else {
      if (stage.part == Part::boundary) open_outbox(stage, step, halo);
      backend_->run_blocks(step, stage, stage.part);
    }
    if (trace_ != nullptr) backend_->memory().wait();
  }

  /// Of the input of a block.
  Rows selected(Rows rows, int block) const {
    rows.selection = selections_[block];
    return rows;
  }

  void open_outbox(const Stage& stage, Step& step, Halo& halo) const {
    const int block = stage.block;
    const bool is_filled =
        block > 0 && stage.goes_backward() && backend_->fills_outbox(step, block);
    step.outbox = is_filled ? halo.open_outbox(selected(backend_->grad_features(block - 1), block))
                            : Outbox{};
  }

  void select(int block, Halo& halo) {
    const double cutoff = block_cutoff(parameters_, block);
    Neighborhood around = backend_->edges_within(cutoff);
    around.number = block - 1;
    around.reach = cutoff;
    around.device = backend_->memory().device();
    around.owned = list_.owned;
    selections_[block] = halo.select(around);
  }

  void exchange(const Stage& stage, const Step& step, Halo& halo) {
    const bool starts = stage.part == Part::boundary;
    const Device device = backend_->memory().device();
    if (stage.kind == StageKind::await_positions) {
      halo.await_positions();
    } else if (stage.kind == StageKind::select_rows) {
      for (int block = 1; block < deepest_network(parameters_); ++block) select(block, halo);
    } else if (stage.kind == StageKind::send_features) {
      Rows rows = selected(backend_->features(stage.block - 1), stage.block);
      rows.prepares_outbox = backend_->fills_outbox(step, stage.block);
      starts ? halo.start_forward(rows) : halo.forward(rows);
    } else if (stage.kind == StageKind::return_gradients) {
      const Rows rows = selected(backend_->grad_features(stage.block - 1), stage.block);
      if (starts && step.outbox.rows != nullptr) return;
      starts ? halo.start_reverse(rows) : halo.reverse(rows);
    } else if (stage.kind == StageKind::return_forces) {
      const Rows forces = backend_->forces(step);
      starts ? halo.start_reverse(forces) : halo.return_forces(forces);
    } else {
      halo.forward(as_rows(backend_->charges(), device));
    }
  }

  /// The energy heads, or the charge heads, of the members evaluated.
  std::vector<int> heads_in_use(const Step& step, bool of_energy) const {
    std::vector<int> used;
    for (int head = 0; head < static_cast<int>(heads_.size()); ++head) {
      const HeadRole& role = heads_[head];
      if (role.is_energy() == of_energy && includes(step.request, role.member)) {
        used.push_back(head);
      }
    }
    return used;
  }

  void predict_charges(const Step& step) {
    const MatrixView<double> charges = backend_->charges();
    backend_->memory().zero(charges.data, sizeof(double) * charges.stride * list_.rows);
    for (const int head : heads_in_use(step, false)) {
      backend_->add_head(step, head, HeadQuantity::value, charges.from(0, heads_[head].charge), {});
    }
  }

  void add_pair_terms(const Step& step) {
    std::vector<SharedPairTerm> terms;
    const auto add = [&](int member, const AnyPairTerm& term) {
      if (!includes(step.request, member)) return;
      terms.push_back({term, {step.weight, {member, member + 1}}});
    };
    for (const Coulomb& term : parameters_.coulombs) {
      if (!term.is_long_range) add(term.member, CoulombTerm(term, backend_->charges()));
    }
    for (std::size_t k = 0; k < repulsions_.size(); ++k) {
      add(parameters_.repulsions[k].member, repulsions_[k]);
    }
    if (const auto& zbl = parameters_.zbl) {
      terms.push_back({ZblTerm{*zbl, zbl->outer, nuclear_charges_}, {1, {0, parameters_.members}}});
    }
    if (!terms.empty()) backend_->add_pair_terms(step, terms);
  }

  void write_results(const Step& step) {
    const Request& request = step.request;
    for (const int head : heads_in_use(step, is_energy(step))) {
      if (!request.totals && request.tallies.energy == nullptr) break;
      const int member = heads_[head].member;
      backend_->add_head(step, head, HeadQuantity::value, {request.tallies.energy, 1},
                         {step.weight, {member, member + 1}});
    }
    for (const OutputRequest& output : request.outputs) write_output(step, output);
  }

  /// An output is the mean over the heads that give it.
  void write_output(const Step& step, const OutputRequest& output) {
    const bool is_charge = output.name == "charge" && !parameters_.charge_heads.empty();
    if (!is_charge && (output.name != "hierarchicality" || !is_energy(step))) {
      throw Error("the model has no per-atom output " + output.name);
    }
    backend_->memory().zero(output.values, sizeof(double) * list_.owned);
    const std::vector<int> heads = heads_in_use(step, !is_charge);
    for (const int head : heads) {
      backend_->add_head(step, head,
                         is_charge ? HeadQuantity::value : HeadQuantity::hierarchicality,
                         {output.values, 1}, {1.0 / static_cast<double>(heads.size()), {}});
    }
  }

  const Parameters& parameters_;
  Trace* trace_;
  std::vector<Stage> whole_schedule_, split_schedule_, energy_moments_, charge_moments_;
  std::vector<HeadRole> heads_;
  OverlapTrial trial_;
  std::vector<int> selections_;  ///< by block, for its input
  std::unique_ptr<Backend> backend_;
  std::optional<LongRangeTerms> long_range_;
  std::vector<Buffer<double>> tables_;
  std::vector<RepulsionTerm> repulsions_;
  const double* nuclear_charges_;
  NeighborList list_;
};

}  // namespace

std::unique_ptr<Evaluator> make_driver(const Parameters& parameters, const Settings& settings) {
  return std::make_unique<Driver>(parameters, settings);
}

}  // namespace halo::hipnn
