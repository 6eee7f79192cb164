#include "halo/position_plan.h"

namespace halo::lammps {

Requests PositionPlan::number_ghosts(const Origin* origins, Range ghosts) {
  Requests wanted{{}, std::vector<int>(ghosts.size())};
  std::vector<Image> images(ghosts.size());
  ghosts_.host.resize(ghosts.size());
  int place = 0;
  for (const Run& run : runs_by_owner(origins, ghosts)) {
    if (wanted.by_rank.empty() || wanted.by_rank.back().rank != run.rank) {
      wanted.by_rank.push_back({run.rank, place});
    }
    wanted.by_rank.back().rows += run.ghosts.size();
    for (int ghost = run.ghosts.begin; ghost < run.ghosts.end; ++ghost, ++place) {
      wanted.atoms[place] = origins[ghost].index;
      images[place] = origins[ghost].image;
      ghosts_.host[place] = ghost;
    }
  }
  owners_.host = wanted.by_rank;
  owners_.upload();
  ghosts_.upload();
  images_.assign(images.data(), images.size());
  return wanted;
}

void PositionPlan::grant(const Requests& asked) {
  sent_.host = readers_.answer(asked);
  sent_.upload();
  readers_.upload();
}

Packing PositionPlan::sent(Device device) const {
  return readers_.packing(device, sent_.on(device));
}

Packing PositionPlan::ghosts(Device device) const {
  return owners_.packing(device, ghosts_.on(device));
}

}  // namespace halo::lammps
