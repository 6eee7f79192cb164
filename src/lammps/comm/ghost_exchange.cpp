#include "lammps/comm/ghost_exchange.h"

namespace halo::lammps {
namespace {

std::size_t end_of(const RankRows& rows, int ranks) {
  return rows.first[ranks - 1] + rows.count[ranks - 1];
}

}  // namespace

// MPI does not promise that a sum is rounded alike on all ranks.
void GhostExchange::agree(double* values, int sums, int count) {
  const MPI_Comm world = context_.lmp->world;
  sum(values, sums);
  MPI_Allreduce(MPI_IN_PLACE, values + sums, count - sums, MPI_DOUBLE, MPI_MAX, world);
  MPI_Bcast(values, sums, MPI_DOUBLE, 0, world);
}

// Single messages, as more MPI libraries take a GPU's memory for those than for collectives.
void GhostExchange::all_to_all(const RankRows& sent, const RankRows& received,
                               std::size_t row_bytes, Device device) {
  const Memory& memory = device == Device::cpu ? kHostMemory : context_.model.memory();
  const bool is_staged = device == Device::cuda && !context_.device_buffers;
  char* const from = static_cast<char*>(sent.data);
  char* const to = static_cast<char*>(received.data);
  const std::size_t bytes_out = end_of(sent, ranks()) * row_bytes;
  const std::size_t bytes_in = end_of(received, ranks()) * row_bytes;
  if (is_staged) memory.wait();  // the last call's copy may still read the pinned buffer
  char* const out = is_staged ? staged_out_.reserve(bytes_out) : from;
  char* const in = is_staged ? staged_in_.reserve(bytes_in) : to;
  if (is_staged) memory.copy(out, from, bytes_out);
  memory.wait();

  Messenger& messenger = context_.messenger;
  messenger.begin();
  for (int step = 1; step < ranks(); ++step) {
    const int source = (rank() + ranks() - step) % ranks();
    if (received.count[source] == 0) continue;
    messenger.receive(in + received.first[source] * row_bytes, received.count[source] * row_bytes,
                      source);
  }
  for (int step = 1; step < ranks(); ++step) {
    const int target = (rank() + step) % ranks();
    if (sent.count[target] == 0) continue;
    messenger.send(out + sent.first[target] * row_bytes, sent.count[target] * row_bytes, target);
  }
  (is_staged ? kHostMemory : memory)
      .copy(in + received.first[rank()] * row_bytes, out + sent.first[rank()] * row_bytes,
            sent.count[rank()] * row_bytes);
  messenger.wait();
  if (is_staged) memory.copy(to, in, bytes_in);
}

}  // namespace halo::lammps
