#include "lammps/check/halo_check.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <unordered_map>

#include "atom.h"
#include "comm.h"
#include "domain.h"
#include "force.h"
#include "lammps/check/subject.h"
#include "lammps/input/word_reader.h"
#include "neighbor.h"
#include "update.h"

namespace LAMMPS_NS {

using namespace halo::lammps;

namespace {

enum class Omitted : std::uint8_t { none, forward, reverse };

struct CheckOptions {
  double most_atoms = 4000;
  bool stop = false;
  Omitted omitted = Omitted::none;
};

CheckOptions parse_options(LAMMPS* lmp, int narg, char** arg) {
  CheckOptions options;
  WordReader reader(lmp, "halo/check", {arg, arg + narg});
  while (!reader.done()) {
    const std::string keyword = reader.keyword();
    if (keyword == "atoms") {
      options.most_atoms = reader.number();
      if (options.most_atoms < 0) reader.refuse("the number cannot be negative");
    } else if (keyword == "stop") {
      options.stop = reader.logical();
    } else if (keyword == "omit") {
      options.omitted = reader.choice<Omitted>(
          {{"none", Omitted::none}, {"forward", Omitted::forward}, {"reverse", Omitted::reverse}});
    } else {
      reader.refuse_keyword("atoms, stop and omit");
    }
  }
  return options;
}

/// The halo in use, less one direction if the user wants to see the check fail.
class FaultyHalo final : public halo::Halo {
 public:
  FaultyHalo(Subdomain& subdomain, Omitted omitted) : subdomain_(subdomain), omitted_(omitted) {}

  bool needed() const override { return subdomain_.exchange().needed(); }
  void sum(double* values, int count) override { subdomain_.exchange().sum(values, count); }
  void agree(double* values, int sums, int count) override {
    subdomain_.exchange().agree(values, sums, count);
  }
  halo::AllRows all_gather(const double* values, std::size_t rows, int width) override {
    return subdomain_.exchange().all_gather(values, rows, width);
  }
  int ranks() const override { return subdomain_.exchange().ranks(); }
  int rank() const override { return subdomain_.exchange().rank(); }
  halo::RankRows announce(const halo::RankRows& sent) override {
    return subdomain_.exchange().announce(sent);
  }
  void all_to_all(const halo::RankRows& sent, const halo::RankRows& received, std::size_t row_bytes,
                  halo::Device device) override {
    subdomain_.exchange().all_to_all(sent, received, row_bytes, device);
  }

  int select(const halo::Neighborhood& around) override {
    return omitted_ == Omitted::none ? subdomain_.exchange().select(around) : halo::Rows::kAll;
  }
  void start_forward(const halo::Rows& rows) override {
    if (omitted_ != Omitted::forward) subdomain_.exchange().start_forward(rows);
  }
  void start_reverse(const halo::Rows& rows) override {
    if (omitted_ != Omitted::reverse) subdomain_.exchange().start_reverse(rows);
  }
  halo::Outbox open_outbox(const halo::Rows& rows) override {
    return omitted_ == Omitted::none ? subdomain_.exchange().open_outbox(rows) : halo::Outbox{};
  }

  void forward(const halo::Rows& rows) override {
    if (omitted_ != Omitted::forward) return subdomain_.exchange().forward(rows);
    // Ghost rows may still hold the right values from an earlier evaluation.
    const halo::NeighborList& list = subdomain_.list();
    char* ghosts = static_cast<char*>(rows.data) + list.owned * rows.row_bytes();
    subdomain_.exchange().memory_of(rows).zero(ghosts, (list.rows - list.owned) * rows.row_bytes());
  }

  void reverse(const halo::Rows& rows) override {
    if (omitted_ != Omitted::reverse) subdomain_.exchange().reverse(rows);
  }

 private:
  Subdomain& subdomain_;
  Omitted omitted_;
};

/// LAMMPS leaves forces behind when it moves atoms to other ranks. This puts them back, by ID.
class SavedForces {
 public:
  explicit SavedForces(LAMMPS* lmp) : lmp_(lmp) {
    const Atom& atom = *lmp->atom;
    for (int i = 0; i < atom.nlocal; ++i) std::copy_n(atom.f[i], 3, forces_[atom.tag[i]].begin());
  }

  void restore() {
    struct Departed {
      tagint id;
      Force force;
    };
    const Atom& atom = *lmp_->atom;
    put_back(atom);
    std::vector<Departed> departed;
    for (const auto& [id, force] : forces_) departed.push_back({id, force});
    for (const Departed& other : gather_records(lmp_, departed, true)) {
      forces_[other.id] = other.force;
    }
    put_back(atom);
  }

 private:
  using Force = std::array<double, 3>;

  void put_back(const Atom& atom) {
    for (int i = 0; i < atom.nlocal; ++i) {
      const auto saved = forces_.extract(atom.tag[i]);
      if (saved) std::copy_n(saved.mapped().begin(), 3, atom.f[i]);
    }
  }

