#include "lammps/styles/pair_halo.h"

#include <algorithm>

#include "comm.h"
#include "compute.h"
#include "error.h"
#include "force.h"
#include "lammps/input/other_commands.h"
#include "lammps/input/restart_record.h"
#include "lammps/neighbor/list_choice.h"
#include "lammps/releases.h"
#include "memory.h"
#include "models/kinds.h"
#include "modify.h"
#include "neighbor.h"
#include "update.h"

namespace LAMMPS_NS {

using namespace halo::lammps;

PairHalo::PairHalo(LAMMPS* lmp)
    : Pair(lmp), atoms_(std::make_unique<AtomAccess>(atom)), extra_values_(1) {
  no_virial_fdotr_compute = 1;  // a folded ghost's force lands on its owner
  centroidstressflag = CENTROID_AVAIL;
  nextra = 1;
  pvector = extra_values_.data();
  note_words_of_stock_styles(*lmp);  // a plugin has done so already
}

PairHalo::~PairHalo() {
  memory->destroy(setflag);
  memory->destroy(cutsq);
  memory->destroy(scale_);
}

std::vector<PairHalo*> PairHalo::instances(LAMMPS* lmp) {
  std::vector<PairHalo*> found;
  for (int nth = 1; lmp->force->pair != nullptr; ++nth) {
    auto* pair = dynamic_cast<PairHalo*>(lmp->force->pair_match("^halo", 0, nth));
    // With one match, LAMMPS returns it for every `nth`.
    if (pair == nullptr || (!found.empty() && pair == found.back())) break;
    found.push_back(pair);
  }
  return found;
}

// Commands

void PairHalo::settings(int narg, char** arg) {
  apply_options({arg, arg + narg});
}

void PairHalo::apply_options(const std::vector<std::string>& words) {
  choice_.read_keywords(words);
  drop_subdomain();
  profile_.reset();
  if (allocated) std::fill_n(scale_[0], (atom->ntypes + 1) * (atom->ntypes + 1), 1.0);
  const bool pairwise = halo::is_pairwise(options().model);
  single_enable = pairwise;
  one_coeff = manybody_flag = !pairwise;
}

void PairHalo::drop_subdomain() {
  list_feed_.reset();
  log_.reset();
  subdomain_.reset();
}

void PairHalo::allocate() {
  if (allocated) return;
  const int size = atom->ntypes + 1;
  memory->create(setflag, size, size, "pair:setflag");
  memory->create(cutsq, size, size, "pair:cutsq");
  memory->create(scale_, size, size, "pair:scale");
  std::fill_n(setflag[0], size * size, 0);
  std::fill_n(scale_[0], size * size, 1.0);
  allocated = 1;
}

void PairHalo::coeff(int narg, char** arg) {
  allocate();
  choice_.read_coeff(narg, arg);
}

void PairHalo::adopt_model() {
  drop_subdomain();
  centroidstressflag = info().has_centroid_virial ? CENTROID_AVAIL : CENTROID_NOTAVAIL;
  // kspace starts before the style does. One that no style wants is let through as far as its
  // question for cut_coul, so that we can refuse it with advice.
  if (info().real_space_cutoff > 0 && !wants_kspace(*force->pair)) {
    for (Pair* pair : {force->pair, static_cast<Pair*>(this)}) {
      pair->ewaldflag = pair->pppmflag = pair->msmflag = 1;
    }
  }
  nextra = 1 + (info().members > 1 ? info().members : 0);
  // Never shorter than before: a compute pair keeps the length that it first saw.
  extra_values_.assign(std::max<std::size_t>(nextra, extra_values_.size()), 0.0);
  pvector = extra_values_.data();
}

// Before a run

void PairHalo::init_style() {
  model();
  const Residence residence = choose_residence();
  if (subdomain_) {
    subdomain_->rest();  // the last run may have ended in an error
    const Placement& old = subdomain_->placement();
    const ListChoice choice = choose_list(lmp, *this, *atoms_, options(), old);
    if (old.settings.threads != comm->nthreads || old.list.description != choice.description) {
      drop_subdomain();
    }
  }
  if (!subdomain_) {
    if (!profile_ && (options().profile || !options().trace_file.empty())) {
      profile_ = std::make_unique<StageProfile>(lmp, options().trace_file);
    }
    Placement placement = choose_placement(lmp, options(), info(), residence);
    placement.settings.trace = profile_.get();
    choose_device_buffers(lmp, options(), residence, placement);
    placement.list = choose_list(lmp, *this, *atoms_, options(), placement);
    subdomain_ = std::make_unique<Subdomain>(lmp, *this, *atoms_, choice_.loaded(),
                                             std::move(placement), options());
    log_ = std::make_unique<StyleLog>(lmp, *subdomain_, options());
  }
  refuse_absurd_box(lmp, subdomain_->cell(), info().cutoff);
  list_feed_ = std::make_unique<ListFeed>(lmp, *this, *subdomain_);
  log_->expect_positions(false);
  size_buffers();
  if (!subdomain_->placement().list.is_own) request_list();
  // Under pair_style hybrid, only this style's type pairs are then given a cutoff.
  std::fill_n(cutsq[0], (atom->ntypes + 1) * (atom->ntypes + 1), 0.0);

  // pair_style hybrid copied this flag before pair_coeff had been seen.
  if (!info().has_centroid_virial) force->pair->centroidstressflag = CENTROID_NOTAVAIL;
  if (ewaldflag) refuse_kspace(lmp);
}

// LAMMPS sizes its buffers from the outermost style, and under newton off by comm_reverse_off.
void PairHalo::size_buffers() {
  constexpr int kWidestTally = 9;
  int slots = 3;  // the direct halo leaves LAMMPS the ghosts' origins, and at most a probe's forces
  if (options().exchange == Route::lammps) {
    slots =
        std::max(RelayExchange::buffer_slots(info().halo_width, subdomain_->placement().scalar()),
                 force->newton_pair ? slots : kWidestTally);
  }
  if (info().has_charges) slots = std::max(slots, kWidestTally);  // for the Born charges
  comm_forward = comm_reverse = comm_reverse_off = slots;
  Pair& outer = *force->pair;
  for (int* size : {&outer.comm_forward, &outer.comm_reverse, &outer.comm_reverse_off}) {
    *size = std::max(*size, slots);
  }
}

void PairHalo::request_list() {
  neighbor->add_request(this, NeighConst::REQ_FULL);
}

double PairHalo::init_one(int i, int j) {
  if (setflag[i][j] == 0) error->all(FLERR, "All pair coeffs are not set");
  return info().cutoff;
}

// A step

ListFeed& PairHalo::list_feed() {
  if (!list_feed_) fail_together(lmp, "the system has changed since the last run; use run 0");
  return *list_feed_;
}

Subdomain& PairHalo::subdomain() {
  list_feed();
  return *subdomain_;
}

bool PairHalo::offers_positions() const {
  return list_feed_ && force->pair == this && compute_flag != 0 && wants_to_send_positions() &&
         subdomain_->can_send_positions();
}

void PairHalo::compute(int eflag, int vflag) {
  if (!list_feed_) fail_together(lmp, "the model has changed, so the run needs pre yes");
  if (!list_feed_->has_stepped()) {
    atoms_->sync(Host, kTypes | kGroups);
    refuse_other_commands(lmp, model(),
                          {force->pair != this, offset_flag || tail_flag, num_tally_compute > 0,
                           [&](int type) { return subdomain_->has_one_body_energy(type); }});
  } else {
    boltzmann_watch_.before_evaluation(options().counts_from_isolated_atoms);
  }
  ev_init(eflag, vflag);
  if (profile_) profile_->begin_step(update->setupflag == 0);

  const bool new_list = list_feed_->before_step(eflag_global != 0);
  // Fast atoms cause list builds, and the host has just waited for one: a good time to look.
  const bool watches = new_list && log_->watches_distances();
  // Without totals a GPU reports a fault only at a later step, and the last step has none.
  const bool is_last = update->ntimestep == update->laststep;
  const bool totals = eflag_global || vflag_global || watches || is_last;

  // A rank that never had atoms has no such arrays, but it takes part in their exchange.
  double none = 0;
  halo::Tallies results;
  if (eflag_atom) results.energy = eatom != nullptr ? eatom : &none;
  if (vflag_atom) results.virial = vatom != nullptr ? vatom[0] : &none;
  if (cvflag_atom) results.centroid_virial = cvatom != nullptr ? cvatom[0] : &none;

  if (is_spread_due()) subdomain_->keep_members();
  const halo::Totals sums = subdomain_->step(results, totals, common_scale());
  if (eflag_global) eng_vdwl += sums.energy;
  for (int k = 0; vflag_global && k < 6; ++k) virial[k] += sums.virial[k];
  if (eflag_global || watches) report_totals(sums);
  if (profile_) profile_->end_step(subdomain_->take_traffic());
  log_->describe_model();
  log_->note_positions();
  log_->note_method(sums.method);
  boltzmann_watch_.after_evaluation(eflag_global && list_feed_->tries_exchange());
}

// LAMMPS tells a compute on which step it will next be asked.
bool PairHalo::is_spread_due() const {
  if (info().members == 1) return false;
  bool is_due = false;
  for (Compute* compute : modify->get_compute_by_style("^halo/atom")) {
    is_due |= compute->timeflag != 0 && compute->matchstep(update->ntimestep) != 0;
  }
  return is_due;
}

// A many-body energy cannot be parted by pairs of types.
double PairHalo::common_scale() const {
  const double* common = nullptr;
  for (int i = 1; i <= atom->ntypes; ++i) {
    for (int j = i; j <= atom->ntypes; ++j) {
      if (cutsq[i][j] == 0) continue;
      if (common == nullptr) common = &scale_[i][j];
      if (scale_[i][j] == *common) continue;
      fail_together(
          lmp, text("the model can be scaled only as a whole, but the types %d %d have another "
                    "factor; name all of its types, as in pair halo scale * *",
                    i, j));
    }
  }
  return common == nullptr ? 1 : *common;
}

// compute pair adds up `pvector` over the ranks, so only one of them may give the minimum.
void PairHalo::report_totals(const halo::Totals& totals) {
  const double closest = reduce(lmp, std::min(totals.closest_distance, info().cutoff), MPI_MIN);
  extra_values_[0] = comm->me == 0 ? closest : 0;
  for (int member = 0; member + 1 < nextra; ++member) {
    const bool given = static_cast<std::size_t>(member) < totals.member_energies.size();
    extra_values_[member + 1] = given ? totals.member_energies[member] : 0;
  }
  log_->note_closest_distance(closest);
}

void PairHalo::finish() {
  if (subdomain_) subdomain_->rest();
  if (list_feed_) list_feed_->rest();
  if (profile_) profile_->report();
}

double PairHalo::single(int /*i*/, int /*j*/, int itype, int jtype, double rsq,
                        double /*factor_coul*/, double /*factor_lj*/, double& fforce) {
  const LoadedModel* loaded = choice_.loaded().get();
  if (loaded == nullptr) fail_alone(lmp, "the model has changed since the last run; use run 0");
  const int first = loaded->element_of_type[itype];
  const int second = loaded->element_of_type[jtype];
  const halo::PairTerm term =
      first < 0 || second < 0 ? halo::PairTerm{} : loaded->model->pair_term(first, second, rsq);
  const double scale = scale_[std::min(itype, jtype)][std::max(itype, jtype)];
  fforce = scale * term.force_over_distance;
  return scale * term.energy;
}

void* PairHalo::extract(const char* name, int& dimensions) {
  dimensions = 0;
  if (std::string(name) == "cut_coul" && ewaldflag) refuse_kspace(lmp);
  if (std::string(name) != "scale") return nullptr;
  dimensions = 2;
  return static_cast<void*>(scale_);
}

double PairHalo::memory_usage() {
  const bool on_host = subdomain_ && subdomain_->placement().settings.device == halo::Device::cpu;
  return Pair::memory_usage() + (on_host ? static_cast<double>(subdomain_->memory_bytes()) : 0);
}

// Messages

int PairHalo::pack(const MessageAtoms& atoms, double* buffer, halo::Device where) {
  return subdomain_->relay().pack(atoms, buffer, where);
}

void PairHalo::unpack(const MessageAtoms& atoms, const double* buffer, halo::Device where) {
  subdomain_->relay().unpack(atoms, buffer, where);
}

int PairHalo::pack_forward_comm(int n, int* listed, double* buffer, int pbc_flag, int* pbc) {
  MessageAtoms atoms{n, listed};
  if (pbc_flag != 0) std::copy_n(pbc, 3, atoms.image.along);
  return pack(atoms, buffer, halo::Device::cpu);
}

void PairHalo::unpack_forward_comm(int n, int first, double* buffer) {
  unpack({n, nullptr, first}, buffer, halo::Device::cpu);
}

int PairHalo::pack_reverse_comm(int n, int first, double* buffer) {
  return pack({n, nullptr, first}, buffer, halo::Device::cpu);
}

void PairHalo::unpack_reverse_comm(int n, int* listed, double* buffer) {
  unpack({n, listed}, buffer, halo::Device::cpu);
}

// Restart files

void PairHalo::write_restart_settings(FILE* file) {
  write_record(file, options().words);
}

void PairHalo::read_restart_settings(FILE* file) {
  apply_options(read_record(lmp, file));
}

void PairHalo::write_restart(FILE* file) {
  write_restart_settings(file);
  choice_.write_restart(file);
}

void PairHalo::read_restart(FILE* file) {
  read_restart_settings(file);
  allocate();
  choice_.read_restart(file);
}

}  // namespace LAMMPS_NS
