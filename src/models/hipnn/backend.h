// What the driver asks of a device: memory and kernels. A back end chooses how to compute, in which
// order of sums and in which chunks, but never what. docs/develop/kernels.md has the equations.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/edges/neighborhood.h"
#include "core/evaluator.h"
#include "core/memory/matrix_view.h"
#include "core/memory/memory.h"
#include "core/parallel.h"
#include "models/hipnn/formulas/heads.h"
#include "models/hipnn/formulas/pair_terms.h"
#include "models/hipnn/overlap.h"
#include "models/hipnn/schedule.h"

namespace halo::hipnn {

/// One evaluation.
struct Step {
  const Atoms& atoms;
  const Request& request;
  double weight;                   ///< of each member's energy, or of each charge head, in the mean
  std::vector<bool> uses_network;  ///< false for the networks that the quantity does not need
  Pass pass = Pass::plain;
  /// Of `Pass::moment`: its number, and the unit vector that it takes the moments along.
  int axis = 0;
  std::array<double, 3> direction{};
  /// Changes when the long-range sum queues other work. 0 while that must not be recorded.
  std::uintptr_t plan = 1;
  Overlap overlap = Overlap::none;
  bool replays = false;          ///< as in `Tactic`
  bool returns_forces = false;   ///< the ghosts', through the halo
  bool has_early_edges = false;  ///< the interior's are found before the ghosts' positions come
  Outbox outbox{};               ///< of the block that is going backward, if it `fills_outbox`
  Halo* halo = nullptr;          ///< for `Halo::progress` alone

  /// Whether the way back starts from 1 for the value of such a head. The other charge heads start
  /// from dE/dq.
  bool starts_from(Quantity kind) const { return pass != Pass::moment && request.quantity == kind; }
};

/// How a sum over atoms counts: `weight` times in per-atom arrays and in the total energy, and once
/// in the energy of each of `members`. A sum that belongs to no member is not an energy.
struct Share {
  double weight = 1;
  Range members;
};

struct SharedPairTerm {
  AnyPairTerm term;
  Share share;
};

/// Pointers are to the back end's memory. On a GPU only `set_list` and `totals` wait for it.
///
/// Blocks and forces are run either for `Part::all`, or for the boundary and then the interior.
/// After the boundary, all that the halo sends is final: the boundary's outputs, and the ghosts'
/// gradients and forces. The interior leaves those alone, and the ghosts' rows of its outputs too.
/// Only the boundary's forces may come between the two parts of a block. A back end may do more
/// than that with the boundary, and leave the interior only what needs no second launch.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual const Memory& memory() const = 0;
  virtual std::size_t memory_bytes() const = 0;
  virtual void set_list(const NeighborList& list) = 0;

  /// Has `work` done, which is the stages `stages` of `schedule` and makes no exchange. A GPU may
  /// replay the kernels of an earlier call instead.
  virtual void submit(const Step& step, const std::vector<Stage>& schedule, Range stages,
                      const std::function<void()>& work) = 0;

  /// Starts a step, with zero for the totals and for all gradients.
  virtual void find_edges(const Step& step) = 0;
  /// With `Step::has_early_edges`, this starts the step instead.
  virtual void find_early_edges(const Step& /*step*/) {}
  virtual bool can_find_early_edges() const { return false; }
  /// Whether a later block's way back would write the ghosts' gradients into `Step::outbox`.
  virtual bool fills_outbox(const Step& /*step*/, int /*block*/) const { return false; }
  /// Runs one block of each network in use. Going backward, it adds the heads' gradients first.
  virtual void run_blocks(const Step& step, const Stage& stage, Part part) = 0;
  /// Adds a quantity of one of `all_heads` to the first column of `per_atom`, which may be absent.
  virtual void add_head(const Step& step, int head, HeadQuantity quantity,
                        MatrixView<double> per_atom, const Share& share) = 0;
  /// Adds the terms' energies, forces and virials, and each Coulomb term's dE/dq and its moments.
  virtual void add_pair_terms(const Step& step, const std::vector<SharedPairTerm>& terms) = 0;
  /// The same for a Coulomb term that is summed already, for each owned atom.
  virtual void add_sums(const Step& step, const FarSums& sums, int charge_head,
                        const Share& share) = 0;
  /// Turns the edges' gradients into `forces` and virials.
  virtual void add_forces(const Step& step, Part part) = 0;
  /// Adds `forces` to the request's, unless they are those.
  virtual void end_forces(const Step& step) = 0;
  /// These enclose the blocks of a `Pass::moment`, which follows the forces.
  virtual void start_moment(const Step& step) = 0;
  virtual void end_moment(const Step& step) = 0;
  /// Ends a step. It has an energy for each member of an ensemble.
  virtual Totals totals(const Step& step) = 0;

  /// Where the edges of this step lie, with at least all that are within the cutoff.
  virtual Neighborhood edges_within(double cutoff) const = 0;
  /// The outputs of one block, with all networks side by side; and dE/d of them.
  virtual Rows features(int block) const = 0;
  virtual Rows grad_features(int block) const = 0;
  virtual Rows forces(const Step& step) const = 0;
  virtual MatrixView<double> charges() const = 0;  ///< [rows][charge heads]
};

/// The reference and the CPU kernels; and the CUDA kernels, where the build has them. `parameters`
/// must outlive the back end.
std::unique_ptr<Backend> make_host_backend(const Parameters& parameters, const Settings& settings);
std::unique_ptr<Backend> make_cuda_backend(const Parameters& parameters, const Settings& settings);

}  // namespace halo::hipnn
