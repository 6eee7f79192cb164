#include "models/hipnn/schedule.h"

#include "models/hipnn/extent.h"

namespace halo::hipnn {
namespace {

const char* name_of(StageKind kind, Part part) {
  const bool is_interior = part == Part::interior;
  switch (kind) {
    case StageKind::forward:
      return is_interior ? "interior forward" : "forward";
    case StageKind::backward:
      return is_interior ? "interior backward" : "backward";
    case StageKind::forward_backward:
      return is_interior ? "interior fwd+backward" : "forward+backward";
    case StageKind::forces:
      return is_interior ? "interior forces" : "forces";
    default:
      return part == Part::boundary ? "halo start" : "halo";
  }
}

}  // namespace

int straight_block(const Parameters& parameters) {
  return parameters.coulombs.empty() ? deepest_network(parameters) - 1 : -1;
}

std::vector<Stage> make_schedule(const Parameters& parameters, bool split) {
  const int last = deepest_network(parameters) - 1;
  const bool has_coulomb = !parameters.coulombs.empty();
  const Part first_part = split ? Part::boundary : Part::all;

  std::vector<Stage> stages;
  if (split) {
    stages = {{StageKind::early_edges, "interior graph"}, {StageKind::await_positions, "halo"}};
  }
  stages.push_back({StageKind::edges, "graph"});
  const auto add = [&](StageKind kind, int block, Part part) {
    stages.push_back({kind, name_of(kind, part), block, part});
  };
  // A block, and the exchange of what it gives.
  const auto add_block = [&](StageKind kind, int block, StageKind exchange, int exchanged_block) {
    add(kind, block, first_part);
    if (block == 0) stages.push_back({StageKind::select_rows, "halo rows"});
    if (split) add(exchange, exchanged_block, Part::boundary);
    if (split) add(kind, block, Part::interior);
    add(exchange, exchanged_block, Part::all);
  };

  // These add to forces too, which must be final on the ghosts when the boundary is done.
  if (!has_coulomb && pair_term_cutoff(parameters) > 0) {
    stages.push_back({StageKind::pair_terms, "pair terms"});
  }
  for (int block = 0; block < last; ++block) {
    add_block(StageKind::forward, block, StageKind::send_features, block + 1);
  }
  if (has_coulomb) {
    add(StageKind::forward, last, first_part);
    if (split) add(StageKind::forward, last, Part::interior);
    stages.push_back({StageKind::charges, "pair terms"});
    add(StageKind::send_charges, -1, Part::all);
    if (real_space_cutoff(parameters) > 0) stages.push_back({StageKind::long_range, "long range"});
    stages.push_back({StageKind::pair_terms, "pair terms"});
  }
  const auto backward = [&](int block) {
    return block == straight_block(parameters) ? StageKind::forward_backward : StageKind::backward;
  };
  for (int block = last; block > 0; --block) {
    add_block(backward(block), block, StageKind::return_gradients, block);
  }
  add(backward(0), 0, first_part);
  add(StageKind::forces, -1, first_part);
  if (split) {
    add(StageKind::return_forces, -1, Part::boundary);
    add(backward(0), 0, Part::interior);
    add(StageKind::forces, -1, Part::interior);
  }
  stages.push_back({StageKind::results, "energies"});
  add(StageKind::return_forces, -1, Part::all);
  stages.push_back({StageKind::end_forces, "forces"});
  return stages;
}

std::vector<Stage> make_moment_schedule(const Parameters& parameters, bool through_charges) {
  const int last = deepest_network(parameters) - 1;
  if (last == 0 && !through_charges) return {};
  std::vector<Stage> stages{{StageKind::start_moment, "moments"}};
  for (int block = last; block >= 0; --block) {
    // A head reads its own atom's features, which gives them no moment.
    if (block < last || through_charges) stages.push_back({StageKind::backward, "moments", block});
    if (block > 0) stages.push_back({StageKind::return_gradients, "halo", block});
  }
  stages.push_back({StageKind::end_moment, "moments"});
  return stages;
}

}  // namespace halo::hipnn
