// Makes one machine behave as a slow network, through MPI's profiling interface. Preloaded into
// each rank, it delays every point-to-point message of MPI_COMM_WORLD, and counts it.
//
// A message is followed by the time at which it was sent. Whoever completes its receive sleeps
// until that time plus the delay, so work done meanwhile hides the delay, and waiting takes no
// core. The ranks must share a clock. Collectives are not delayed.
//
//   HALO_DELAY_MS   the delay
//   HALO_TRAFFIC    a file that gets the messages and the bytes of all ranks, at the end
#include <mpi.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>
#include <unordered_set>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

MPI_Comm stamps = MPI_COMM_NULL;
std::chrono::duration<double, std::milli> delay;
std::unordered_set<MPI_Request> receives;
long long sent[2];  // messages and bytes

void note_send(int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
  if (comm != MPI_COMM_WORLD || to == MPI_PROC_NULL) return;
  int size = 0;
  PMPI_Type_size(type, &size);
  sent[0] += 1;
  sent[1] += static_cast<long long>(count) * size;
  const Clock::time_point now = Clock::now();
  PMPI_Send(&now, sizeof now, MPI_BYTE, to, tag, stamps);  // so short that it does not block
}

void hold_back(const MPI_Status& arrived) {
  if (arrived.MPI_SOURCE == MPI_PROC_NULL) return;
  Clock::time_point left;
  PMPI_Recv(&left, sizeof left, MPI_BYTE, arrived.MPI_SOURCE, arrived.MPI_TAG, stamps,
            MPI_STATUS_IGNORE);
  std::this_thread::sleep_until(left + delay);
}

void complete(bool is_delayed, const MPI_Status& found, MPI_Status* wanted) {
  if (is_delayed) hold_back(found);
  if (wanted != MPI_STATUS_IGNORE) *wanted = found;
}

}  // namespace

int MPI_Init(int* argc, char*** argv) {
  const int result = PMPI_Init(argc, argv);
  PMPI_Comm_dup(MPI_COMM_WORLD, &stamps);
  const char* milliseconds = std::getenv("HALO_DELAY_MS");
  delay = decltype(delay)(milliseconds != nullptr ? std::atof(milliseconds) : 0);
  return result;
}

int MPI_Finalize() {
  long long all[2] = {};
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Reduce(sent, all, 2, MPI_LONG_LONG, MPI_SUM, 0, stamps);
  const char* path = std::getenv("HALO_TRAFFIC");
  if (rank == 0 && path != nullptr) std::ofstream(path) << all[0] << ' ' << all[1] << '\n';
  return PMPI_Finalize();
}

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

int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request* request) {
  const int result = PMPI_Irecv(data, count, type, from, tag, comm, request);
  if (comm == MPI_COMM_WORLD) receives.insert(*request);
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
  int index = 0;
  return MPI_Waitany(1, request, &index, status);
}

int MPI_Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  const std::vector<MPI_Request> before(requests, requests + count);
  MPI_Status found;
  const int result = PMPI_Waitany(count, requests, index, &found);
  complete(*index != MPI_UNDEFINED && receives.erase(before[*index]) > 0, found, status);
  return result;
}

int MPI_Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  const std::vector<MPI_Request> before(requests, requests + count);
  std::vector<MPI_Status> found(count);
  const int result = PMPI_Waitall(count, requests, found.data());
  for (int k = 0; k < count; ++k) {
    complete(receives.erase(before[k]) > 0, found[k],
             statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + k);
  }
  return result;
}
