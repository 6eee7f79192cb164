// Between two activations a block is linear. So each layer's y, the output and each head's term is
// a bias that depends on the centre's element, plus a product with the phi of the layers before.
// This file multiplies those weights out, in float64.
#include "models/hipnn/cuda/fused/weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu::fused {
namespace {

/// [values][hidden features + elements]: values as linear functions of the hidden features and of
/// the one-hot vector.
using Map = std::vector<std::vector<double>>;

int hidden_features(const Shape& shape) {
  return shape.hidden_tiles * kOctet;
}

/// The kernel keeps phi less this. A product then has no large common part to round.
float phi_at_zero(const Activation& activation) {
  return activate(activation, 0.0F).value;
}

/// The `count` columns from `first` on.
Map pick(const Shape& shape, int first, int count) {
  Map map(count, std::vector<double>(hidden_features(shape) + shape.elements));
  for (int k = 0; k < count; ++k) map[k][first + k] = 1;
  return map;
}

void add_scaled(std::vector<double>& sum, double factor, const std::vector<double>& term) {
  for (std::size_t k = 0; k < sum.size(); ++k) sum[k] += factor * term[k];
}

Map through(const Shape& shape, const Linear& linear, const Map& input) {
  Map map(linear.outputs, std::vector<double>(hidden_features(shape)));
  for (int a = 0; a < linear.outputs; ++a) {
    map[a].insert(map[a].end(), shape.elements, linear.bias[a]);  // a one-hot vector sums to 1
    for (int b = 0; b < linear.inputs; ++b) {
      add_scaled(map[a], linear.weight[static_cast<std::size_t>(a) * linear.inputs + b], input[b]);
    }
  }
  return map;
}

/// A row for each feature of each tile: each layer's y without the neighbours' part, the output,
/// and the heads' terms.
Map multiply_out(const Shape& shape, const BlockRole& role) {
  const Block& block = role.block();
  Map all;
  const auto append = [&](Map map, int tiles) {
    map.resize(std::size_t{kOctet} * tiles,
               std::vector<double>(hidden_features(shape) + shape.elements));
    all.insert(all.end(), map.begin(), map.end());
  };
  std::vector<AtomLayer> layers{{block.interaction.self, block.wrapping}};
  if (shape.has_invariants) add_scaled(layers[0].base.bias, 1, block.interaction.mixing.bias);
  layers.insert(layers.end(), block.atom_layers.begin(), block.atom_layers.end());

  Map z = pick(shape, hidden_features(shape), shape.elements);
  for (const auto& [base, wrapping] : layers) {
    Map phi = pick(shape, static_cast<int>(all.size()), base.outputs);
    for (std::vector<double>& row : phi) {
      std::fill(row.end() - shape.elements, row.end(), phi_at_zero(role.network.activation));
    }
    append(through(shape, base, z), shape.tiles);
    const Map kept = wrapping.adjust ? through(shape, *wrapping.adjust, z) : z;
    z = wrapping.res ? through(shape, *wrapping.res, phi) : phi;
    for (std::size_t a = 0; wrapping.res && a < z.size(); ++a) add_scaled(z[a], 1, kept[a]);
  }
  append(z, shape.output_tiles);
  const std::size_t heads = role.heads.size();
  Linear terms{static_cast<int>(heads), block.outputs, {}, std::vector<double>(heads)};
  for (const HeadRole& head : role.heads) {
    const std::vector<double>& weight = head.head->weight[0];
    terms.weight.insert(terms.weight.end(), weight.begin(), weight.end());
  }
  append(through(shape, terms, z), shape.head_tiles);
  return all;
}

/// The kernel cuts a weight into two TF32 parts. This rounds it so that the cuts lose nothing.
float in_two_parts(double weight) {
  constexpr int kBits = 11;
  const auto unit_of = [](double x) {
    return x == 0 ? 1 : std::scalbn(1.0, std::ilogb(x) + 1 - kBits);
  };
  const double low = std::fmod(weight, unit_of(weight));
  return static_cast<float>(weight - std::remainder(low, unit_of(low)));
}

/// weight(output, input) as squares, [output tiles][input tiles].
template <class Weight>
cuda::DeviceBuffer<float> squares_of(int output_tiles, int input_tiles, const Weight& weight) {
  std::vector<float> squares(std::size_t{kSquare} * output_tiles * input_tiles);
  for (int a = 0; a < output_tiles * kOctet; ++a) {
    for (int b = 0; b < input_tiles * kOctet; ++b) {
      const int square = a / kOctet * input_tiles + b / kOctet;
      squares[square * kSquare + place_in_square(a % kOctet, b % kOctet)] =
          in_two_parts(weight(a, b));
    }
  }
  return cuda::DeviceBuffer<float>(squares);
}

cuda::DeviceBuffer<float> singles_of(const std::vector<double>& values) {
  return cuda::DeviceBuffer<float>(std::vector<float>(values.begin(), values.end()));
}

/// The kernel takes all invariants of its l_max, and those beyond n_max get no weight.
cuda::DeviceBuffer<float> mixing_squares(const Shape& shape, const Interaction& layer) {
  std::vector<int> kept;  // the model's number for each of the kernel's invariants, or -1
  for (int row = 0, k = 0; row < kInvariantRows; ++row) {
    if (!keeps_invariant(row, layer.l_max, kMostDegree)) continue;
    kept.push_back(keeps_invariant(row, layer.l_max, layer.n_max) ? k++ : -1);
  }
  const int count = static_cast<int>(kept.size());

  // A group norm's J sums to zero over the features, so the weights may too. Then dE/dJ has no
  // mean.
  std::vector<double> weights = layer.mixing.weight;
  for (auto run = weights.begin(); shape.has_group_norm && run != weights.end();) {
    const double mean = std::accumulate(run, run + shape.features, 0.0) / shape.features;
    for (int a = 0; a < shape.features; ++a) *run++ -= mean;
  }
  return squares_of(shape.tiles, shape.tiles * count, [&](int output, int input) {
    const int k = kept[input / kOctet % count];
    const int a = input / kOctet / count * kOctet + input % kOctet;
    if (k < 0 || a >= shape.features || output >= shape.features) return 0.0;
    return weights[output * layer.mixing.inputs + k * shape.features + a];
  });
}

}  // namespace

