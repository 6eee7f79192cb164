#include "lammps/driver.h"

#include <algorithm>
#include <climits>
#include <new>
#include <optional>
#include <utility>

#include "atom.h"
#include "comm.h"
#include "core/gpu.h"
#include "core/trace.h"
#include "domain.h"
#include "exceptions.h"
#include "force.h"
#include "lammps/kspace_link.h"
#include "lammps/text.h"
#include "neighbor.h"
#include "pair.h"
#include "update.h"

namespace halo::lammps {

struct Driver::Scratch {
  explicit Scratch(const Memory& memory) : space(memory) {}

  const Memory& space;
  Buffer<int> element_of_type{space};
  Buffer<int> type{space};
  /// As they were at the last list. A GPU reports a fault late, when atoms may have been reordered.
  Buffer<LAMMPS_NS::tagint> id{space};
  Buffer<double> x{space};
  Buffer<double> force{space};
  Buffer<double> energy{space};
  Buffer<double> virial{space};
  Buffer<double> centroid_virial{space};
  Buffer<double> outputs{space};

  /// Apart from the tallies above, which a probe may overwrite before the step ends.
  Buffer<double> kept_energy{space};
  Buffer<double> kept_centroid_virial{space};
  double kept_scale = 1;
  std::optional<LAMMPS_NS::bigint> kept_list_build;  ///< `neighbor->ncalls`
  Buffer<double> mass_of_type{space};
  Buffer<double> flux{space};
};

/// Other ranks may be waiting in an exchange, so a failure here cannot be agreed on.
template <class Work>
auto Driver::guarded(const Work& work) {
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

Driver::Driver(LAMMPS* lmp, LAMMPS_NS::Pair* pair, const LoadedModel& model, Placement placement,
               const StyleOptions& options)
    : lmp_(lmp), pair_(pair), model_(model), placement_(std::move(placement)), fold_(options.fold) {
  const Settings& settings = placement_.settings;
  succeed_together(lmp, [&] {
    if (settings.device == Device::cuda) {
      gpu_ = make_cuda_space(settings.cuda_device, settings.cuda_stream);
    }
    space_ = placement_.atoms_on_gpu ? gpu_.get() : &host_space();
    scratch_ = std::make_shared<Scratch>(space_->memory());
    scratch_->element_of_type.assign(model.element_of_type.data(), model.element_of_type.size());
    const ExchangeContext context{lmp, *space_, gpu_ ? *gpu_ : host_space(), settings.trace,
                                  traffic_};
    relay_ = std::make_unique<RelayExchange>(context, pair, options.pack == Device::cpu);
    exchange_ = relay_.get();
    if (options.exchange != Route::lammps) {
      constexpr int kForceWords = 6;
      const Rows widest{nullptr, std::max(model.model->info().halo_width, kForceWords),
                        placement_.scalar(), settings.device};
      direct_ = std::make_unique<DirectExchange>(context, *relay_, widest);
    }
    evaluator_ = bind(settings);
  });
}

// Under newton on, LAMMPS returns the ghosts' forces itself.
bool Driver::makes_exchanges() const {
  return model_.model->info().halo_width > 0 || !lmp_->force->newton_pair;
}

void Driver::use_device_buffers(bool wanted) {
  if (!direct_) return;
  direct_->use_device_buffers(wanted);
  // MPI needs a current GPU to give up what it has mapped, which it does as late as MPI_Finalize.
  if (wanted && lmp_->comm->nprocs > 1) {
    guarded([&] { keep_gpu_current(placement_.settings.cuda_device); });
  }
}

std::string Driver::describe_exchange() const {
  if (!makes_exchanges() || !exchange_->needed()) return {};
  if (exchange_ == relay_.get()) return "exchange lammps, through its ghost communication";
  return std::string("exchange direct, from buffers ") + (!gpu_ ? "on the host"
                                                          : direct_->uses_device_buffers()
                                                              ? "on the GPU"
                                                              : "in pinned host memory");
}

std::unique_ptr<Evaluator> Driver::bind(const Settings& settings) const {
  std::unique_ptr<Evaluator> evaluator = model_.model->make_evaluator(settings);
  if (settings.device == space_->memory().device()) return evaluator;
  return stage_through_host(std::move(evaluator), settings);
}

std::unique_ptr<Evaluator> Driver::make_evaluator(Precision precision) const {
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

void Driver::set_list(const NeighborList& list, const AtomArrays& atoms) {
  const TraceScope stage(placement_.settings.trace, kNewList);
  const int ghosts = lmp_->atom->nghost;
  succeed_together(lmp_, [&] {
    // LAMMPS makes its buffers half as large again as a message needs.
    if (1.5 * ghosts * pair_->comm_forward <= INT_MAX) return;
    throw Error(
        text("%d ghost atoms with %d numbers each overflow LAMMPS's message buffers; use "
             "more ranks",
             ghosts, pair_->comm_forward));
  });

  list_ = list;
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
    scratch_->id.assign(atoms.id, list_.atoms);
  });
}

void Driver::replace_types(const std::vector<int>& types) {
  types_replaced_ = !types.empty();
  if (types_replaced_) guarded([&] { scratch_->type.assign(types.data(), types.size()); });
}

Atoms Driver::engine_atoms(const AtomArrays& atoms, const double* host_x) {
  const std::size_t size = std::size_t{3} * list_.atoms;
  const auto* x = static_cast<const double*>(atoms.x.data);
  if (host_x != nullptr) {
    x = scratch_->x.assign(host_x, size);
  } else if (!atoms.x.is_plain()) {
    space_->read_vectors(atoms.x, list_.atoms, scratch_->x.reserve(size));
    x = scratch_->x.data();
  }
  return {x, types_replaced_ ? scratch_->type.data() : atoms.type, scratch_->element_of_type.data(),
          static_cast<int>(model_.element_of_type.size())};
}

Cell Driver::cell() const {
  const LAMMPS_NS::Domain& domain = *lmp_->domain;
  const double* h = domain.h;
  const double tilted = domain.triclinic;  // change_box ortho may leave old tilts in `h`
  Cell cell;
  cell.vectors = {{{h[0], 0, 0}, {tilted * h[5], h[1], 0}, {tilted * h[4], tilted * h[3], h[2]}}};
  // In two dimensions the box counts as periodic along z, but LAMMPS makes no images there.
  for (int k = 0; k < domain.dimension; ++k) cell.periodic[k] = domain.periodicity[k] != 0;
  return cell;
}

Rows Driver::by_atom(double* values, int width) const {
  return {values, width, Scalar::float64, space_->memory().device()};
}

void Driver::collect(double* values, int width, bool with_ghosts, double* to_host, double scale) {
  if (values == nullptr) return;
  if (!with_ghosts) exchange_->return_to_owners(by_atom(values, width));
  if (to_host == nullptr) return;
  const std::size_t count =
      static_cast<std::size_t>(with_ghosts ? list_.atoms : list_.owned) * width;
  space_->memory().download(to_host, values, count * sizeof(double));
  for (std::size_t k = 0; scale != 1 && k < count; ++k) to_host[k] *= scale;
}

Totals Driver::step(const AtomArrays& atoms, const PerAtomResults& results, bool totals,
                    double scale, ReciprocalSpace& reciprocal_space) {
  return guarded([&] {
    const std::size_t count = list_.atoms;
    const bool newton = lmp_->force->newton_pair != 0;
    // Without newton, LAMMPS neither clears nor returns the forces on ghosts.
    exchange_->expect_forces(!newton);
    const bool lends_forces = model_.model->info().real_space_cutoff > 0;  // to kspace
    const bool in_place =
        atoms.force.is_plain() && !exchange_->returns_forces() && scale == 1 && !lends_forces;

    Request request;
    request.totals = totals;
    request.cell = cell();
    request.reciprocal_space = &reciprocal_space;
    Tallies& tallies = request.tallies;
    tallies.force =
        in_place ? static_cast<double*>(atoms.force.data) : scratch_->force.zeroed(3 * count);
    if (results.virial != nullptr) tallies.virial = scratch_->virial.zeroed(6 * count);
    if (results.keeps_flux_terms) {
      tallies.energy = scratch_->kept_energy.zeroed(count);
      tallies.centroid_virial = scratch_->kept_centroid_virial.zeroed(9 * count);
    } else {
      if (results.energy != nullptr) tallies.energy = scratch_->energy.zeroed(count);
      if (results.centroid_virial != nullptr) {
        tallies.centroid_virial = scratch_->centroid_virial.zeroed(9 * count);
      }
    }
    Totals result = evaluator_->evaluate(engine_atoms(atoms, nullptr), *exchange_, request);
    result.energy *= scale;
    for (double& value : result.virial) value *= scale;
    for (double& value : result.member_energies) value *= scale;

    if (!in_place) {
      const TraceScope stage(placement_.settings.trace, "return forces");
      exchange_->return_forces(by_atom(tallies.force, 3));  // unless the evaluator has
      space_->add_vectors(tallies.force, scale, newton ? list_.atoms : list_.owned, atoms.force);
    }
    collect(tallies.energy, 1, newton, results.energy, scale);
    collect(tallies.virial, 6, newton, results.virial, scale);
    collect(tallies.centroid_virial, 9, newton, results.centroid_virial, scale);
    if (results.keeps_flux_terms) {
      scratch_->kept_scale = scale;
      scratch_->kept_list_build = lmp_->neighbor->ncalls;
      if (newton) {  // LAMMPS's computes return the ghosts' shares themselves, but only in copies
        exchange_->return_to_owners(by_atom(tallies.energy, 1));
        exchange_->return_to_owners(by_atom(tallies.centroid_virial, 9));
      }
    }
    if (placement_.settings.trace != nullptr) space_->memory().wait();
    return result;
  });
}

HeatFlux Driver::heat_flux(const AtomArrays& atoms, int group_bit) {
  return guarded([&] {
    if (scratch_->kept_list_build != lmp_->neighbor->ncalls) {
      throw Error("another fix has rebuilt the neighbor list between the forces and fix halo/flux");
    }
    const LAMMPS_NS::Atom& atom = *lmp_->atom;
    const double* masses =
        atom.rmass_flag ? nullptr : scratch_->mass_of_type.assign(atom.mass, atom.ntypes + 1);
    double* sums = scratch_->flux.zeroed(kFluxColumns);
    space_->add_heat_flux(
        {list_.owned, group_bit, atoms.motion, atoms.type, masses, lmp_->force->mvv2e,
         scratch_->kept_energy.data(), scratch_->kept_centroid_virial.data(), scratch_->kept_scale},
        sums);
    HeatFlux flux{};
    space_->memory().download(flux.data(), sums, sizeof(flux));
    sum_over_ranks(lmp_, flux.data(), kFluxColumns);
    return flux;
  });
}

ProbeResult Driver::probe(const AtomArrays& atoms, const Probe& probe) {
  return guarded([&] {
    const std::size_t owned = list_.owned;
    exchange_->expect_forces(false);
    Request request;
    request.totals = true;
    request.member = probe.member;
    request.cell = probe.cell != nullptr ? *probe.cell : cell();
    request.tallies.force = scratch_->force.zeroed(std::size_t{3} * list_.atoms);
    request.tallies.energy = scratch_->energy.zeroed(list_.atoms);
    request.quantity = probe.quantity;
    NoReciprocalSpace left_out(lmp_);
    request.reciprocal_space =
        probe.reciprocal_space != nullptr ? probe.reciprocal_space : &left_out;
    ProbeResult result;
    if (probe.quantity == Quantity::charge) {
      request.tallies.centroid_virial =
          scratch_->centroid_virial.zeroed(std::size_t{9} * list_.atoms);
      result.centroid_virial.resize(9 * owned);
    }
    std::size_t columns = 0;
    for (const OutputInfo& output : probe.outputs) columns += output.width;
    double* values = scratch_->outputs.zeroed(owned * columns);
    for (const OutputInfo& output : probe.outputs) {
      request.outputs.push_back({output.name, values, output.width});
      values += owned * output.width;
    }

    Evaluator& evaluator = probe.evaluator != nullptr ? *probe.evaluator : *evaluator_;
    Halo& halo = probe.halo != nullptr ? *probe.halo : *exchange_;
    result.totals = evaluator.evaluate(engine_atoms(atoms, probe.x), halo, request);
    result.force.resize(3 * owned);
    result.energy.resize(owned);
    collect(request.tallies.force, 3, false, result.force.data());
    collect(request.tallies.energy, 1, false, result.energy.data());
    collect(request.tallies.centroid_virial, 9, false, result.centroid_virial.data());
    for (std::size_t i = 0; i < probe.outputs.size(); ++i) {
      std::vector<double>& output = result.outputs.emplace_back(owned * probe.outputs[i].width);
      space_->memory().download(output.data(), request.outputs[i].values,
                                output.size() * sizeof(double));
    }
    return result;
  });
}

std::string Driver::describe(const BadGeometry& fault) const {
  const auto id_of = [&](int atom) {
    LAMMPS_NS::tagint id = 0;
    if (static_cast<std::size_t>(atom) < scratch_->id.capacity()) {
      space_->memory().download(&id, scratch_->id.data() + atom, sizeof(id));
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
