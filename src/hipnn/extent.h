// Sizes and ranges that follow from a model's parameters.
#pragma once

#include <vector>

#include "hipnn/parameters.h"

namespace halo::hipnn {

double network_cutoff(const Parameters& parameters);

/// 0 without pair terms.
double pair_term_cutoff(const Parameters& parameters);

/// In blocks.
int deepest_network(const Parameters& parameters);

/// [networks + 1]: where each network starts in a row that holds the outputs of block `block` of
/// all networks side by side. The last entry is the row's width.
std::vector<int> feature_columns(const Parameters& parameters, int block);

}  // namespace halo::hipnn
