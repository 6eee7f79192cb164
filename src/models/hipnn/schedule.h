// The order of work and exchanges in one evaluation, shared by all sets of kernels. It depends on
// the model alone, so every rank makes the same exchanges. The networks of a model advance
// together, and their features travel side by side in one row.
#pragma once

#include <cstdint>
#include <vector>

#include "core/neighbor_list.h"
#include "models/hipnn/parameters.h"

namespace halo::hipnn {

enum class StageKind : std::uint8_t {
  early_edges,       ///< the interior's, while the ghosts' positions travel
  edges,             ///< from the list and the positions
  forward,           ///< block `block` of every network that has one
  backward,          ///< adds to the edge gradients, and to the gradients of the block's input
  forward_backward,  ///< both, chunk by chunk: a last block with no charges to wait for
  charges,           ///< the charge heads' values, in float64
  long_range,        ///< the unscreened Coulomb terms
  pair_terms,        ///< screened Coulomb (giving dE/dq), repulsion and ZBL, from the list
  forces,            ///< and virials, from the edge gradients
  end_forces,        ///< once those of the ghosts have come home
  results,           ///< the energy heads and per-atom outputs
  start_moment,      ///< puts the moments along one axis in the place of the gradients
  end_moment,        ///< adds the edge gradients of that pass to the centroid virial
  await_positions,   ///< of the ghosts, where the halo brings them
  select_rows,       ///< the halo chooses the rows that each later block needs
  send_features,     ///< halo forward of the input of block `block`
  return_gradients,  ///< halo reverse of the gradients of that input
  send_charges,      ///< halo forward of the charges
  return_forces,     ///< of the ghosts, where the host program does not return them
};

/// A step that asks for the centroid virial goes backward four times.
enum class Pass : std::uint8_t {
  plain,
  with_moments,  ///< also sums the moments that each layer's edges give rise to; see moments.h
  moment,        ///< carries those along one axis through the blocks before
};

struct Stage {
  StageKind kind;
  const char* name;  ///< in profiles and traces
  int block = -1;
  Part part = Part::all;  ///< an exchange starts as `boundary`, and is finished as `all`

  bool is_exchange() const { return kind >= StageKind::await_positions; }
  bool ends(StageKind exchange) const { return kind == exchange && part == Part::all; }
  bool serves_pair_terms() const {
    return kind == StageKind::charges || kind == StageKind::send_charges ||
           kind == StageKind::long_range || kind == StageKind::pair_terms;
  }
  bool goes_forward() const { return kind != StageKind::backward; }
  bool goes_backward() const { return kind != StageKind::forward; }
};

/// The last block goes forward and straight back, unless its gradient waits for the neighbours'
/// charges. Then this is -1.
int straight_block(const Parameters& parameters);

/// With `split`, blocks and forces are run for the boundary, and then for the interior while the
/// boundary's messages are under way. The exchanges are the same either way.
std::vector<Stage> make_schedule(const Parameters& parameters, bool split = false);

/// One pass of `Pass::moment`. It is empty where an atom's value depends on no other atom's
/// features. `through_charges` says that the value includes Coulomb terms.
std::vector<Stage> make_moment_schedule(const Parameters& parameters, bool through_charges);

}  // namespace halo::hipnn
