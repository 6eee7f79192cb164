// Carries out a round of the direct halo: non-blocking messages between owners and readers.
//
//   start    pack the rows into `out`, behind the model's work so far
//   post     once they are packed, stage them if MPI cannot reach them, and post all messages
//   finish   wait for the messages, which are then in `in`
//
// A GPU is given the interior's kernels before the host waits for anything. MPI sees only buffers
// of the halo's own, since it maps or registers the whole allocation behind a device pointer, and
// keeps it.
#pragma once

#include <cstdint>

#include "lammps/comm/ghost_exchange.h"

namespace halo::lammps {

enum class Way : std::uint8_t { forward, reverse };

/// One end of a round.
struct End {
  Packing packing;        ///< for the rows' device
  Packing on_host;        ///< the same, with messages that the host can read
  int* counts = nullptr;  ///< of the rows that travel in each message; null if all do

  /// Or -1.
  int message_for(int rank) const;
};

struct Round {
  Way way = Way::forward;
  Rows rows;
  End from, to;
};

/// Where the rows of a round have come to lie.
struct Arrival {
  char* buffer;
  Packing packing;
};

class Courier {
 public:
  /// `context` must outlive it.
  explicit Courier(const ExchangeContext& context) : context_(context) {}

  bool is_idle() const { return state_ == State::idle; }
  /// Forgets a round that an error has cut short.
  void reset() { state_ = State::idle; }
  void reserve(const Round& round);

  void start(const Round& round);
  /// For a round that the caller's next kernels pack into `out`. They must raise the signal.
  cuda::SignalView start_unpacked(const Round& round, char* out);
  void progress();
  /// Going forward, it also fills in the readers' counts.
  Arrival finish();

 private:
  enum class State : std::uint8_t { idle, packed, posted };

  struct Buffers {
    explicit Buffers(const Memory& memory) : out(memory), in(memory) {}
    Buffer<char> out, in;
  };

  MemorySpace& space() const { return context_.space_on(round_.rows.device); }
  bool is_staged(Device device) const { return device == Device::cuda && !context_.device_buffers; }
  Buffers& packed(Device device) { return device == Device::cpu ? host_ : device_; }
  Buffers& for_mpi(Device device) { return is_staged(device) ? pinned_ : packed(device); }
  void begin(const Round& round);
  void post();
  void count_arrivals() const;

  const ExchangeContext& context_;
  Buffers host_{kHostMemory};
  Buffers device_{context_.model.memory()};
  Buffers pinned_{context_.model.pinned()};
  Round round_;          ///< under way
  char* out_ = nullptr;  ///< of that round
  State state_ = State::idle;
};

}  // namespace halo::lammps
