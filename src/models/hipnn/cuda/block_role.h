// What a block is to its model, and the rows that it shares with the rest.
#pragma once

#include <vector>

#include "models/hipnn/extent.h"
#include "models/hipnn/moments.h"
#include "models/hipnn/parameters.h"

namespace halo::hipnn::gpu {

struct BlockRole {
  const Parameters& parameters;
  const Network& network;
  int index;
  const std::vector<HeadRole>& heads;
  bool feeds_coulomb;

  const Block& block() const { return network.blocks[index]; }
};

/// What a block reads and writes outside its workspace. All start at row 0.
template <class T>
struct BlockRows {
  MatrixView<T> input, grad_input;    ///< `grad_input` is added to; the first block has neither
  MatrixView<T> output, grad_output;  ///< a network's last block has neither
  MatrixView<T> head_terms;      ///< [owned][heads]: weight . output, for each head of the network
  MatrixView<T> grad_heads;      ///< [owned][heads]: dE/dq; absent without Coulomb terms
  MomentViews<T> moments;        ///< of `grad_input`
  bool sets_grad_input = false;  ///< its centres' rows hold nothing yet
};

}  // namespace halo::hipnn::gpu
