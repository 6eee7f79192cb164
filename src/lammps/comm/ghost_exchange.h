// What the two routes of the halo share: direct_exchange.h and relay_exchange.h.
#pragma once

#include <cstdint>
#include <utility>

#include "core/halo.h"
#include "core/neighbor_list.h"
#include "core/trace.h"
#include "halo/memory_space.h"
#include "lammps/comm/collective.h"
#include "lammps/comm/messenger.h"

namespace halo::lammps {

/// What this rank has packed for its own and other ranks' ghosts.
struct Traffic {
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
  std::int64_t rounds = 0;  ///< of the direct route
};

/// The stages of a profile in which a rank waits for messages, and in which it plans them.
constexpr const char* kHaloWait = "halo wait";
constexpr const char* kNewList = "new list";

struct ExchangeContext {
  LAMMPS* lmp;
  Messenger& messenger;
  MemorySpace& atoms;  ///< holds the lists
  MemorySpace& model;  ///< holds the evaluator's rows. Rows on the host are accepted too.
  Trace* trace;
  Traffic& traffic;
  bool device_buffers;  ///< without it, MPI is given pinned copies of the GPU's

  MemorySpace& space_on(Device device) const {
    return device == Device::cpu ? host_space() : model;
  }
};

class GhostExchange : public Halo {
 public:
  /// Collective, after every list build. Fills in the rows and the parts of `list`.
  virtual void plan(NeighborList& list, bool fold) = 0;

  /// Says whether the next evaluation's forces are to be returned.
  void expect_forces(bool wanted) { forces_due_ = wanted && needed(); }
  bool returns_forces() const final { return forces_due_; }
  void return_forces(const Rows& forces) final {
    if (std::exchange(forces_due_, false)) reverse(forces);
  }

  bool needed() const final { return needed_; }
  void sum(double* values, int count) final { sum_over_ranks(context_.lmp, values, count); }
  void agree(double* values, int sums, int count) final;
  AllRows all_gather(const double* values, std::size_t rows, int width) final {
    return all_gather_rows(context_.lmp, values, rows, width);
  }
  int ranks() const final { return context_.lmp->comm->nprocs; }
  int rank() const final { return context_.lmp->comm->me; }
  RankRows announce(const RankRows& sent) final;
  void all_to_all(const RankRows& sent, const RankRows& received, std::size_t row_bytes,
                  Device device) final;

  const Memory& memory_of(const Rows& rows) const {
    return context_.space_on(rows.device).memory();
  }

 protected:
  explicit GhostExchange(const ExchangeContext& context) : context_(context) {}

  ExchangeContext context_;
  bool needed_ = false;

 private:
  bool forces_due_ = false;
  Buffer<char> staged_out_{context_.model.pinned()}, staged_in_{context_.model.pinned()};
};

}  // namespace halo::lammps
