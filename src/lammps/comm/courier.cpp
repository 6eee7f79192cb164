#include "lammps/comm/courier.h"

#include <algorithm>
#include <utility>

namespace halo::lammps {

int End::message_for(int rank) const {
  for (int k = 0; k < on_host.message_count; ++k) {
    if (on_host.messages[k].rank == rank) return k;
  }
  return -1;
}

void Courier::reserve(const Round& round) {
  const std::size_t row_bytes = round.rows.row_bytes();
  const std::size_t bytes =
      std::max(round.from.on_host.bytes(row_bytes), round.to.on_host.bytes(row_bytes));
  for (Buffers* buffers : {&packed(round.rows.device), &for_mpi(round.rows.device)}) {
    buffers->out.reserve(bytes);
    buffers->in.reserve(bytes);
  }
}

void Courier::begin(const Round& round) {
  reserve(round);
  round_ = round;
  state_ = State::packed;
}

void Courier::start(const Round& round) {
  begin(round);
  out_ = packed(round.rows.device).out.data();
  space().gather(round.rows, round.from.packing, out_);
  // A profile waits for the GPU after each stage, and the messages must not wait for that.
  if (round.rows.device == Device::cpu || context_.trace != nullptr) post();
}

cuda::SignalView Courier::start_unpacked(const Round& round, char* out) {
  begin(round);
  out_ = out;
  return space().expect_gather();
}

void Courier::post() {
  const Device device = round_.rows.device;
  const std::size_t row_bytes = round_.rows.row_bytes();
  const bool is_forward = round_.way == Way::forward;
  // Only the way forward carries the slots.
  const auto span = [&](const End& end, char* buffer, int message, bool all) {
    char* const start = buffer + end.on_host.start(message, row_bytes);
    const std::size_t header = end.on_host.header_bytes(message);
    const std::size_t rows =
        all || end.counts == nullptr ? end.on_host.messages[message].rows : end.counts[message];
    return is_forward ? std::pair(start, header + rows * row_bytes)
                      : std::pair(start + header, rows * row_bytes);
  };
  const End& from = round_.from;
  const End& to = round_.to;
  space().await_gather();
  char* const out = is_staged(device) ? pinned_.out.data() : out_;
  if (is_staged(device)) space().side().download(out, out_, from.on_host.bytes(row_bytes));
  state_ = State::posted;

  // A rank's own rows stay where they are. They still count as having come only with an empty
  // message, so that under `fold no` it waits as one of many would.
  Messenger& messenger = context_.messenger;
  const int rank = messenger.rank();
  messenger.begin();
  for (int k = 0; k < to.on_host.message_count; ++k) {
    const int source = to.on_host.messages[k].rank;
    const auto [place, bytes] = span(to, for_mpi(device).in.data(), k, is_forward);
    messenger.receive(place, bytes, source);
  }
  for (int k = 0; k < from.on_host.message_count; ++k) {
    const int target = from.on_host.messages[k].rank;
    const auto [place, bytes] = span(from, out, k, false);
    target == rank ? messenger.send(nullptr, 0, target) : messenger.send(place, bytes, target);
    context_.traffic.messages += 1;
    context_.traffic.bytes += static_cast<std::int64_t>(bytes);
  }
}

void Courier::progress() {
  if (state_ == State::posted) context_.messenger.progress();
}

Arrival Courier::finish() {
  if (state_ == State::packed) post();
  state_ = State::idle;
  {
    const TraceScope stage(context_.trace, kHaloWait);
    context_.messenger.wait();
  }
  context_.traffic.rounds += 1;

  const auto& [way, rows, from, to] = round_;
  const int rank = context_.messenger.rank();
  Arrival arrival{packed(rows.device).in.data(), to.packing};
  if (const int own = from.message_for(rank); own >= 0) {
    arrival.packing.own_message = to.message_for(rank);
    arrival.packing.own_start = out_ + from.on_host.start(own, rows.row_bytes());
  }
  if (is_staged(rows.device)) {
    space().side().copy(arrival.buffer, pinned_.in.data(), to.on_host.bytes(rows.row_bytes()));
    space().join();
  }
  if (way == Way::forward && to.counts != nullptr) count_arrivals();
  return arrival;
}

void Courier::count_arrivals() const {
  const auto& [way, rows, from, to] = round_;
  const int rank = context_.messenger.rank();
  for (int k = 0; k < to.on_host.message_count; ++k) {
    if (to.on_host.messages[k].rank == rank) {
      to.counts[k] = from.counts[from.message_for(rank)];
    } else {
      const std::size_t bytes = context_.messenger.bytes_received(k);
      to.counts[k] = static_cast<int>((bytes - to.on_host.header_bytes(k)) / rows.row_bytes());
    }
  }
}

}  // namespace halo::lammps
