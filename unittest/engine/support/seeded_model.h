// HIP-NN models of any shape with seeded random weights, scaled so that features are of order one.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "models/hipnn/parameters.h"

namespace halo::test {

enum class ChargeSource : std::uint8_t { none, same_network, second_network };

struct Shape {
  int elements = 2;
  std::vector<int> widths = {32, 32};  ///< of each block's output
  int middle = 0;                      ///< the middle width D; 0 for the block's own width
  bool resnet = true;
  int atom_layers = 2;
  hipnn::Activation activation;

  int l_max = 2;
  int n_max = 0;  ///< above 0 for HIP-HOP-NN
  bool group_norm = true;

  int sensitivities = 20;
  hipnn::Radial radial = hipnn::Radial::inverse;
  double soft_min = 1.0;
  double soft_max = 3.6;
  double cutoff = 4.0;
  double later_cutoff = 0;  ///< of the blocks after the first; 0 for the same
  double broadening = 1;    ///< of the sensitivities, beside hippynn's initial widths
  double jitter = 0.3;      ///< relative scatter of their peaks and widths

  int members = 1;
  bool unlike_members = false;  ///< odd members are shallower, narrower and of shorter range
  ChargeSource charges = ChargeSource::none;
  std::optional<std::vector<hipnn::Screening>> coulomb;
  std::optional<hipnn::RepulsionKind> repulsion;
  bool has_wall = false;  ///< a polynomial repulsion that only the closest pairs feel
  bool zbl = false;
};

hipnn::Parameters seeded_parameters(const Shape& shape, unsigned seed);

}  // namespace halo::test
