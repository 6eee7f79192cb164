#include "capi/image_list.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <set>

#include "core/error.h"

namespace halo {
namespace {

/// Two atoms and a shift. They are unsigned, so that any shift can be negated.
using Pair = std::array<std::uint32_t, 5>;

Pair reversed(const Pair& pair) {
  return {pair[1], pair[0], -pair[2], -pair[3], -pair[4]};
}

std::uint64_t hash(const Pair& pair) {
  std::uint64_t state = 0;
  for (const std::uint32_t word : pair) {
    state = (state + word + 1) * 0x9e3779b97f4a7c15;
    state ^= state >> 29;
  }
  return state;
}

/// The kernels need each pair in both directions. Returns all pairs if some lack their reverse.
std::set<Pair> completed(std::size_t pairs, const int* ends, const int* shifts) {
  const auto pair_at = [&](std::size_t k) {
    Pair pair;
    std::copy_n(shifts + 3 * k, 3, std::copy_n(ends + 2 * k, 2, pair.begin()));
    return pair;
  };
  std::uint64_t imbalance = 0;
  for (std::size_t k = 0; k < pairs; ++k)
    imbalance += hash(pair_at(k)) - hash(reversed(pair_at(k)));
  std::set<Pair> all;
  for (std::size_t k = 0; k < pairs && imbalance != 0; ++k) {
    all.insert({pair_at(k), reversed(pair_at(k))});
  }
  return all;
}

}  // namespace

ImageList::ImageList(int owned, std::size_t pairs, const int* ends, const int* shifts)
    : owner_(owned), shifts_(owned), count_(owned), first_(owned) {
  std::vector<int> all_ends;
  std::vector<int> all_shifts;
  for (const Pair& pair : completed(pairs, ends, shifts)) {
    all_ends.insert(all_ends.end(), pair.begin(), pair.begin() + 2);
    all_shifts.insert(all_shifts.end(), pair.begin() + 2, pair.end());
  }
  if (!all_ends.empty()) {
    pairs = all_ends.size() / 2;
    ends = all_ends.data();
    shifts = all_shifts.data();
  }

  std::iota(owner_.begin(), owner_.end(), 0);
  for (std::size_t end = 0; end < 2 * pairs; ++end) {
    if (ends[end] < 0 || ends[end] >= owned) throw Error("a pair names an atom that is not there");
    if (end % 2 == 0) ++count_[ends[end]];
  }
  neighbors_.resize(pairs);
  std::vector<int*> next_slot(owned);
  int* slot = neighbors_.data();
  for (int atom = 0; atom < owned; ++atom) {
    first_[atom] = next_slot[atom] = slot;
    slot += count_[atom];
  }

  // An atom's images form a chain that starts at the atom itself.
  constexpr int kEnd = -1;
  std::vector<int> next_image(owned, kEnd);
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    const std::array<int, 3> shift{shifts[3 * pair], shifts[3 * pair + 1], shifts[3 * pair + 2]};
    const int neighbor = ends[2 * pair + 1];
    int image = neighbor;
    while (shifts_[image] != shift) {
      if (next_image[image] == kEnd) {
        if (atoms() > NeighborList::kIndexMask) throw Error("there are too many periodic images");
        next_image[image] = atoms();
        next_image.push_back(kEnd);
        owner_.push_back(neighbor);
        shifts_.push_back(shift);
      }
      image = next_image[image];
    }
    *next_slot[ends[2 * pair]]++ = image;
  }
}

NeighborList ImageList::view() const {
  NeighborList list;
  list.owned = list.rows = list.centres = owned();
  list.atoms = atoms();
  list.centre = owner_.data();  // an owned atom is its own owner
  if (atoms() > owned()) list.row_of_atom = list.atom_of_row = owner_.data();
  list.count = count_.data();
  list.first = first_.data();
  return list;
}

void ImageList::place(const double* positions, const double* cell, double* x) const {
  for (std::size_t atom = 0; atom < owner_.size(); ++atom) {
    const double* origin = positions + 3 * static_cast<std::size_t>(owner_[atom]);
    const auto [a, b, c] = shifts_[atom];
    for (int axis = 0; axis < 3; ++axis) {
      x[3 * atom + axis] =
          origin[axis] + (a * cell[axis] + b * cell[3 + axis] + c * cell[6 + axis]);
    }
  }
}

}  // namespace halo
