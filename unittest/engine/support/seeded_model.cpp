#include "support/seeded_model.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "models/hipnn/formulas/invariants.h"
#include "models/hipnn/model.h"
#include "support/random.h"

namespace halo::test {
namespace {

using namespace hipnn;

Linear make_linear(Random& random, int outputs, int inputs, double bias = 0.2) {
  const std::size_t size = static_cast<std::size_t>(outputs) * inputs;
  return {outputs, inputs, random.centred(size, 0.6 / std::sqrt(inputs)),
          random.centred(outputs, bias)};
}

/// Evenly spaced in 1/r or in r, as hippynn starts them, and then scattered.
void add_sensitivities(Random& random, const Shape& shape, Interaction& layer) {
  const int count = shape.sensitivities;
  const bool inverse = shape.radial == Radial::inverse;
  const double low = inverse ? 1 / shape.soft_max : shape.soft_min;
  const double high = inverse ? 1 / shape.soft_min : shape.soft_max;
  const double sharpness = inverse ? 2 * count * shape.soft_min : count / (high - low);
  for (int nu = 0; nu < count; ++nu) {
    const double place = nu + random.uniform(-shape.jitter, shape.jitter);
    layer.peak.push_back(low + (high - low) * place / std::max(1, count - 1));
    layer.sharpness.push_back(sharpness / shape.broadening *
                              (1 + random.uniform(-shape.jitter, shape.jitter)));
  }
  std::sort(layer.peak.begin(), layer.peak.end());
}

Interaction make_interaction(Random& random, const Shape& shape, int inputs, int width) {
  Interaction layer;
  layer.envelope.cutoff = shape.cutoff;
  layer.radial = shape.radial;
  add_sensitivities(random, shape, layer);
  layer.weights = random.centred(static_cast<std::size_t>(shape.sensitivities) * width * inputs,
                                 0.5 / std::sqrt(inputs * shape.broadening));
  layer.self = make_linear(random, width, inputs);
  layer.l_max = shape.l_max;
  if (shape.n_max == 0) {
    layer.norm_scales = random.centred(static_cast<std::size_t>(shape.l_max) * width, 0.7);
    layer.cusp_reg = 1e-2;
    return layer;
  }
  layer.reduction = Reduction::invariants;
  layer.n_max = shape.n_max;
  layer.mixing = make_linear(random, width, invariant_count(shape.l_max, shape.n_max) * width);
  if (shape.group_norm) layer.group_norm_eps = 1e-5;
  return layer;
}

Network make_network(Random& random, const Shape& shape) {
  Network network{shape.activation, {}};
  int inputs = shape.elements;
  for (const int outputs : shape.widths) {
    const int middle = shape.resnet && shape.middle > 0 ? shape.middle : outputs;
    Block& block = network.blocks.emplace_back();
    block.outputs = outputs;
    block.interaction = make_interaction(random, shape, inputs, middle);
    if (shape.later_cutoff > 0 && network.blocks.size() > 1) {
      block.interaction.envelope.cutoff = shape.later_cutoff;
    }
    if (shape.resnet) block.wrapping.res = make_linear(random, outputs, middle);
    if (shape.resnet && inputs != outputs) {
      block.wrapping.adjust = make_linear(random, outputs, inputs, 0);
    }
    for (int n = 0; n < shape.atom_layers; ++n) {
      AtomLayer& layer = block.atom_layers.emplace_back();
      layer.base = make_linear(random, middle, outputs);
      if (shape.resnet) layer.wrapping.res = make_linear(random, outputs, middle);
    }
    inputs = outputs;
  }
  return network;
}

/// On the last of the networks.
Head make_head(Random& random, const Parameters& parameters, double offset, double size) {
  Head head;
  head.network = static_cast<int>(parameters.networks.size()) - 1;
  head.offset = random.centred(parameters.elements.size(), offset);
  for (const Block& block : parameters.networks.back().blocks) {
    head.weight.push_back(random.centred(block.outputs, size / std::sqrt(block.outputs)));
    head.bias.push_back(random.centred(size / 4));
  }
  return head;
}

Repulsion make_repulsion(Random& random, const Shape& shape, int member) {
  Repulsion repulsion{member, *shape.repulsion, shape.cutoff - 0.5, 3, {}, {}};
  for (int pair = 0; pair < shape.elements * shape.elements; ++pair) {
    repulsion.strength.push_back(random.uniform(0.2, 1));
    repulsion.shape.push_back(random.uniform(2, 3));
  }
  return repulsion;
}

Repulsion make_wall(Random& random, const Shape& shape, int member) {
  Repulsion wall{member, RepulsionKind::polynomial, 1.9, 3, {}, {}};
  for (int pair = 0; pair < shape.elements * shape.elements; ++pair) {
    wall.strength.push_back(random.uniform(5, 10));
    wall.shape.push_back(random.uniform(1.5, wall.cutoff));
  }
  return wall;
}

Shape smaller(Shape shape) {
  if (shape.widths.size() > 1) shape.widths.pop_back();
  for (int& width : shape.widths) width = width / 2 + 1;
  shape.l_max /= 2;
  shape.cutoff -= 0.3;
  return shape;
}

}  // namespace

Parameters seeded_parameters(const Shape& shape, unsigned seed) {
  Random random(seed);
  Parameters parameters;
  for (int e = 0; e < shape.elements; ++e) {
    parameters.elements.push_back({"E" + std::to_string(e), 1 + 2 * e});
  }
  parameters.members = shape.members;
  for (int member = 0; member < shape.members; ++member) {
    const Shape own = shape.unlike_members && member % 2 == 1 ? smaller(shape) : shape;
    parameters.networks.push_back(make_network(random, own));
    parameters.energy_heads.push_back({member, make_head(random, parameters, 5, 1), member != 1});
    if (shape.charges == ChargeSource::second_network) {
      parameters.networks.push_back(make_network(random, smaller(own)));
    }
    if (shape.charges != ChargeSource::none) {
      parameters.charge_heads.push_back({member, make_head(random, parameters, 0.3, 0.2)});
    }
    if (shape.coulomb) {
      parameters.coulombs.push_back({member, member, 14.4, shape.cutoff + 1.5, *shape.coulomb});
    }
    if (shape.repulsion) parameters.repulsions.push_back(make_repulsion(random, shape, member));
    if (shape.has_wall) parameters.repulsions.push_back(make_wall(random, shape, member));
  }
  if (shape.zbl) switch_to_zbl(parameters, 1.4, 2.2, "metal");
  return parameters;
}

}  // namespace halo::test
