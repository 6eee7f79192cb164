// The order of work and exchanges in one evaluation, shared by all sets of kernels. It depends on
// the model alone, so every rank makes the same exchanges. The networks of a model advance
// together, and their features travel side by side in one row.
#pragma once

#include <cstdint>
#include <vector>

#include "core/neighbor_list.h"
#include "hipnn/parameters.h"

namespace halo::hipnn {

enum class StageKind : std::uint8_t {
  edges,             ///< from the list and the positions
  forward,           ///< block `block` of every network that has one
  backward,          ///< adds to the edge gradients, and to the gradients of the block's input
  forward_backward,  ///< both, chunk by chunk: a last block with no charges to wait for
  charges,           ///< the charge heads' values, in float64
  pair_terms,        ///< Coulomb (giving dE/dq), repulsion and ZBL, straight from the list
  forces,            ///< and virials, from the edge gradients
  results,           ///< the energy heads and per-atom outputs
  send_features,     ///< halo forward of the input of block `block`
  return_gradients,  ///< halo reverse of the gradients of that input
  send_charges,      ///< halo forward of the charges
  return_forces,     ///< of the ghosts, where the host program does not return them
};

struct Stage {
  StageKind kind;
  const char* name;  ///< in profiles and traces
  int block = -1;
  Part part = Part::all;  ///< an exchange starts as `boundary`, and is finished as `all`

  bool is_exchange() const { return kind >= StageKind::send_features; }
  bool goes_forward() const { return kind != StageKind::backward; }
  bool goes_backward() const { return kind != StageKind::forward; }
};

/// With `split`, blocks and forces are run for the boundary, and then for the interior while the
/// boundary's messages are under way. The exchanges are the same either way.
std::vector<Stage> make_schedule(const Parameters& parameters, bool split = false);

}  // namespace halo::hipnn
