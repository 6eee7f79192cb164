// `exchange direct`: each exchange is one round of non-blocking messages, between the owners of
// rows and the ranks whose lists hold them.
//
//   start    pack the rows into `out`, behind the model's work so far
//   post     once they are packed, stage them if MPI cannot reach them, and post all messages
//   finish   wait for the messages, and copy `in` to the ghosts' rows or add it to the owners'
//
// A GPU is given the interior's kernels before the host waits for anything. MPI sees only the two
// buffers, since it maps or registers the whole allocation behind a device pointer, and keeps it.
#pragma once

#include <cstdint>
#include <deque>

#include "halo/halo_plan.h"
#include "lammps/comm/ghost_exchange.h"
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
  void start_forward(const Rows& rows) override { start(Way::forward, rows); }
  void start_reverse(const Rows& rows) override { start(Way::reverse, rows); }
  void progress() override;
  void forward(const Rows& rows) override { finish(Way::forward, rows); }
  void reverse(const Rows& rows) override { finish(Way::reverse, rows); }

 private:
  enum class Way : std::uint8_t { forward, reverse };
  enum class State : std::uint8_t { idle, packed, posted };

  struct Buffers {
    explicit Buffers(const Memory& memory) : out(memory), in(memory) {}
    Buffer<char> out, in;
  };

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
    explicit Selection(const MemorySpace& space) : sent(space), ghosts(space) {}
    Travellers sent, ghosts;
  };

  /// One end of a round.
  struct End {
    Packing packing;  ///< for the rows' device
    Packing on_host;  ///< the same, with messages that the host can read
    int* counts;      ///< null if all rows travel

    std::size_t bytes(int message, std::size_t row_bytes, bool all = false) const;
    /// Or -1.
    int message_for(int rank) const;
  };

  bool is_staged(const Rows& rows) const {
    return rows.device == Device::cuda && !context_.device_buffers;
  }
  Buffers& packed(const Rows& rows) { return rows.device == Device::cpu ? host_ : device_; }
  Buffers& for_mpi(const Rows& rows) { return is_staged(rows) ? pinned_ : packed(rows); }
  End end_of(const Rows& rows, bool has_ghosts) const;
  void reserve(const Rows& rows, std::size_t bytes);
  void start(Way way, const Rows& rows);
  void post(Way way, const Rows& rows);
  void finish(Way way, const Rows& rows);
  void count_arrivals(const End& sent, const End& ghosts, std::size_t row_bytes);

  RelayExchange& relay_;
  Rows widest_;
  bool splits_;
  HaloPlan plan_;
  std::deque<Selection> selections_;
  Buffers host_{kHostMemory};
  Buffers device_{context_.model.memory()};
  Buffers pinned_{context_.model.pinned()};
  State state_ = State::idle;
};

}  // namespace halo::lammps
