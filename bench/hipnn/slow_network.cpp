// Makes one machine behave as a slow network, through MPI's profiling interface. Preloaded into
// each rank, it delays and counts the point-to-point messages of MPI_COMM_WORLD and of its copies.
//
// A message is followed by the time at which it was sent, and its receive is not complete until the
// delay has passed since then. So work done meanwhile hides the delay. A large message needs both
// ranks to call MPI before it moves, so its delay starts only when the receiver has seen it come.
// A sum or a non-blocking barrier takes a delay for each doubling of the ranks, which share a
// clock.
//
//   HALO_DELAY_MS   the delay, which a running program may change
//   HALO_SELF_RATE  bytes a second. A rank's messages to itself are empty, so they also wait for
//                   the time that their buffers would take to fill.
//   HALO_TRAFFIC    a file that gets the `Counts` of all ranks, at the end
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

constexpr int kMostEagerBytes = 1 << 16;

enum Counts { kMessages, kBytes, kWorldMessages, kSums, kWideCollectives, kCounts };

struct Pending {
  MPI_Comm comm;
  bool is_barrier = false;
  double room = 0;  // bytes
  std::optional<Time> due{};
};

std::map<MPI_Comm, MPI_Comm> stamps;  // a communicator for the times of each one's messages
std::map<MPI_Request, Pending> pending;
Time sent_to_itself;
int rank = 0;
long long counts[kCounts];

Clock::duration delay(double times = 1) {
  const char* text = std::getenv("HALO_DELAY_MS");
  const std::chrono::duration<double, std::milli> each(text != nullptr ? std::atof(text) : 0);
  return std::chrono::duration_cast<Clock::duration>(times * each);
}

Clock::duration time_to_fill(double bytes) {
  const char* text = std::getenv("HALO_SELF_RATE");
  const std::chrono::duration<double> time(text != nullptr ? bytes / std::atof(text) : 0);
  return std::chrono::duration_cast<Clock::duration>(time);
}

Clock::duration tree_delay(MPI_Comm comm) {
  int ranks = 1;
  PMPI_Comm_size(comm, &ranks);
  return delay(std::ceil(std::log2(ranks)));
}

/// Sleep is too coarse for the end of it.
void wait_until(Time due) {
  std::this_thread::sleep_until(due - std::chrono::milliseconds(2));
  while (Clock::now() < due - std::chrono::microseconds(100)) std::this_thread::yield();
  while (Clock::now() < due) {
  }
}

void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  if (stamps.count(comm) == 0 || to == MPI_PROC_NULL) return;
  int size = 0;
  PMPI_Type_size(type, &size);
  counts[kMessages] += 1;
  counts[kBytes] += static_cast<long long>(count) * size;
  counts[kWorldMessages] += comm == MPI_COMM_WORLD ? 1 : 0;
  const Time now = Clock::now();
  if (to == rank) {
    sent_to_itself = now;
  } else {
    PMPI_Send(&now, sizeof now, MPI_BYTE, to, tag, stamps[comm]);  // too short to block
  }
}

/// When the request may complete; nothing while it has yet to in truth.
std::optional<Time> due_time(MPI_Request request) {
  int has_come = 0;
  MPI_Status status;
  const auto found = pending.find(request);
  if (found != pending.end() && found->second.due) return found->second.due;
  PMPI_Request_get_status(request, &has_come, &status);
  if (has_come == 0) return std::nullopt;
  if (found == pending.end()) return Time{};
  Pending& own = found->second;
  if (own.is_barrier) return own.due = Clock::now() + tree_delay(own.comm);
  Time left = sent_to_itself + time_to_fill(own.room);
  if (status.MPI_SOURCE != rank) {
    PMPI_Recv(&left, sizeof left, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, stamps[own.comm],
              MPI_STATUS_IGNORE);
  }
  int bytes = 0;
  PMPI_Get_count(&status, MPI_BYTE, &bytes);
  return own.due = (bytes > kMostEagerBytes ? Clock::now() : left) + delay();
}

std::optional<Time> due_time(int count, const MPI_Request* requests) {
  std::optional<Time> last = Time{};
  for (int k = 0; k < count; ++k) {
    const std::optional<Time> due = due_time(requests[k]);
    last = last && due ? std::max(last, due) : std::nullopt;
  }
  return last;
}

void hold_back(int count, const MPI_Request* requests) {
  std::optional<Time> due;
  while (!due) due = due_time(count, requests);
  wait_until(*due);
  for (int k = 0; k < count; ++k) pending.erase(requests[k]);
}

bool are_due(int count, const MPI_Request* requests) {
  const std::optional<Time> due = due_time(count, requests);
  return due && *due <= Clock::now();
}

}  // namespace

