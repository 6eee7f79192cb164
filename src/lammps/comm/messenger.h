// The halo's own communicator, on which no message can be taken for one of LAMMPS's or of a fix's.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <vector>

#include "halo/requests.h"

namespace halo::lammps {

/// One set of non-blocking messages is under way at a time. Their lengths are whole 32-bit words.
class Messenger {
 public:
  /// Collective.
  explicit Messenger(MPI_Comm world);
  ~Messenger();
  Messenger(const Messenger&) = delete;
  Messenger& operator=(const Messenger&) = delete;

  int rank() const { return rank_; }

  /// Collective. Delivers this rank's requests, and returns those made of it, which last until the
  /// next call. It takes a message for each rank that is asked, and one barrier.
  const Requests& deliver(const Requests& own);

  /// Forgets the last set of messages. The receives of the next come before its sends.
  void begin();
  void receive(void* data, std::size_t most_bytes, int from);
  void send(const void* data, std::size_t bytes, int to);
  /// Lets MPI move the messages on, without waiting.
  void progress();
  void wait();
  /// After `wait`, for the nth receive.
  std::size_t bytes_received(int nth);

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int deliveries_ = 0;
  Requests arrived_;
  bool is_pending_ = false;
  std::vector<MPI_Request> requests_;
  std::vector<MPI_Status> statuses_;
};

}  // namespace halo::lammps
