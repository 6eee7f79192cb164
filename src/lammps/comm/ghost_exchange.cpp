#include "lammps/comm/ghost_exchange.h"

#include <algorithm>

namespace halo::lammps {

// MPI does not promise that a sum is rounded alike on all ranks.
void GhostExchange::agree(double* values, int sums, int count) {
  const MPI_Comm world = context_.lmp->world;
  sum(values, sums);
  MPI_Allreduce(MPI_IN_PLACE, values + sums, count - sums, MPI_DOUBLE, MPI_MAX, world);
  MPI_Bcast(values, sums, MPI_DOUBLE, 0, world);
}

RankRows GhostExchange::announce(const RankRows& sent) {
  Requests own;  // each holds a count in the place of its atoms
  for (const RankRows::Run& run : sent.runs) {
    own.by_rank.push_back({run.rank, static_cast<int>(own.atoms.size()), 1});
    own.atoms.push_back(static_cast<int>(run.count));
  }
  const Requests& arrived = context_.messenger.deliver(own);
  RankRows received;
  for (const Message& from : arrived.by_rank) received.add(from.rank, arrived.atoms[from.first]);
  return received;
}

// Single messages, as more MPI libraries take a GPU's memory for those than for collectives.
void GhostExchange::all_to_all(const RankRows& sent, const RankRows& received,
                               std::size_t row_bytes, Device device) {
  const Memory& memory = device == Device::cpu ? kHostMemory : context_.model.memory();
  const bool is_staged = device == Device::cuda && !context_.device_buffers;
  char* const from = static_cast<char*>(sent.data);
  char* const to = static_cast<char*>(received.data);
  const std::size_t bytes_out = sent.end() * row_bytes;
  const std::size_t bytes_in = received.end() * row_bytes;
  if (is_staged) memory.wait();  // the last call's copy may still read the pinned buffer
  char* const out = is_staged ? staged_out_.reserve(bytes_out) : from;
  char* const in = is_staged ? staged_in_.reserve(bytes_in) : to;
  if (is_staged) memory.copy(out, from, bytes_out);
  memory.wait();

  Messenger& messenger = context_.messenger;
  messenger.begin();
  char* from_itself = nullptr;
  for (const RankRows::Run& run : received.runs) {
    if (run.rank == rank()) {
      from_itself = in + run.first * row_bytes;
    } else {
      messenger.receive(in + run.first * row_bytes, run.count * row_bytes, run.rank);
    }
  }
  // Each rank starts behind itself, so that they do not all send to the same one first.
  const std::size_t start =
      std::count_if(sent.runs.begin(), sent.runs.end(),
                    [&](const RankRows::Run& run) { return run.rank <= rank(); });
  for (std::size_t k = 0; k < sent.runs.size(); ++k) {
    const RankRows::Run& run = sent.runs[(start + k) % sent.runs.size()];
    const char* const rows = out + run.first * row_bytes;
    if (run.rank == rank()) {
      (is_staged ? kHostMemory : memory).copy(from_itself, rows, run.count * row_bytes);
    } else {
      messenger.send(rows, run.count * row_bytes, run.rank);
    }
  }
  messenger.wait();
  if (is_staged) memory.copy(to, in, bytes_in);
}

}  // namespace halo::lammps
