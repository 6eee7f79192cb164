// The order of work and exchanges in one evaluation, shared by all sets of kernels. It depends on
// the model alone, so every rank makes the same exchanges. The networks of a model advance
// together, and their features travel side by side in one row.
#pragma once

#include <cstdint>
#include <vector>

#include "hipnn/parameters.h"

namespace halo::hipnn {

enum class StageKind : std::uint8_t {
  forward,           ///< block `block` of every network that has one, and its heads' terms
  backward,          ///< adds to the edge gradients, and to the gradients of the block's input
  forward_backward,  ///< both, chunk by chunk: a last block with no charges to wait for
  pair_terms,        ///< Coulomb (giving dE/dq), repulsion and ZBL, straight from the list
  send_features,     ///< halo forward of the input of block `block`
  return_gradients,  ///< halo reverse of the gradients of that input
  send_charges,      ///< halo forward of all charge heads' values, in float64
};

struct Stage {
  StageKind kind;
  int block = 0;

  bool is_exchange() const { return kind >= StageKind::send_features; }

  /// For traces, of a stage that runs blocks.
  const char* name() const {
    if (kind == StageKind::forward_backward) return "forward+backward";
    return kind == StageKind::forward ? "forward" : "backward";
  }
};

std::vector<Stage> make_schedule(const Parameters& parameters);

}  // namespace halo::hipnn
