#include "hipnn/schedule.h"

#include "hipnn/extent.h"

namespace halo::hipnn {

std::vector<Stage> make_schedule(const Parameters& parameters) {
  const int last = deepest_network(parameters) - 1;
  const bool has_coulomb = !parameters.coulombs.empty();
  // The last block can go straight back, unless its gradient waits for the neighbours' charges.
  const int one_pass = has_coulomb ? -1 : last;

  std::vector<Stage> stages{{StageKind::edges, "graph"}};
  for (int block = 0; block <= last; ++block) {
    if (block > 0) stages.push_back({StageKind::send_features, "halo", block});
    stages.push_back(block == one_pass
                         ? Stage{StageKind::forward_backward, "forward+backward", block}
                         : Stage{StageKind::forward, "forward", block});
  }
  if (has_coulomb) {
    stages.push_back({StageKind::charges, "pair terms"});
    stages.push_back({StageKind::send_charges, "halo"});
  }
  if (pair_term_cutoff(parameters) > 0) stages.push_back({StageKind::pair_terms, "pair terms"});
  for (int block = last; block >= 0; --block) {
    if (block != one_pass) stages.push_back({StageKind::backward, "backward", block});
    if (block > 0) stages.push_back({StageKind::return_gradients, "halo", block});
  }
  stages.push_back({StageKind::results, "forces"});
  return stages;
}

}  // namespace halo::hipnn
