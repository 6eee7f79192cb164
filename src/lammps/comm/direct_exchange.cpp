#include "lammps/comm/direct_exchange.h"

#include <algorithm>
#include <utility>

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
  courier_.reset();
  positions_.reset();
  plan_.start_marking(list);
  origins_ = relay_.find_origins(list);
  unplanned_ghosts_ = Range{list.owned, list.atoms};
  const Requests& wishes = plan_.number_rows(list, origins_, fold, reaches_around(*context_.lmp));
  needed_ = ranks() > 1 || list.rows > list.owned;
  if (!needed_) return;
  plan_.grant(context_.messenger.deliver(wishes));
  if (splits_) plan_.split_atoms(list);
  courier_.reserve(round_of(Way::forward, widest_));
}

int DirectExchange::select(const Neighborhood& around) {
  MemorySpace& space = context_.space_on(around.device);
  while (static_cast<int>(selections_.size()) <= around.number) selections_.emplace_back(space);
  Selection& selection = selections_[around.number];
  selection.sent.reserve(plan_.sent(Device::cpu));
  selection.ghosts.reserve(plan_.ghosts(Device::cpu));
  const End sent = end_of(false, around.device, around.number);
  space.select(around, sent.packing, sent.counts);
  return around.number;
}

End DirectExchange::end_of(bool has_ghosts, Device device, int selection, bool by_atom) const {
  const auto packing = [&](Device where) {
    return has_ghosts ? plan_.ghosts(where, by_atom) : plan_.sent(where);
  };
  End end{packing(device), packing(Device::cpu)};
  if (selection == Rows::kAll) return end;
  const Selection& chosen = selections_[selection];
  const Travellers& travellers = has_ghosts ? chosen.ghosts : chosen.sent;
  end.packing.slot = end.on_host.slot = travellers.slots.data();
  end.counts = travellers.counts.data();
  return end;
}

Round DirectExchange::round_of(Way way, const Rows& rows) const {
  return {way, rows, end_of(way == Way::reverse, rows.device, rows.selection, rows.is_by_atom),
          end_of(way == Way::forward, rows.device, rows.selection, rows.is_by_atom)};
}

void DirectExchange::start_forward(const Rows& rows) {
  if (needed_) courier_.start(round_of(Way::forward, rows));
}

void DirectExchange::start_reverse(const Rows& rows) {
  if (needed_) courier_.start(round_of(Way::reverse, rows));
}

Outbox DirectExchange::open_outbox(const Rows& rows) {
  const Selection& selection = selections_[rows.selection];
  return {selection.outbox_rows.data(),
          courier_.start_unpacked(round_of(Way::reverse, rows), selection.outbox.data())};
}

void DirectExchange::forward(const Rows& rows) {
  if (!needed_) return;
  if (courier_.is_idle()) start_forward(rows);
  const Arrival arrival = courier_.finish();
  ReturnRoom room;
  if (rows.prepares_outbox && rows.selection != Rows::kAll) {
    Selection& selection = selections_[rows.selection];
    const Packing ghosts = end_of(true, rows.device, rows.selection).on_host;
    room = {selection.outbox.reserve(ghosts.bytes(rows.row_bytes())),
            selection.outbox_rows.reserve(ghosts.places)};
  }
  context_.space_on(rows.device).scatter(arrival.buffer, arrival.packing, rows, room);
}

void DirectExchange::reverse(const Rows& rows) {
  if (!needed_) return;
  if (courier_.is_idle()) start_reverse(rows);
  const Arrival arrival = courier_.finish();
  context_.space_on(rows.device).add_returned(arrival.buffer, arrival.packing, rows);
}

void DirectExchange::start_positions(double* x, const Cell& cell) {
  if (const std::optional<Range> ghosts = std::exchange(unplanned_ghosts_, std::nullopt)) {
    position_plan_.grant(
        context_.messenger.deliver(position_plan_.number_ghosts(origins_, *ghosts)));
  }
  const Device device = context_.atoms.memory().device();
  courier_.start({Way::forward,
                  {x, 3, Scalar::float64, device},
                  {position_plan_.sent(device), position_plan_.sent(Device::cpu)},
                  {position_plan_.ghosts(device), position_plan_.ghosts(Device::cpu)}});
  positions_ = GhostPositions{{}, nullptr, position_plan_.images(), {}, x};
  for (int k = 0; k < 3; ++k) std::copy_n(cell.vectors[k].begin(), 3, positions_->cell[k]);
}

void DirectExchange::await_positions() {
  std::optional<GhostPositions> positions = std::exchange(positions_, std::nullopt);
  if (!positions) return;
  const Arrival arrival = courier_.finish();
  positions->buffer = arrival.buffer;
  positions->packing = arrival.packing;
  context_.atoms.place_ghosts(*positions);
}

}  // namespace halo::lammps
