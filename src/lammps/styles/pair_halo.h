#ifdef PAIR_CLASS
// clang-format off
PairStyle(halo,PairHalo);
// clang-format on
#else

#ifndef LMP_PAIR_HALO_H
#define LMP_PAIR_HALO_H

#include <memory>
#include <vector>

#include "lammps/input/boltzmann_watch.h"
#include "lammps/input/model_choice.h"
#include "lammps/log/stage_profile.h"
#include "lammps/log/style_log.h"
#include "lammps/neighbor/list_feed.h"
#include "pair.h"

namespace LAMMPS_NS {

/// `pair_style halo`: LAMMPS's commands and calls, each passed on to the class with that job.
class PairHalo : public Pair {
 public:
  explicit PairHalo(LAMMPS* lmp);
  ~PairHalo() override;

  void settings(int narg, char** arg) override;
  void coeff(int narg, char** arg) override;
  void init_style() override;
  double init_one(int i, int j) override;
  void compute(int eflag, int vflag) override;
  void finish() override;
  double single(int i, int j, int itype, int jtype, double rsq, double factor_coul,
                double factor_lj, double& fforce) override;
  double memory_usage() override;
  void* extract(const char* name, int& dimensions) override;

  void write_restart(FILE* file) override;
  void read_restart(FILE* file) override;
  void write_restart_settings(FILE* file) override;
  void read_restart_settings(FILE* file) override;

  int pack_forward_comm(int n, int* listed, double* buffer, int pbc_flag, int* pbc) override;
  void unpack_forward_comm(int n, int first, double* buffer) override;
  int pack_reverse_comm(int n, int first, double* buffer) override;
  void unpack_reverse_comm(int n, int* listed, double* buffer) override;

  /// The halo styles in use, in the order of `pair_style hybrid`.
  static std::vector<PairHalo*> instances(LAMMPS* lmp);

  /// Collective. An error if there is no model.
  const halo::lammps::LoadedModel& model() { return choice_.require(); }
  /// Collective. Both are errors until LAMMPS has initialized the style with its model.
  halo::lammps::ListFeed& list_feed();
  halo::lammps::Subdomain& subdomain();
  halo::lammps::AtomAccess& atoms() { return *atoms_; }
  /// For fix_halo_positions_kokkos.h. The last says that the coming run will use the offer.
  bool offers_positions() const;
  void send_positions() { subdomain_->send_positions(); }
  void note_positions() { log_->expect_positions(true); }

 protected:
  // What halo/kk does otherwise.
  virtual halo::lammps::Residence choose_residence() { return {}; }
  virtual void request_list();
  virtual bool wants_to_send_positions() const { return false; }
  std::unique_ptr<halo::lammps::AtomAccess> atoms_;

  const halo::lammps::StyleOptions& options() const { return choice_.options(); }
  const halo::ModelInfo& info() const { return choice_.loaded()->model->info(); }
  /// `buffer` and the listed atoms lie on the device `where`.
  int pack(const halo::lammps::MessageAtoms& atoms, double* buffer, halo::Device where);
  void unpack(const halo::lammps::MessageAtoms& atoms, const double* buffer, halo::Device where);

 private:
  void allocate();
  void apply_options(const std::vector<std::string>& words);
  void adopt_model();
  void drop_subdomain();
  void size_buffers();
  bool is_spread_due() const;
  double common_scale() const;
  void report_totals(const halo::Totals& totals);

  halo::lammps::ModelChoice choice_{lmp, *this, [this] { adopt_model(); }};
  halo::lammps::BoltzmannWatch boltzmann_watch_{lmp};
  std::unique_ptr<halo::lammps::StageProfile> profile_;
  std::unique_ptr<halo::lammps::Subdomain> subdomain_;
  std::unique_ptr<halo::lammps::StyleLog> log_;        ///< of the subdomain
  std::unique_ptr<halo::lammps::ListFeed> list_feed_;  ///< of the subdomain, in this run
  std::vector<double> extra_values_;                   ///< behind `pvector`
  double** scale_ = nullptr;                           ///< by pair of types, as fix adapt sets it
};

}  // namespace LAMMPS_NS

#endif
#endif
