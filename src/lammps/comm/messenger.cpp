#include "lammps/comm/messenger.h"

#include <algorithm>
#include <climits>

#include "core/error.h"
#include "core/io/text.h"

namespace halo::lammps {

#ifdef MPI_STUBS  // of a serial LAMMPS, which has no messages

Messenger::Messenger(MPI_Comm /*world*/) {}
Messenger::~Messenger() = default;
const Requests& Messenger::deliver(const Requests& own) {
  return own;
}
void Messenger::begin() {}
void Messenger::receive(void* /*data*/, std::size_t /*most_bytes*/, int /*from*/) {}
void Messenger::send(const void* /*data*/, std::size_t /*bytes*/, int /*to*/) {}
void Messenger::progress() {}
void Messenger::wait() {}
std::size_t Messenger::bytes_received(int /*nth*/) {
  return 0;
}

#else

namespace {

constexpr int kRowsTag = 0;
constexpr int kRequestTag = 1;  // and the next

int words_of(std::size_t bytes) {
  if (bytes / sizeof(int) <= INT_MAX) return static_cast<int>(bytes / sizeof(int));
  throw Error(text("%zu bytes overflow an MPI message; use more ranks", bytes));
}

}  // namespace

Messenger::Messenger(MPI_Comm world) {
  MPI_Comm_dup(world, &comm_);
  MPI_Comm_rank(comm_, &rank_);
}

Messenger::~Messenger() {
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  if (has_ended == 0) MPI_Comm_free(&comm_);
}

// An owner cannot tell who will ask. A synchronous send ends once it is received, so when all ranks
// have entered the barrier, no request is left on its way (Hoefler, Siebert and Lumsdaine, PPoPP
// 2010).
const Requests& Messenger::deliver(const Requests& own) {
  const int tag = kRequestTag + (deliveries_ ^= 1);  // a quick rank may start the next delivery
  arrived_.by_rank.clear();
  arrived_.atoms.clear();
  const auto room_for = [&](int rank, int count) {
    arrived_.by_rank.push_back({rank, static_cast<int>(arrived_.atoms.size()), count});
    arrived_.atoms.resize(arrived_.atoms.size() + count);
    return arrived_.atoms.data() + arrived_.by_rank.back().first;
  };
  begin();
  for (const Message& owner : own.by_rank) {
    const int* atoms = own.atoms.data() + owner.first;
    if (owner.rank == rank_) {
      std::copy_n(atoms, owner.rows, room_for(rank_, owner.rows));
    } else {
      MPI_Issend(atoms, owner.rows, MPI_INT, owner.rank, tag, comm_, &requests_.emplace_back());
    }
  }
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int is_done = 0; is_done == 0;) {
    int has_come = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, comm_, &has_come, &status);
    if (has_come != 0) {
      int count = 0;
      MPI_Get_count(&status, MPI_INT, &count);
      const int asker = status.MPI_SOURCE;
      MPI_Recv(room_for(asker, count), count, MPI_INT, asker, tag, comm_, &status);
    } else if (barrier != MPI_REQUEST_NULL) {
      MPI_Test(&barrier, &is_done, &status);
    } else {
      progress();
      if (!is_pending_) MPI_Ibarrier(comm_, &barrier);
    }
  }
  std::sort(arrived_.by_rank.begin(), arrived_.by_rank.end(),
            [](const Message& a, const Message& b) { return a.rank < b.rank; });
  return arrived_;
}

void Messenger::begin() {
  requests_.clear();
  is_pending_ = true;
}

void Messenger::receive(void* data, std::size_t most_bytes, int from) {
  MPI_Irecv(data, words_of(most_bytes), MPI_INT, from, kRowsTag, comm_, &requests_.emplace_back());
}

void Messenger::send(const void* data, std::size_t bytes, int to) {
  MPI_Isend(data, words_of(bytes), MPI_INT, to, kRowsTag, comm_, &requests_.emplace_back());
}

void Messenger::progress() {
  if (!is_pending_) return;
  statuses_.resize(requests_.size());
  int is_done = 0;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &is_done, statuses_.data());
  is_pending_ = is_done == 0;
}

void Messenger::wait() {
  if (!is_pending_) return;
  statuses_.resize(requests_.size());
  MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), statuses_.data());
  is_pending_ = false;
}

std::size_t Messenger::bytes_received(int nth) {
  int words = 0;
  MPI_Get_count(&statuses_[nth], MPI_INT, &words);
  return words * sizeof(int);
}

#endif

}  // namespace halo::lammps