StoredWeights::StoredWeights(const Shape& shape, const BlockRole& role)
    : phi_at_zero_(phi_at_zero(role.network.activation)) {
  const Interaction& layer = role.block().interaction;
  eps_ = static_cast<float>(layer.group_norm_eps.value_or(layer.cusp_reg));
  const int width = shape.tiles * kOctet;
  const int elements = layer.self.inputs;
  // The spare tiles are read ahead, and with the last band.
  v_ = squares_of(elements * shape.tiles + kOctetsInBand + 1, shape.octets, [&](int a, int input) {
    const int nu = input / kOctet * kOctet + input % 2 * kLanes + input % kOctet / 2;
    return layer.weight(nu, a % width, a / width);
  });
  reduction_ = shape.has_invariants ? mixing_squares(shape, layer)
                                    : singles_of(layer.padded_norm_scales(width));

  const Map map = multiply_out(shape, role);
  const int hidden = hidden_features(shape);
  dense_ = squares_of(shape.all_tiles() + kSpareRows, shape.hidden_tiles,
                      [&](int a, int b) { return a < shape.all_tiles() * kOctet ? map[a][b] : 0; });
  std::vector<double> bias;
  for (int element = 0; element < elements; ++element) {
    for (const std::vector<double>& row : map) bias.push_back(row[hidden + element]);
  }
  bias_ = singles_of(bias);

  std::vector<double> from_energy(hidden);
  std::vector<double> from_charge(hidden);
  moment_seed_ = singles_of(from_energy);
  auto term = map.begin() + std::ptrdiff_t{kOctet} * shape.first_head_tile();
  for (const HeadRole& head : role.heads) {
    add_scaled(head.is_energy() ? from_energy : from_charge, 1, *term++);
  }
  energy_seed_ = singles_of(from_energy);
  charge_seed_ = singles_of(from_charge);
}

Weights StoredWeights::view(const Step& step) const {
  const cuda::DeviceBuffer<float>& seed = step.starts_from(Quantity::energy)   ? energy_seed_
                                          : step.starts_from(Quantity::charge) ? charge_seed_
                                                                               : moment_seed_;
  return {v_.data(),   reduction_.data(), dense_.data(), bias_.data(),
          seed.data(), phi_at_zero_,      eps_};
}

}  // namespace halo::hipnn::gpu::fused
