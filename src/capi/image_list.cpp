#include "capi/image_list.h"

#include <numeric>

#include "core/error.h"

namespace halo {

ImageList::ImageList(int owned, std::size_t pairs, const int* ends, const int* shifts)
    : owner_(owned), shifts_(owned), count_(owned), neighbors_(pairs), first_(owned) {
  std::iota(owner_.begin(), owner_.end(), 0);
  for (std::size_t end = 0; end < 2 * pairs; ++end) {
    if (ends[end] < 0 || ends[end] >= owned) throw Error("a pair names an atom that is not there");
    if (end % 2 == 0) ++count_[ends[end]];
  }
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
