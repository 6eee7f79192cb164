#include "lammps/comm/direct_exchange.h"

#include <algorithm>

namespace halo::lammps {

DirectExchange::DirectExchange(const ExchangeContext& context, RelayExchange& relay,
                               const Rows& widest, bool splits)
    : GhostExchange(context),
      relay_(relay),
      widest_(widest),
      splits_(splits),
      plan_(context.atoms, context.model.memory(), context.messenger.rank()) {}

void DirectExchange::plan(NeighborList& list, bool fold) {
  state_ = State::idle;  // another only after an error
  const Requests& wishes = plan_.number_rows(list, relay_.find_origins(list), fold);
  needed_ = ranks() > 1 || list.rows > list.owned;
  if (!needed_) return;
  plan_.grant(context_.messenger.deliver(wishes));
  if (splits_) plan_.split_atoms(list);
  reserve(widest_, std::max(plan_.sent(Device::cpu).bytes(widest_.row_bytes()),
                            plan_.ghosts(Device::cpu).bytes(widest_.row_bytes())));
}

int DirectExchange::select(const Neighborhood& around) {
  const Device device = around.device;
  MemorySpace& space = device == Device::cpu ? host_space() : context_.model;
  while (static_cast<int>(selections_.size()) <= around.number) selections_.emplace_back(space);
  Selection& selection = selections_[around.number];
  const auto make_room = [](Travellers& travellers, const Packing& packing) {
    travellers.slots.reserve(packing.places);
    travellers.counts.reserve(packing.message_count);
  };
  make_room(selection.sent, plan_.sent(device));
  make_room(selection.ghosts, plan_.ghosts(device));
  Packing sent = plan_.sent(device);
  sent.slot = selection.sent.slots.data();
  space.fork();
  space.select(around, sent, selection.sent.counts.data());
  return around.number;
}

std::size_t DirectExchange::End::bytes(int message, std::size_t row_bytes, bool all) const {
  return (all || counts == nullptr ? on_host.messages[message].rows : counts[message]) * row_bytes;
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
  const std::size_t bytes = from.on_host.bytes(rows.row_bytes());
  reserve(rows, std::max(bytes, to.on_host.bytes(rows.row_bytes())));

  // Little work hides the features, and beside that they would take longer to pack.
  const Queue queue = way == Way::reverse ? Queue::side : Queue::main;
  if (queue == Queue::side) {
    space.fork();
  } else {
    space.join();  // the selection was made on the side
  }
  space.gather(rows, from.packing, packed(rows).out.data(), queue);
  if (queue == Queue::main) space.fork();
  if (is_staged(rows)) space.side().copy(pinned_.out.data(), device_.out.data(), bytes);
  state_ = State::packed;
  // A profile waits for the GPU after each stage, and the messages must not wait for that.
  if (rows.device == Device::cpu || context_.trace != nullptr) post(way, rows);
}

void DirectExchange::post(Way way, const Rows& rows) {
  const Memory& memory = space_of(rows).side();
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
  memory.wait();
  state_ = State::posted;

  // MPI may not reach a GPU's memory, so a rank copies its own rows. They still count as having
  // come only with an empty message, so that under `fold no` it waits as one of many would.
  Messenger& messenger = context_.messenger;
  messenger.begin();
  char* from_itself = nullptr;
  for (int k = 0; k < to.on_host.message_count; ++k) {
    const int source = to.on_host.messages[k].rank;
    const auto [place, bytes] = span(to, for_mpi(rows).in.data(), k, way == Way::forward);
    if (source == rank()) from_itself = place;
    source == rank() ? messenger.receive(nullptr, 0, source)
                     : messenger.receive(place, bytes, source);
  }
  for (int k = 0; k < from.on_host.message_count; ++k) {
    const int target = from.on_host.messages[k].rank;
    const auto [place, bytes] = span(from, for_mpi(rows).out.data(), k, false);
    if (target == rank()) memory.copy(from_itself, place, bytes);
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
  const End to = end_of(rows, way == Way::forward);
  char* const in = packed(rows).in.data();
  if (is_staged(rows)) space.side().copy(in, pinned_.in.data(), to.on_host.bytes(rows.row_bytes()));
  if (way == Way::forward) {
    space.scatter(in, to.packing, rows);
    if (to.counts != nullptr) count_arrivals(rows);
  } else if (rows.takes_atomics) {
    space.add_returned(in, to.packing, rows, Queue::side);
  }
  space.join();
  if (way == Way::reverse && !rows.takes_atomics) {
    space.add_returned(in, to.packing, rows, Queue::main);
  }
}

void DirectExchange::count_arrivals(const Rows& rows) {
  const End sent = end_of(rows, false);
  const End ghosts = end_of(rows, true);
  for (int k = 0; k < ghosts.on_host.message_count; ++k) {
    if (ghosts.on_host.messages[k].rank != rank()) {
      const std::size_t bytes =
          context_.messenger.bytes_received(k) - ghosts.on_host.header_bytes(k);
      ghosts.counts[k] = static_cast<int>(bytes / rows.row_bytes());
      continue;
    }
    int own = 0;
    while (sent.on_host.messages[own].rank != rank()) ++own;
    ghosts.counts[k] = sent.counts[own];
  }
}

}  // namespace halo::lammps
