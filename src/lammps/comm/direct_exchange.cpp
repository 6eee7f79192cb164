#include "lammps/comm/direct_exchange.h"

#include <algorithm>

#include "comm.h"
#include "domain.h"

namespace halo::lammps {
namespace {

/// Whether this rank's ghosts reach around the box, so that two may be images of one atom.
bool reaches_around(const LAMMPS& lmp) {
  const LAMMPS_NS::Domain& domain = *lmp.domain;
  for (int k = 0; k < domain.dimension; ++k) {
    // In a triclinic box, LAMMPS measures all three in fractions of the box.
    const double own = domain.triclinic != 0 ? domain.subhi_lamda[k] - domain.sublo_lamda[k]
                                             : domain.subhi[k] - domain.sublo[k];
    const double period = domain.triclinic != 0 ? 1 : domain.prd[k];
    if (domain.periodicity[k] != 0 && own + 2 * lmp.comm->cutghost[k] >= period) return true;
  }
  return false;
}

}  // namespace

DirectExchange::DirectExchange(const ExchangeContext& context, RelayExchange& relay,
                               const Rows& widest, bool splits)
    : GhostExchange(context),
      relay_(relay),
      widest_(widest),
      splits_(splits),
      plan_(context.atoms, context.model.memory(), context.messenger.rank()) {}

void DirectExchange::plan(NeighborList& list, bool fold) {
  state_ = State::idle;  // another only after an error
  plan_.start_marking(list);
  const Requests& wishes =
      plan_.number_rows(list, relay_.find_origins(list), fold, reaches_around(*context_.lmp));
  needed_ = ranks() > 1 || list.rows > list.owned;
  if (!needed_) return;
  plan_.grant(context_.messenger.deliver(wishes));
  if (splits_) plan_.split_atoms(list);
  reserve(widest_, std::max(plan_.sent(Device::cpu).bytes(widest_.row_bytes()),
                            plan_.ghosts(Device::cpu).bytes(widest_.row_bytes())));
}

int DirectExchange::select(const Neighborhood& around) {
  Rows rows;
  rows.device = around.device;
  rows.selection = around.number;
  MemorySpace& space = space_of(rows);
  while (static_cast<int>(selections_.size()) <= around.number) selections_.emplace_back(space);
  Selection& selection = selections_[around.number];
  selection.sent.reserve(plan_.sent(Device::cpu));
  selection.ghosts.reserve(plan_.ghosts(Device::cpu));
  const End sent = end_of(rows, false);
  space.select(around, sent.packing, sent.counts);
  return around.number;
}

std::size_t DirectExchange::End::bytes(int message, std::size_t row_bytes, bool all) const {
  return (all || counts == nullptr ? on_host.messages[message].rows : counts[message]) * row_bytes;
}

int DirectExchange::End::message_for(int rank) const {
  for (int k = 0; k < on_host.message_count; ++k) {
    if (on_host.messages[k].rank == rank) return k;
  }
  return -1;
}

DirectExchange::End DirectExchange::end_of(const Rows& rows, bool has_ghosts) const {
  const auto packing = [&](Device device) {
    return has_ghosts ? plan_.ghosts(device, rows.is_by_atom) : plan_.sent(device);
  };
  End end{packing(rows.device), packing(Device::cpu), nullptr};
  if (rows.selection == Rows::kAll) return end;
  const Selection& selection = selections_[rows.selection];
  const Travellers& travellers = has_ghosts ? selection.ghosts : selection.sent;
  end.packing.slot = end.on_host.slot = travellers.slots.data();
  end.counts = travellers.counts.data();
  return end;
}

void DirectExchange::reserve(const Rows& rows, std::size_t bytes) {
  for (Buffers* buffers : {&packed(rows), &for_mpi(rows)}) {
    buffers->out.reserve(bytes);
    buffers->in.reserve(bytes);
  }
}

void DirectExchange::start(Way way, const Rows& rows) {
  if (!needed_) return;
  MemorySpace& space = space_of(rows);
  const End from = end_of(rows, way == Way::reverse);
  const End to = end_of(rows, way == Way::forward);
  reserve(rows, std::max(from.on_host.bytes(rows.row_bytes()), to.on_host.bytes(rows.row_bytes())));

  space.gather(rows, from.packing, packed(rows).out.data());
  state_ = State::packed;
  // A profile waits for the GPU after each stage, and the messages must not wait for that.
  if (rows.device == Device::cpu || context_.trace != nullptr) post(way, rows);
}

void DirectExchange::post(Way way, const Rows& rows) {
  MemorySpace& space = space_of(rows);
  const End from = end_of(rows, way == Way::reverse);
  const End to = end_of(rows, way == Way::forward);
  const std::size_t row_bytes = rows.row_bytes();
  // Only the way forward carries the slots.
  const auto span = [&](const End& end, char* buffer, int message, bool all) {
    char* const start = buffer + end.on_host.start(message, row_bytes);
    const std::size_t header = end.on_host.header_bytes(message);
    const std::size_t bytes = end.bytes(message, row_bytes, all);
    return way == Way::forward ? std::pair(start, header + bytes)
                               : std::pair(start + header, bytes);
  };
  space.await_gather();
  if (is_staged(rows)) {
    space.side().download(pinned_.out.data(), device_.out.data(), from.on_host.bytes(row_bytes));
  }
  state_ = State::posted;

  // A rank's own rows stay where they are. They still count as having come only with an empty
  // message, so that under `fold no` it waits as one of many would.
  Messenger& messenger = context_.messenger;
  messenger.begin();
  for (int k = 0; k < to.on_host.message_count; ++k) {
    const int source = to.on_host.messages[k].rank;
    const auto [place, bytes] = span(to, for_mpi(rows).in.data(), k, way == Way::forward);
    source == rank() ? messenger.receive(nullptr, 0, source)
                     : messenger.receive(place, bytes, source);
  }
  for (int k = 0; k < from.on_host.message_count; ++k) {
    const int target = from.on_host.messages[k].rank;
    const auto [place, bytes] = span(from, for_mpi(rows).out.data(), k, false);
    target == rank() ? messenger.send(nullptr, 0, target) : messenger.send(place, bytes, target);
    context_.traffic.messages += 1;
    context_.traffic.bytes += static_cast<std::int64_t>(bytes);
  }
}

void DirectExchange::progress() {
  if (state_ == State::posted) context_.messenger.progress();
}

void DirectExchange::finish(Way way, const Rows& rows) {
  if (!needed_) return;
  if (state_ == State::idle) start(way, rows);
  if (state_ == State::packed) post(way, rows);
  state_ = State::idle;
  {
    const TraceScope stage(context_.trace, kHaloWait);
    context_.messenger.wait();
  }
  context_.traffic.rounds += 1;

  MemorySpace& space = space_of(rows);
  const End from = end_of(rows, way == Way::reverse);
  End to = end_of(rows, way == Way::forward);
  if (const int own = from.message_for(rank()); own >= 0) {
    to.packing.own_message = to.message_for(rank());
    to.packing.own_start = packed(rows).out.data() + from.on_host.start(own, rows.row_bytes());
  }
  char* const in = packed(rows).in.data();
  if (is_staged(rows)) {
    space.side().copy(in, pinned_.in.data(), to.on_host.bytes(rows.row_bytes()));
    space.join();
  }
  if (way == Way::reverse) return space.add_returned(in, to.packing, rows);
  space.scatter(in, to.packing, rows);
  if (to.counts != nullptr) count_arrivals(from, to, rows.row_bytes());
}

void DirectExchange::count_arrivals(const End& sent, const End& ghosts, std::size_t row_bytes) {
  for (int k = 0; k < ghosts.on_host.message_count; ++k) {
    if (ghosts.on_host.messages[k].rank == rank()) {
      ghosts.counts[k] = sent.counts[sent.message_for(rank())];
    } else {
      const std::size_t bytes = context_.messenger.bytes_received(k);
      ghosts.counts[k] = static_cast<int>((bytes - ghosts.on_host.header_bytes(k)) / row_bytes);
    }
  }
}

}  // namespace halo::lammps
