#include "models/hipnn/host/sorted_list.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "core/parallel.h"

namespace halo::hipnn {
namespace {

constexpr int kShells = 32;

/// A counting sort into shells that are equally thick in r^2, up to `reach`.
void sort_centre(const NeighborList list, const Atoms atoms, int centre, double reach,
                 std::uint8_t* shell, int* sorted) {
  const int count = list.count[centre];
  const double reach_squared = reach * reach;
  const double shells_per_area = (kShells - 1) / reach_squared;
  for (int slot = 0; slot < count; ++slot) {
    const Vec3<double> d = atoms.separation(centre, list.neighbor(centre, slot));
    // In this order the minimum also replaces NaN.
    shell[slot] = static_cast<std::uint8_t>(std::min(reach_squared, dot(d, d)) * shells_per_area);
  }
  std::array<int, kShells> next{};
  for (int slot = 0; slot < count; ++slot) ++next[shell[slot]];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  for (int slot = 0; slot < count; ++slot)
    sorted[next[shell[slot]]++] = list.neighbor(centre, slot);
}

}  // namespace

void SortedList::sort(const NeighborList& list, const Atoms& atoms, double cutoff, int threads) {
  std::size_t total = 0;
  int longest = 0;
  for (int k = 0; k < list.centres; ++k) {
    total += list.count[list.centre[k]];
    longest = std::max(longest, list.count[list.centre[k]]);
  }
  int* next = entries_.reserve(total);
  first_.resize(list.owned);
  for (int k = 0; k < list.centres; ++k) {
    first_[list.centre[k]] = next;
    next += list.count[list.centre[k]];
  }

  const std::size_t room = longest + 64;  // a cache line between the threads
  std::vector<std::uint8_t> shells(threads * room);
  for_each_part({0, list.centres}, threads, [&](int part, Range range) {
    for (int k = range.begin; k < range.end; ++k) {
      const int centre = list.centre[k];
      sort_centre(list, atoms, centre, 1.1 * cutoff, &shells[part * room], first_[centre]);
    }
  });
  list_ = list;
  list_.first = first_.data();
}

}  // namespace halo::hipnn
