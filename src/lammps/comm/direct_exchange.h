// `exchange direct`: each exchange is one round of messages, between the owners of rows and the
// ranks whose lists hold them.
#pragma once

#include <deque>
#include <optional>

#include "core/cell.h"
#include "halo/halo_plan.h"
#include "halo/position_plan.h"
#include "lammps/comm/courier.h"
#include "lammps/comm/relay_exchange.h"

namespace halo::lammps {

class DirectExchange final : public GhostExchange {
 public:
  /// `relay` finds the ghosts' origins. `widest` is like the widest rows that will be exchanged.
  /// With `splits`, lists get a boundary and an interior.
  DirectExchange(const ExchangeContext& context, RelayExchange& relay, const Rows& widest,
                 bool splits);

  void plan(NeighborList& list, bool fold) override;

  int select(const Neighborhood& around) override;
  void start_forward(const Rows& rows) override;
  void start_reverse(const Rows& rows) override;
  Outbox open_outbox(const Rows& rows) override;
  void progress() override { courier_.progress(); }
  void forward(const Rows& rows) override;
  void reverse(const Rows& rows) override;

  /// Collective, in place of LAMMPS's relay of positions. `x` has all atoms, and lies with the
  /// list.
  void start_positions(double* x, const Cell& cell);
  bool owes_positions() const override { return positions_.has_value(); }
  void await_positions() override;
  /// Then the interior needs the positions of ghosts too.
  bool folds_any() const { return plan_.folds_any(); }

 private:
  /// The rows that travel at one end of a round: their slots, and their count in each message.
  struct Travellers {
    explicit Travellers(const MemorySpace& space) : slots(space.memory()), counts(space.pinned()) {}
    void reserve(const Packing& packing) {
      slots.reserve(packing.places);
      counts.reserve(packing.message_count);
    }

    Buffer<int> slots, counts;
  };

  /// The owner chooses, and its first message tells the reader.
  struct Selection {
    explicit Selection(const MemorySpace& space)
        : sent(space), ghosts(space), outbox(space.memory()), outbox_rows(space.memory()) {}
    Travellers sent, ghosts;
    Buffer<char> outbox;
    Buffer<void*> outbox_rows;
  };

  End end_of(bool has_ghosts, Device device, int selection, bool by_atom = false) const;
  Round round_of(Way way, const Rows& rows) const;

  RelayExchange& relay_;
  Rows widest_;
  bool splits_;
  HaloPlan plan_;
  std::deque<Selection> selections_;
  Courier courier_{context_};

  const Origin* origins_ = nullptr;
  /// Those that `position_plan_` has yet to take. It waits for the step after a list's first, when
  /// the GPU is busy, and many lists have none.
  std::optional<Range> unplanned_ghosts_;
  PositionPlan position_plan_{context_.atoms.memory()};
  std::optional<GhostPositions> positions_;  ///< under way
};

}  // namespace halo::lammps
