#include "models/hipnn/extent.h"

#include <algorithm>
#include <cmath>

namespace halo::hipnn {
namespace {

double longest_cutoff_below(const Parameters& parameters, double limit) {
  double longest = 0;
  for (const Network& network : parameters.networks) {
    for (const Block& block : network.blocks) {
      const double cutoff = block.interaction.envelope.cutoff;
      if (cutoff < limit) longest = std::max(longest, cutoff);
    }
  }
  return longest;
}

}  // namespace

double network_cutoff(const Parameters& parameters) {
  return longest_cutoff_below(parameters, INFINITY);
}

double block_cutoff(const Parameters& parameters, int block) {
  double longest = 0;
  for (const Network& network : parameters.networks) {
    if (block >= static_cast<int>(network.blocks.size())) continue;
    longest = std::max(longest, network.blocks[block].interaction.envelope.cutoff);
  }
  return longest;
}

double inner_cutoff(const Parameters& parameters) {
  constexpr double kShortEnough = 0.9;  // which leaves three quarters of the edges
  return longest_cutoff_below(parameters, kShortEnough * network_cutoff(parameters));
}

double pair_term_cutoff(const Parameters& parameters) {
  double cutoff = parameters.zbl ? parameters.zbl->outer : 0;
  for (const Coulomb& term : parameters.coulombs) cutoff = std::max(cutoff, term.radius);
  for (const Repulsion& term : parameters.repulsions) cutoff = std::max(cutoff, term.cutoff);
  return cutoff;
}

double real_space_cutoff(const Parameters& parameters) {
  for (const Coulomb& term : parameters.coulombs) {
    if (term.is_long_range) return term.radius;
  }
  return 0;
}

std::vector<double> sensitivity_reaches(const Interaction& layer, double usual) {
  const std::size_t each = static_cast<std::size_t>(layer.self.outputs) * layer.self.inputs;
  std::vector<double> largest(layer.sensitivities());
  for (std::size_t k = 0; k < layer.weights.size(); ++k) {
    largest[k / each] = std::max(largest[k / each], std::abs(layer.weights[k]));
  }
  std::vector<double> sorted = largest;
  std::sort(sorted.begin(), sorted.end());
  // Weight decay can leave most sensitivities with next to no weight.
  constexpr double kMostRatio = 1e7;
  constexpr double kUsualSpread = 4;
  const double typical =
      std::max(kUsualSpread * sorted[(sorted.size() - 1) / 2], sorted.back() / kMostRatio);
  std::vector<double> reaches;
  for (const double weight : largest) {
    reaches.push_back(weight > typical ? std::sqrt(usual * usual + 2 * std::log(weight / typical))
                                       : usual);
  }
  return reaches;
}

std::vector<double> nuclear_charges(const Parameters& parameters) {
  std::vector<double> numbers;
  for (const Element& element : parameters.elements) numbers.push_back(element.number);
  return numbers;
}

int deepest_network(const Parameters& parameters) {
  std::size_t blocks = 0;
  for (const Network& network : parameters.networks) {
    blocks = std::max(blocks, network.blocks.size());
  }
  return static_cast<int>(blocks);
}

std::vector<int> feature_columns(const Parameters& parameters, int block, int padding) {
  std::vector<int> columns{0};
  for (const Network& network : parameters.networks) {
    const bool has_block = block < static_cast<int>(network.blocks.size());
    const int width = has_block ? network.blocks[block].outputs : 0;
    columns.push_back(columns.back() + round_up(width, padding));
  }
  return columns;
}

std::vector<HeadRole> all_heads(const Parameters& parameters) {
  std::vector<HeadRole> heads;
  for (const EnergyHead& energy : parameters.energy_heads) {
    heads.push_back({&energy.head, energy.member, -1, energy.offset_is_a_term});
  }
  int place = 0;
  for (const ChargeHead& charge : parameters.charge_heads) {
    heads.push_back({&charge.head, charge.member, place++, true});
  }
  return heads;
}

}  // namespace halo::hipnn