int MPI_Init(int* argc, char*** argv) {
  const int result = PMPI_Init(argc, argv);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_dup(MPI_COMM_WORLD, &stamps[MPI_COMM_WORLD]);
  return result;
}

int MPI_Finalize() {
  long long all[kCounts] = {};
  PMPI_Reduce(counts, all, kCounts, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  const char* path = std::getenv("HALO_TRAFFIC");
  if (rank == 0 && path != nullptr) {
    std::ofstream file(path);
    for (const long long count : all) file << count << '\n';
  }
  return PMPI_Finalize();
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* copy) {
  const int result = PMPI_Comm_dup(comm, copy);
  if (stamps.count(comm) > 0) PMPI_Comm_dup(comm, &stamps[*copy]);
  return result;
}

int MPI_Comm_free(MPI_Comm* comm) {
  if (auto entry = stamps.extract(*comm)) PMPI_Comm_free(&entry.mapped());
  return PMPI_Comm_free(comm);
}

// Sends

int MPI_Send(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  note_send(count, type, to, tag, comm);
  return PMPI_Send(data, count, type, to, tag, comm);
}

int MPI_Rsend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  return MPI_Send(data, count, type, to, tag, comm);
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request* request) {
  note_send(count, type, to, tag, comm);
  return PMPI_Isend(data, count, type, to, tag, comm, request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request* request) {
  note_send(count, type, to, tag, comm);
  return PMPI_Issend(data, count, type, to, tag, comm, request);
}

// Receives

int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request* request) {
  const int result = PMPI_Irecv(data, count, type, from, tag, comm, request);
  int size = 0;
  PMPI_Type_size(type, &size);
  if (stamps.count(comm) > 0 && from != MPI_PROC_NULL)
    pending[*request] = {comm, false, 1.0 * count * size};
  return result;
}

int MPI_Recv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
             MPI_Status* status) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(data, count, type, from, tag, comm, &request);
  return MPI_Wait(&request, status);
}

int MPI_Sendrecv(const void* out, int out_count, MPI_Datatype out_type, int to, int out_tag,
                 void* in, int in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm,
                 MPI_Status* status) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(in, in_count, in_type, from, in_tag, comm, &request);
  MPI_Send(out, out_count, out_type, to, out_tag, comm);
  return MPI_Wait(&request, status);
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  hold_back(1, request);
  return PMPI_Wait(request, status);
}

int MPI_Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  hold_back(count, requests);
  return PMPI_Waitall(count, requests, statuses);
}

int MPI_Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  const auto is_null = [](MPI_Request request) { return request == MPI_REQUEST_NULL; };
  if (std::all_of(requests, requests + count, is_null)) {
    return PMPI_Waitany(count, requests, index, status);
  }
  for (*index = 0; is_null(requests[*index]) || !are_due(1, requests + *index);) {
    *index = (*index + 1) % count;
  }
  return MPI_Wait(requests + *index, status);
}

int MPI_Test(MPI_Request* request, int* is_done, MPI_Status* status) {
  *is_done = are_due(1, request) ? 1 : 0;
  return *is_done != 0 ? MPI_Wait(request, status) : MPI_SUCCESS;
}

int MPI_Testall(int count, MPI_Request* requests, int* is_done, MPI_Status* statuses) {
  *is_done = are_due(count, requests) ? 1 : 0;
  return *is_done != 0 ? MPI_Waitall(count, requests, statuses) : MPI_SUCCESS;
}

// Collectives over a tree

int MPI_Ibarrier(MPI_Comm comm, MPI_Request* request) {
  const int result = PMPI_Ibarrier(comm, request);
  counts[kSums] += 1;
  pending[*request] = {comm, true};
  return result;
}

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation,
                  MPI_Comm comm) {
  const int result = PMPI_Allreduce(in, out, count, type, operation, comm);
  counts[kSums] += 1;
  wait_until(Clock::now() + tree_delay(comm));
  return result;
}

// Collectives whose cost grows with the number of ranks are only counted.

int MPI_Alltoall(const void* in, int in_count, MPI_Datatype in_type, void* out, int out_count,
                 MPI_Datatype out_type, MPI_Comm comm) {
  counts[kWideCollectives] += 1;
  return PMPI_Alltoall(in, in_count, in_type, out, out_count, out_type, comm);
}

int MPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* out, int out_count,
                  MPI_Datatype out_type, MPI_Comm comm) {
  counts[kWideCollectives] += 1;
  return PMPI_Allgather(in, in_count, in_type, out, out_count, out_type, comm);
}

int MPI_Gather(const void* in, int in_count, MPI_Datatype in_type, void* out, int out_count,
               MPI_Datatype out_type, int root, MPI_Comm comm) {
  counts[kWideCollectives] += 1;
  return PMPI_Gather(in, in_count, in_type, out, out_count, out_type, root, comm);
}
