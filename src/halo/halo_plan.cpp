#include "halo/halo_plan.h"

#include <algorithm>

namespace halo::lammps {
namespace {

/// One message for each wish, end to end.
std::vector<Message> lay_out(const std::vector<Wish>& wishes) {
  std::vector<Message> messages;
  int places = 0;
  for (const Wish& wish : wishes) {
    messages.push_back({wish.rank, places, static_cast<int>(wish.atoms.size())});
    places += messages.back().rows;
  }
  return messages;
}

}  // namespace

HaloPlan::HaloPlan(MemorySpace& atoms, const Memory& model, int rank)
    : atoms_(atoms),
      rank_(rank),
      marks_(atoms.memory()),
      owners_(model),
      readers_(model),
      row_of_atom_(atoms.memory()),
      atom_of_row_(model),
      sent_(model),
      atoms_by_part_(atoms.memory()) {}

// LAMMPS appends ghosts swap by swap, so they come in long runs. Returns whether any is folded.
bool HaloPlan::find_runs(const NeighborList& list, const double* origins, bool fold) {
  ghost_marks_.assign(list.atoms - owned_, Mark::none);
  row_of_atom_.count_to(owned_);
  row_of_atom_.host.resize(list.atoms, NeighborList::kNoRow);
  runs_.clear();
  bool folds_any = false;
  for (int begin = owned_, end = 0; begin < list.atoms; begin = end) {
    const int rank = Origin::decode(origins[begin]).rank;
    const double lowest = Origin{rank, 0}.encoded();
    const double beyond = Origin{rank + 1, 0}.encoded();
    end = begin;
    while (end < list.atoms && origins[end] >= lowest && origins[end] < beyond) ++end;
    if (!fold || rank != rank_) {
      runs_.push_back({rank, {begin, end}});
      continue;
    }
    folds_any = true;
    std::fill_n(ghost_marks_.begin() + (begin - owned_), end - begin, Mark::folded);
    std::transform(origins + begin, origins + end, row_of_atom_.host.begin() + begin,
                   [&](double origin) { return static_cast<int>(origin - lowest); });
  }
  // Within an owner this keeps LAMMPS's order, in which neighbours lie close together.
  std::stable_sort(runs_.begin(), runs_.end(),
                   [](const Run& a, const Run& b) { return a.rank < b.rank; });
  return folds_any;
}

void HaloPlan::mark_listed(const NeighborList& list, bool folds_any) {
  const Memory& memory = atoms_.memory();
  Mark* const marks = marks_.zeroed(list.atoms);
  if (folds_any) memory.copy(marks + owned_, ghost_marks_.data(), ghost_marks_.size());
  atoms_.mark_halo(list, marks);
  memory.download(ghost_marks_.data(), marks + owned_, ghost_marks_.size());
}

void HaloPlan::number_run(const Run& run, const double* origins) {
  if (wishes_.empty() || wishes_.back().rank != run.rank) wishes_.push_back({run.rank, {}});
  std::vector<int>& wanted = wishes_.back().atoms;
  std::vector<int>& atom_of_row = atom_of_row_.host;
  int count = static_cast<int>(wanted.size());
  const int first_row = static_cast<int>(atom_of_row.size()) - count;
  wanted.resize(count + run.ghosts.size());
  atom_of_row.resize(first_row + wanted.size());
  const double lowest = Origin{run.rank, 0}.encoded();
  for (int ghost = run.ghosts.begin; ghost < run.ghosts.end; ++ghost) {
    if (ghost_marks_[ghost - owned_] != Mark::in_halo) continue;
    const int index = static_cast<int>(origins[ghost] - lowest);
    if (static_cast<std::size_t>(index) >= place_of_index_.size()) {
      place_of_index_.resize(with_slack(index + 1));
    }
    // The table is never cleared: an entry counts only if `wanted` agrees with it. Unfolded images
    // of its own atoms each keep a row, so that one rank works as one of many.
    int& place = place_of_index_[index];
    if (place >= count || wanted[place] != index || run.rank == rank_) {
      place = count++;
      wanted[place] = index;
      atom_of_row[first_row + place] = ghost;
    }
    row_of_atom_.host[ghost] = first_row + place;
  }
  wanted.resize(count);
  atom_of_row.resize(first_row + count);
  if (count == 0) wishes_.pop_back();
}

const std::vector<Wish>& HaloPlan::number_rows(NeighborList& list, const double* origins,
                                               bool fold) {
  owned_ = list.owned;
  const bool folds_any = find_runs(list, origins, fold);
  if (!runs_.empty()) mark_listed(list, folds_any);
  atom_of_row_.count_to(owned_);
  wishes_.clear();
  for (const Run& run : runs_) number_run(run, origins);
  list.rows = static_cast<int>(atom_of_row_.host.size());

  row_of_atom_.upload();
  atom_of_row_.upload();
  const bool has_ghosts = list.atoms > owned_;
  list.row_of_atom = has_ghosts ? row_of_atom_.on(atoms_.memory().device()) : nullptr;
  list.atom_of_row = has_ghosts ? atom_of_row_.on(atoms_.memory().device()) : nullptr;
  return wishes_;
}

void HaloPlan::grant(const std::vector<Wish>& wishes) {
  owners_.host = lay_out(wishes_);
  readers_.host = lay_out(wishes);
  auto owner = owners_.host.begin();
  for (Message& reader : readers_.host) {
    while (owner != owners_.host.end() && owner->rank < reader.rank) ++owner;
    if (owner == owners_.host.end() || owner->rank != reader.rank) continue;
    reader.ghost_rows = {owner->first, owner->first + owner->rows};
  }
  sent_.host.clear();
  for (const Wish& wish : wishes) {
    sent_.host.insert(sent_.host.end(), wish.atoms.begin(), wish.atoms.end());
  }
  sent_.upload();
  for (Messages* messages : {&owners_, &readers_}) {
    messages->copy.assign(messages->host.data(), messages->host.size());
  }
}

void HaloPlan::split_atoms(NeighborList& list) {
  Mark* const marks = runs_.empty() ? marks_.zeroed(owned_) : marks_.data();
  int* const by_part = atoms_by_part_.reserve(owned_);
  list.boundary = atoms_.split_atoms(sent(atoms_.memory().device()), owned_, marks, by_part);
  list.atoms_by_part = list.boundary == 0 ? nullptr : by_part;
}

Packing HaloPlan::Messages::packing(Device device) const {
  Packing packing;
  packing.places = host.empty() ? 0 : host.back().first + host.back().rows;
  packing.messages = device == Device::cpu ? host.data() : copy.data();
  packing.message_count = static_cast<int>(host.size());
  return packing;
}

Packing HaloPlan::sent(Device device) const {
  Packing packing = readers_.packing(device);
  packing.rows = sent_.on(device);
  return packing;
}

Packing HaloPlan::ghosts(Device device, bool by_atom) const {
  Packing packing = owners_.packing(device);
  packing.first_row = owned_;
  if (by_atom) packing.rows = atom_of_row_.on(device) + owned_;
  return packing;
}

}  // namespace halo::lammps
