#include "halo/requests.h"

#include <algorithm>

namespace halo::lammps {

std::vector<Run> runs_by_owner(const Origin* origins, Range ghosts) {
  std::vector<Run> runs;
  for (int begin = ghosts.begin; begin < ghosts.end; begin = runs.back().ghosts.end) {
    const int rank = origins[begin].rank;
    const Origin* const end =
        std::find_if(origins + begin, origins + ghosts.end,
                     [rank](const Origin& origin) { return origin.rank != rank; });
    runs.push_back({rank, {begin, static_cast<int>(end - origins)}});
  }
  std::stable_sort(runs.begin(), runs.end(),
                   [](const Run& a, const Run& b) { return a.rank < b.rank; });
  return runs;
}

std::vector<int> MessageList::answer(const Requests& asked) {
  std::vector<int> sent;
  sent.reserve(asked.atoms.size());
  host = asked.by_rank;
  for (Message& reader : host) {
    const auto atoms = asked.atoms.begin() + reader.first;
    reader.first = static_cast<int>(sent.size());
    sent.insert(sent.end(), atoms, atoms + reader.rows);
  }
  return sent;
}

Packing MessageList::packing(Device device, const int* rows) const {
  Packing packing;
  packing.rows = rows;
  packing.places = host.empty() ? 0 : host.back().first + host.back().rows;
  packing.messages = device == Device::cpu ? host.data() : copy_.data();
  packing.message_count = static_cast<int>(host.size());
  return packing;
}

}  // namespace halo::lammps
