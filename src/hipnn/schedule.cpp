#include "hipnn/schedule.h"

#include <algorithm>

namespace halo::hipnn {

std::vector<Stage> make_schedule(const Parameters& parameters) {
  int last = 0;
  for (const Network& network : parameters.networks) {
    last = std::max(last, static_cast<int>(network.blocks.size()) - 1);
  }
  const bool waits_for_charges = !parameters.coulombs.empty();

  std::vector<Stage> stages;
  for (int block = 0; block <= last; ++block) {
    if (block > 0) stages.push_back({StageKind::send_features, block});
    const bool turns_round = block == last && !waits_for_charges;
    stages.push_back({turns_round ? StageKind::forward_backward : StageKind::forward, block});
  }
  if (waits_for_charges) stages.push_back({StageKind::send_charges});
  if (waits_for_charges || !parameters.repulsions.empty() || parameters.zbl) {
    stages.push_back({StageKind::pair_terms});
  }
  for (int block = last; block >= 0; --block) {
    if (block < last || waits_for_charges) stages.push_back({StageKind::backward, block});
    if (block > 0) stages.push_back({StageKind::return_gradients, block});
  }
  return stages;
}

}  // namespace halo::hipnn
