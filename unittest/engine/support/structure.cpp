#include "support/structure.h"

#include <algorithm>
#include <numeric>

#include "support/random.h"

namespace halo::test {
namespace {

std::vector<int> identity_map(int count) {
  std::vector<int> map(count);
  std::iota(map.begin(), map.end(), 0);
  return map;
}

}  // namespace

Structure cubic_cell(double length, const std::vector<Point>& basis,
                     const std::vector<int>& types) {
  Structure cell{{length, length, length},
                 basis,
                 types,
                 identity_map(*std::max_element(types.begin(), types.end()) + 1)};
  for (Point& point : cell.x) {
    for (double& coordinate : point) coordinate *= length;
  }
  return cell;
}

Structure replicated(const Structure& cell, const std::array<int, 3>& copies) {
  Structure whole{{}, {}, {}, cell.element_of_type};
  for (int axis = 0; axis < 3; ++axis) whole.box[axis] = cell.box[axis] * copies[axis];
  for (int copy = 0; copy < copies[0] * copies[1] * copies[2]; ++copy) {
    const int place[3] = {copy % copies[0], copy / copies[0] % copies[1],
                          copy / copies[0] / copies[1]};
    for (Point point : cell.x) {
      for (int axis = 0; axis < 3; ++axis) point[axis] += place[axis] * cell.box[axis];
      whole.x.push_back(point);
    }
    whole.type.insert(whole.type.end(), cell.type.begin(), cell.type.end());
  }
  return whole;
}

Structure shaken(Structure structure, double deviation, unsigned seed) {
  Random random(seed);
  for (Point& point : structure.x) {
    for (double& coordinate : point) coordinate += random.centred(deviation);
  }
  return structure;
}

Structure disordered(const std::array<int, 3>& sites, int elements, unsigned seed) {
  Structure structure =
      shaken(replicated(cubic_cell(2.1, {{0.5, 0.5, 0.5}}, {0}), sites), 0.25, seed);
  Random random(seed + 1);
  for (int& type : structure.type) type = random.below(elements);
  structure.element_of_type = identity_map(elements);
  return structure;
}

}  // namespace halo::test
