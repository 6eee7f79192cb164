// Sizes and ranges that follow from a model's parameters.
#pragma once

#include <vector>

#include "models/hipnn/parameters.h"

namespace halo::hipnn {

constexpr int round_up(int count, int multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

double network_cutoff(const Parameters& parameters);

/// The longest that block `block` has in any network.
double block_cutoff(const Parameters& parameters, int block);

/// The longest cutoff of a block that is short enough to be given edges of its own; 0 if none is.
double inner_cutoff(const Parameters& parameters);

/// 0 without pair terms.
double pair_term_cutoff(const Parameters& parameters);

/// Where the neighbour list's part of the long-range Coulomb terms ends; 0 without any.
double real_space_cutoff(const Parameters& parameters);

/// [S]: the |t| beyond which each sensitivity may be left out. That is `usual` for one with weights
/// of the usual size, and more for one whose larger weights make its tail count for more.
std::vector<double> sensitivity_reaches(const Interaction& layer, double usual);

/// By element.
std::vector<double> nuclear_charges(const Parameters& parameters);

/// In blocks.
int deepest_network(const Parameters& parameters);

/// [networks + 1]: where each network starts in a row that holds the outputs of block `block` of
/// all networks side by side. Each takes a multiple of `padding`. The last entry is the width.
std::vector<int> feature_columns(const Parameters& parameters, int block, int padding = 1);

struct HeadRole {
  const Head* head;
  int member;
  int charge;  ///< its place among the charge heads; -1 for an energy head
  bool offset_is_a_term;

  bool is_energy() const { return charge < 0; }
};

/// The energy heads, and then the charge heads.
std::vector<HeadRole> all_heads(const Parameters& parameters);

}  // namespace halo::hipnn
