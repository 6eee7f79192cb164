#include "lammps/subdomain.h"

#include <algorithm>
#include <climits>
#include <new>

#include "comm.h"
#include "core/gpu.h"
#include "core/observables/observables.h"
#include "core/trace.h"
#include "domain.h"
#include "exceptions.h"
#include "force.h"
#include "halo/energy_shift.h"
#include "halo/kept_members.h"
#include "lammps/isolated_atoms.h"
#include "neighbor.h"
#include "update.h"

namespace halo::lammps {

/// Other ranks may be waiting in an exchange, so a failure here cannot be agreed on.
template <class Work>
auto Subdomain::guarded(const Work& work) {
  if (locked_atoms_) locked_atoms_->follow();
  try {
    return work();
  } catch (const BadGeometry& fault) {
    fail_alone(lmp_, describe(fault));
  } catch (const LAMMPS_NS::LAMMPSException&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail_alone(lmp_, "out of host memory; set a lower budget with the memory keyword");
  } catch (const std::exception& error) {
    fail_alone(lmp_, error.what());
  }
}

Subdomain::Subdomain(LAMMPS* lmp, LAMMPS_NS::Pair& pair, AtomAccess& atoms,
                     std::shared_ptr<const LoadedModel> model, Placement placement,
                     const StyleOptions& options)
    : lmp_(lmp),
      pair_(pair),
      atoms_(atoms),
      model_(std::move(model)),
      placement_(std::move(placement)),
      fold_(options.fold),
      messenger_(lmp->world),
      processor_(placement_.atoms_on_gpu ? placement_.settings : Settings{}) {
  const Settings& settings = placement_.settings;
  succeed_together(lmp, [&] {
#ifdef HALO_HAS_CUDA
    if (settings.device == Device::cuda) gpu_ = make_cuda_space(settings);
#endif
    space_ = placement_.atoms_on_gpu ? gpu_.get() : &host_space();
    element_of_type_ = Buffer<int>(space_->memory());
    replaced_types_ = Buffer<int>(space_->memory());
    members_types_ = Buffer<int>(space_->memory());
    ids_ = Buffer<LAMMPS_NS::tagint>(space_->memory());
    element_of_type_.assign(model_->element_of_type.data(), model_->element_of_type.size());
    if (placement_.list.is_own) search_.emplace(settings);
    // Another sub-style could copy before this one has seen the arrays move. Kokkos has its own
    // ways.
    if (gpu_ && lmp->kokkos == nullptr && lmp->force->pair == &pair) {
      locked_atoms_.emplace(lmp->atom, settings.cuda_device);
    }
    MemorySpace& lists = search_ && gpu_ ? *gpu_ : *space_;
    const ExchangeContext context{lmp,
                                  messenger_,
                                  lists,
                                  gpu_ ? *gpu_ : host_space(),
                                  settings.trace,
                                  traffic_,
                                  placement_.device_buffers};
    relay_ = std::make_unique<RelayExchange>(context, &pair, options.pack == Device::cpu);
    exchange_ = relay_.get();
    if (options.exchange != Route::lammps) {
      constexpr int kForceWords = 6;
      const Rows widest{nullptr, std::max(info().halo_width, kForceWords), placement_.scalar(),
                        settings.device};
      direct_ = std::make_unique<DirectExchange>(
          context, *relay_, widest, info().overlaps_messages && settings.overlap != false);
      // MPI needs a current GPU to give up what it has mapped, as late as in MPI_Finalize.
      if (placement_.device_buffers && lmp->comm->nprocs > 1)
        keep_gpu_current(settings.cuda_device);
    }
    if (options.counts_from_isolated_atoms) {
      const std::vector<double> energies = isolated_atom_energies(*model_, settings);
      isolated_ = buffer("isolated").assign(energies.data(), energies.size());
    }
    evaluator_ = bind(settings);
  });
}

// Under newton on, LAMMPS returns the ghosts' forces itself.
bool Subdomain::makes_exchanges() const {
  return info().halo_width > 0 || !lmp_->force->newton_pair;
}

std::string Subdomain::describe_exchange() const {
  if (!makes_exchanges() || !exchange_->needed()) return {};
  if (exchange_ == relay_.get()) return "exchange lammps, through its ghost communication";
  const char* place = placement_.device_buffers ? "on the GPU" : "in pinned host memory";
  return text("exchange direct, from buffers %s", gpu_ ? place : "on the host");
}

std::unique_ptr<Evaluator> Subdomain::bind(const Settings& settings) const {
  std::unique_ptr<Evaluator> evaluator = model_->model->make_evaluator(settings);
  if (settings.device == space_->memory().device()) return evaluator;
  return stage_through_host(std::move(evaluator), settings, search_ ? Device::cuda : Device::cpu);
}

std::unique_ptr<Evaluator> Subdomain::make_evaluator(Precision precision) const {
  Settings settings = placement_.settings;
  settings.precision = precision;
  settings.trace = nullptr;
  // The user's budget was for numbers of half the size.
  if (precision == Precision::float64 && placement_.settings.precision != precision) {
    settings.memory_bytes *= 2;
  }
  std::unique_ptr<Evaluator> evaluator = bind(settings);
  evaluator->set_list(list_);
  return evaluator;
}

NeighborList Subdomain::search(double skin) {
  if (locked_atoms_) locked_atoms_->follow();
  const TraceScope stage(placement_.settings.trace, "search");
  const LAMMPS_NS::Atom& atom = *lmp_->atom;
  list_.atoms = atom.nlocal + atom.nghost;
  NeighborList list;
  succeed_together(lmp_, [&] {
    // A little more, so that no rounding loses a pair that the model would count.
    const double range = (info().cutoff + skin) * (1 + 1e-12);
    try {
      list = search_->run(engine_atoms(nullptr).x, atom.nlocal, list_.atoms, range);
    } catch (const BadGeometry& fault) {
      ids_.assign(atoms_.arrays(kTypes).id, list_.atoms);
      throw Error(describe(fault) + ", or is absurdly far away");
    }
  });
  return list;
}

void Subdomain::set_list(const NeighborList& list) {
  const AtomArrays atoms = atoms_.arrays(kPositions | kTypes);
  const TraceScope stage(placement_.settings.trace, kNewList);
  const int ghosts = lmp_->atom->nghost;
  succeed_together(lmp_, [&] {
    // LAMMPS makes its buffers half as large again as a message needs.
    if (1.5 * ghosts * pair_.comm_forward <= INT_MAX) return;
    throw Error(
        text("%d ghost atoms with %d numbers each overflow LAMMPS's message buffers; use "
             "more ranks",
             ghosts, pair_.comm_forward));
  });

  list_ = list;
  members_.reset();
  list_.owned = lmp_->atom->nlocal;
  list_.atoms = list_.owned + ghosts;
  const bool exchanges = makes_exchanges();  // without any, a plan would save nothing
  exchange_ = direct_ && exchanges ? static_cast<GhostExchange*>(direct_.get()) : relay_.get();
  guarded([&] { exchange_->plan(list_, fold_ && exchanges); });
  succeed_together(lmp_, [&] {
    try {
      evaluator_->set_list(list_);
    } catch (const BadGeometry& fault) {
      throw Error(describe(fault));
    }
    ids_.assign(atoms.id, list_.atoms);
  });
}

void Subdomain::replace_types(const std::vector<int>& types) {
  types_replaced_ = !types.empty();
  if (types_replaced_) guarded([&] { replaced_types_.assign(types.data(), types.size()); });
}

Atoms Subdomain::engine_atoms(const double* host_x) {
  const AtomArrays atoms = atoms_.arrays(kPositions | kTypes);
  const std::size_t size = std::size_t{3} * list_.atoms;
  const auto* x = static_cast<const double*>(atoms.x.data);
  if (host_x != nullptr) {
    x = buffer("x").assign(host_x, size);
  } else if (!atoms.x.is_plain()) {
    space_->read_vectors(atoms.x, list_.atoms, buffer("x").reserve(size));
    x = buffer("x").data();
  }
  return {x, types_replaced_ ? replaced_types_.data() : atoms.type, element_of_type_.data(),
          static_cast<int>(model_->element_of_type.size())};
}

Cell Subdomain::cell() const {
  const LAMMPS_NS::Domain& domain = *lmp_->domain;
  const double* h = domain.h;
  const double tilted = domain.triclinic;  // change_box ortho may leave old tilts in `h`
  Cell cell;
  cell.vectors = {{{h[0], 0, 0}, {tilted * h[5], h[1], 0}, {tilted * h[4], tilted * h[3], h[2]}}};
  // In two dimensions the box counts as periodic along z, but LAMMPS makes no images there.
  for (int k = 0; k < domain.dimension; ++k) cell.periodic[k] = domain.periodicity[k] != 0;
  return cell;
}

Rows Subdomain::by_atom(double* values, int width) const {
  return rows_by_atom(values, width, space_->memory().device());
}

void Subdomain::download(const double* values, std::size_t count, double* to_host,
                         double scale) const {
  if (to_host == nullptr) return;
  space_->memory().download(to_host, values, count * sizeof(double));
  for (std::size_t k = 0; scale != 1 && k < count; ++k) to_host[k] *= scale;
}

bool Subdomain::can_send_positions() const {
  return direct_ && makes_exchanges() && placement_.settings.device == space_->memory().device();
}

void Subdomain::start_positions() {
  direct_->start_positions(static_cast<double*>(atoms_.arrays(kPositions).x.data), cell());
  atoms_.modified(pair_.execution_space, kPositions);
  const bool overlaps =
      placement_.atoms_on_gpu && info().overlaps_messages && !direct_->folds_any();
  if (!overlaps) direct_->await_positions();
}

Totals Subdomain::step(const Tallies& results, bool totals, double scale) {
  return guarded([&] {
    const LAMMPS_NS::Update& update = *lmp_->update;
    if (locked_atoms_ && update.whichflag != 0) {
      locked_atoms_->lock_for(update.laststep - update.ntimestep);
    }
    const Vectors force = atoms_.arrays(kForces).force;
    const std::size_t count = list_.atoms;
    const bool keeps = std::exchange(keeps_tallies_, false);
    const bool newton = lmp_->force->newton_pair != 0;
    // Without newton, LAMMPS neither clears nor returns the forces on ghosts.
    exchange_->expect_forces(!newton);
    const bool by_member = std::exchange(keeps_members_, false);
    const bool gpu_returns_them = gpu_ && (search_ || info().overlaps_messages) && !by_member;
    const bool in_place =
        force.is_plain() && scale == 1 && (!exchange_->returns_forces() || gpu_returns_them);

    Request request;
    request.totals = totals;
    request.cell = cell();
    Tallies& tallies = request.tallies;
    tallies.force = in_place ? static_cast<double*>(force.data) : buffer("force").zeroed(3 * count);
    if (results.virial != nullptr) tallies.virial = buffer("virial").zeroed(6 * count);
    // Kept tallies lie apart, since a probe may come before the step ends.
    if (keeps || results.energy != nullptr) {
      tallies.energy = buffer(keeps ? "kept energy" : "energy").zeroed(count);
    }
    if (keeps || results.centroid_virial != nullptr) {
      tallies.centroid_virial = buffer(keeps ? "kept centroid" : "centroid").zeroed(9 * count);
    }
    const Atoms atoms = engine_atoms(nullptr);
    if (std::exchange(owes_positions_, false)) start_positions();
    Totals result = by_member ? evaluate_members(atoms, request)
                              : evaluator_->evaluate(atoms, *exchange_, request);
    if (isolated_ != nullptr && (totals || tallies.energy != nullptr)) {
      count_from_isolated_atoms(atoms.type, tallies.energy, result);
    }
    result.energy *= scale;
    for (double& value : result.virial) value *= scale;
    for (double& value : result.member_energies) value *= scale;

    const int tallied = newton ? list_.atoms : list_.owned;
    if (!in_place) {
      const TraceScope stage(placement_.settings.trace, "return forces");
      exchange_->return_forces(by_atom(tallies.force, 3));  // unless the evaluator has
      space_->add_vectors(tallies.force, scale, tallied, force);
    }
    atoms_.modified(pair_.execution_space, kForces);
    const auto collect = [&](double* values, int width, double* to_host, bool is_kept) {
      if (values != nullptr && !newton) exchange_->reverse(by_atom(values, width));
      download(values, static_cast<std::size_t>(tallied) * width, to_host, scale);
      // Under newton, LAMMPS's computes return the ghosts' shares themselves, but only in copies.
      if (is_kept && newton) exchange_->reverse(by_atom(values, width));
    };
    collect(tallies.energy, 1, results.energy, keeps);
    collect(tallies.virial, 6, results.virial, false);
    collect(tallies.centroid_virial, 9, results.centroid_virial, keeps);
    if (keeps) {
      kept_ = {tallies, scale};
      kept_list_build_ = lmp_->neighbor->ncalls;
    }
    if (placement_.settings.trace != nullptr) space_->memory().wait();
    return result;
  });
}

bool Subdomain::has_one_body_energy(int type) {
  if (isolated_ != nullptr) return false;
  std::vector<double> energies;
  succeed_together(lmp_, [&] { energies = isolated_atom_energies(*model_, placement_.settings); });
  return energies.at(type) != 0;
}

/// Gives what an evaluation of the mean gives, at little more cost, and keeps the members' tallies.
Totals Subdomain::evaluate_members(const Atoms& atoms, const Request& request) {
  constexpr std::pair<double * Tallies::*, int> kWidths[] = {{&Tallies::force, 3},
                                                             {&Tallies::energy, 1},
                                                             {&Tallies::virial, 6},
                                                             {&Tallies::centroid_virial, 9}};
  const int members = info().members;
  const std::int64_t count = list_.atoms;
  members_.reset();
  Tallies all;
  for (const auto& [tally, width] : kWidths) {
    if (width > 3 && request.tallies.*tally == nullptr) continue;
    all.*tally = buffer(text("members %d", width)).zeroed(members * count * width);
  }

  const bool forces_are_due = exchange_->returns_forces();
  exchange_->expect_forces(false);
  Totals mean;
  Request one = request;
  for (one.member = 0; one.member < members; ++one.member) {
    for (const auto& [tally, width] : kWidths) {
      if (all.*tally != nullptr) one.tallies.*tally = all.*tally + one.member * count * width;
    }
    const Totals totals = evaluator_->evaluate(atoms, *exchange_, one);
    mean.energy += totals.energy / members;
    for (int k = 0; k < 6; ++k) mean.virial[k] += totals.virial[k] / members;
    mean.closest_distance = totals.closest_distance;
    mean.member_energies.push_back(totals.energy);
    mean.method = totals.method;
  }
  exchange_->expect_forces(forces_are_due);

  for (const auto& [tally, width] : kWidths) {
    if (request.tallies.*tally == nullptr) continue;
    for_each(list_.atoms * width,
             MemberMean{members, all.*tally, count * width, request.tallies.*tally});
  }
  buffer("members x").assign(atoms.x, std::size_t{3} * list_.owned);
  members_types_.assign(atoms.type, list_.owned);
  members_ = {all, request.required_cell()};
  return mean;
}

Spreads Subdomain::spreads() {
  return guarded([&] {
    const Atoms atoms = engine_atoms(nullptr);
    const bool are_current = members_ && members_->cell.vectors == cell().vectors &&
                             sum(ChangedAtoms{atoms.x, buffer("members x").data(), atoms.type,
                                              members_types_.data()})[0] == 0;
    if (reduce(lmp_, are_current, MPI_MIN) == 0) {
      Request request;
      request.totals = true;
      request.cell = cell();
      evaluate_members(atoms, request);
    }
    const bool has_ghost_shares = std::exchange(members_->has_ghost_shares, false);
    const auto spread_of = [&](double* values, int width) {
      const std::int64_t stride = std::int64_t{width} * list_.atoms;
      for (int m = 0; has_ghost_shares && m < info().members; ++m) {
        exchange_->reverse(by_atom(values + m * stride, width));
      }
      double* const spread = buffer(text("spread %d", width)).reserve(list_.owned);
      for_each(list_.owned, MemberSpread{info().members, width, values, stride, spread});
      return spread;
    };
    return Spreads{spread_of(members_->tallies.energy, 1), spread_of(members_->tallies.force, 3)};
  });
}

void Subdomain::count_from_isolated_atoms(const int* type, double* energy, Totals& totals) {
  const double* of_type = isolated_;
  totals.energy -= sum(EnergyShift{type, of_type, energy})[0];
  for (double& member : totals.member_energies) {
    of_type += model_->element_of_type.size();
    member -= sum(EnergyShift{type, of_type, nullptr})[0];
  }
}

const KeptTallies& Subdomain::kept_tallies() const {
  if (kept_list_build_ == lmp_->neighbor->ncalls) return kept_;
  fail_together(lmp_,
                "a fix has rebuilt the neighbor list between the forces and a fix that needs them");
}

std::pair<Totals, Request> Subdomain::probe_in_place(const Probe& probe) {
  return guarded([&] {
    const std::size_t owned = list_.owned;
    const std::size_t count = list_.atoms;
    exchange_->expect_forces(false);
    Request request = probe;
    request.totals = true;
    if (!request.cell) request.cell = cell();
    Tallies& tallies = request.tallies;
    tallies.force = buffer("force").zeroed(3 * count);
    tallies.energy = buffer("energy").zeroed(count);
    if (probe.quantity == Quantity::charge) {
      tallies.centroid_virial = buffer("centroid").zeroed(9 * count);
    }
    for (OutputRequest& output : request.outputs) {
      output.values = buffer("output " + output.name).zeroed(owned * output.width);
    }

    Evaluator& evaluator = probe.evaluator != nullptr ? *probe.evaluator : *evaluator_;
    Halo& halo = probe.halo != nullptr ? *probe.halo : *exchange_;
    const Totals totals = evaluator.evaluate(engine_atoms(probe.x), halo, request);
    for (const auto& [values, width] :
         {std::pair(tallies.force, 3), {tallies.energy, 1}, {tallies.centroid_virial, 9}}) {
      if (values != nullptr) exchange_->reverse(by_atom(values, width));
    }
    return std::pair(totals, request);
  });
}

std::vector<double> Subdomain::on_host(const double* rows, int width) {
  std::vector<double> copy(rows == nullptr ? 0 : static_cast<std::size_t>(list_.owned) * width);
  guarded([&] { download(rows, copy.size(), copy.data()); });
  return copy;
}

ProbeResult Subdomain::probe(const Probe& probe) {
  const auto [totals, request] = probe_in_place(probe);
  return {totals, on_host(request.tallies.force, 3), on_host(request.tallies.energy, 1)};
}

std::string Subdomain::describe(const BadGeometry& fault) const {
  const auto id_of = [&](int atom) {
    LAMMPS_NS::tagint id = 0;
    if (static_cast<std::size_t>(atom) < ids_.capacity()) {
      space_->memory().download(&id, ids_.data() + atom, sizeof(id));
    }
    return static_cast<long long>(id);
  };
  const long long first = id_of(fault.first);
  const long long second = id_of(fault.second);
  const std::string when = " by step " + std::to_string(lmp_->update->ntimestep);
  if (fault.first == fault.second) {
    return text("atom %lld has a position that is not finite", first) + when;
  }
  return text("atoms %lld and %lld are on one spot, or a position is not finite,",
              std::min(first, second), std::max(first, second)) +
         when;
}

}  // namespace halo::lammps