  LAMMPS* lmp_;
  std::unordered_map<tagint, Force> forces_;
};

void set_scales(Subject& subject) {
  constexpr double kKelvinPerElectronVolt = 11604.5;
  const bool reduced = std::strcmp(subject.lmp->update->unit_style, "lj") == 0;
  const double electron_volt = reduced ? 1 : subject.lmp->force->boltz * kKelvinPerElectronVolt;
  subject.length = reduced ? subject.info().cutoff / 5 : subject.lmp->force->angstrom;
  double largest = electron_volt / subject.length;
  for (const double component : subject.in_use.force) {
    if (std::isfinite(component)) largest = std::max(largest, std::abs(component));
  }
  subject.force_scale = reduce(subject.lmp, largest, MPI_MAX);
  const halo::Precision precision = subject.subdomain.placement().settings.precision;
  const bool exact = precision == halo::Precision::float64 && !subject.info().single_precision_only;
  subject.rounding = exact ? 1e-8 : 1e-4;
  if (precision == halo::Precision::fast) subject.rounding = 5e-3;
  if (subject.subdomain.cell().periodic == std::array<bool, 3>{}) return;
  // The reference has a finer mesh, and one component may be off by some times the RMS error.
  subject.rounding =
      std::max(subject.rounding, 4 * subject.info().long_range_error / subject.force_scale);
}

/// Writes the table, and returns on all ranks whether every test passed.
bool report(const Subject& subject, const Findings& findings) {
  LAMMPS* lmp = subject.lmp;
  std::string table =
      text("halo/check of %s: %lld atoms, %d rank%s, %s\n",
           subject.subdomain.model().source.path.c_str(), static_cast<long long>(lmp->atom->natoms),
           lmp->comm->nprocs, lmp->comm->nprocs == 1 ? "" : "s",
           subject.subdomain.placement().summary().c_str()) +
      text("  %-34s %8s %10s %10s  %s\n", "Test", "Step", "Error", "Allowed", "Result");
  bool passed = true;
  for (const Finding& test : findings.tests) {
    const bool passes = std::any_of(test.comparisons.begin(), test.comparisons.end(),
                                    [](const Comparison& c) { return c.error <= c.allowed; });
    passed = passed && passes;
    for (const Comparison& row : test.comparisons) {
      const bool first = &row == &test.comparisons.front();
      table += text("  %-34s %8s %10.2e %10.2e", first ? test.what.c_str() : "",
                    row.step > 0 ? text("%.1e", row.step).c_str() : "", row.error, row.allowed);
      table += !first ? "\n" : passes ? "  pass\n" : "  FAIL\n";
    }
  }
  for (const std::string& note : findings.notes) table += "  " + note + ".\n";
  write_log(lmp, table);
  return reduce(lmp, passed, MPI_MIN) > 0;
}

bool check(LAMMPS* lmp, PairHalo& pair, const CheckOptions& options) {
  pair.list_feed().take_list();
  pair.list_feed().before_probe();
  Subdomain& subdomain = pair.subdomain();
  FaultyHalo halo(subdomain, options.omitted);
  Probe probe;
  probe.halo = &halo;
  Subject subject{lmp, pair, subdomain, halo, subdomain.probe(probe)};
  pair.atoms().sync(Host, kPositions | kTypes | kGroups | kTopology);
  set_scales(subject);

  Findings findings;
  if (options.omitted != Omitted::none) {
    findings.notes.emplace_back("One direction of the halo was left out, as asked");
  }
  if (subject.info().single_precision_only) {
    findings.notes.emplace_back("The model computes in float32 only, and so does its reference");
  }
  compare_with_reference(subject, options.most_atoms, findings);
  compare_with_finite_differences(subject, findings);
  pair.list_feed().rest();
  return report(subject, findings);
}

}  // namespace

void HaloCheck::command(int narg, char** arg) {
  const CheckOptions options = parse_options(lmp, narg, arg);
  const std::vector<PairHalo*> pairs = PairHalo::instances(lmp);
  if (pairs.empty()) error->all(FLERR, "halo/check needs pair_style halo");
  if (!domain->box_exist || atom->natoms == 0) error->all(FLERR, "halo/check needs atoms");
  if (!atom->tag_enable) error->all(FLERR, "halo/check needs atom IDs");

  SavedForces forces(lmp);
  build_lists();
  forces.restore();
  bool passed = true;
  for (PairHalo* pair : pairs) passed = check(lmp, *pair, options) && passed;

  write_log(lmp, passed ? "halo/check PASSED\n" : "halo/check FAILED\n");
  if (passed) return;
  const std::string message =
      "halo/check failed. If only finite differences did, the model's energy may have a step or a "
      "cusp here, or maxdelcs may lack gradient exact";
  if (options.stop) error->all(FLERR, message);
  if (comm->me == 0) error->warning(FLERR, message);
}

// As at the start of a run, but without setting up fixes, which would draw random numbers.
void HaloCheck::build_lists() {
  lmp->init();
  if (domain->triclinic) domain->x2lamda(atom->nlocal);
  domain->pbc();
  domain->reset_box();
  comm->setup();
  if (neighbor->style != Neighbor::NSQ) neighbor->setup_bins();
  comm->exchange();
  comm->borders();
  if (domain->triclinic) domain->lamda2x(atom->nlocal + atom->nghost);
  neighbor->build(1);
}

}  // namespace LAMMPS_NS
