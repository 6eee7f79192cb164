#include "models/hipnn/cpu/packed_block.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/hipnn/extent.h"
#include "models/hipnn/formulas/harmonics.h"
#include "models/hipnn/formulas/invariants.h"

namespace halo::hipnn::cpu {
namespace {

/// From the first sensitivity that reaches up to some rho from `near` to `far`, to the last that
/// reaches down to one. A sensitivity reaches to where |t| is its `reach`.
Window find_window(const Interaction& layer, double near, double far,
                   const std::vector<double>& reach) {
  const double rho_near = radial_coordinate(layer.radial, std::max(near, 1e-100)).value;
  const double rho_far = radial_coordinate(layer.radial, far).value;
  int first = layer.sensitivities();
  int end = 0;
  for (int nu = 0; nu < layer.sensitivities(); ++nu) {
    const double sharpness = std::abs(layer.sharpness[nu]);
    if ((std::min(rho_near, rho_far) - layer.peak[nu]) * sharpness < reach[nu]) {
      first = std::min(first, nu);
    }
    if ((layer.peak[nu] - std::max(rho_near, rho_far)) * sharpness < reach[nu]) end = nu + 1;
  }
  return {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(end)};
}

/// Beyond it a sensitivity is below 2.7e-7 or 1.1e-15 of its height: a few units in the last place,
/// and less than the rounding of r changes it.
template <class T>
std::vector<double> reaches_of(const Interaction& layer) {
  return sensitivity_reaches(layer, sizeof(T) == 4 ? 5.5 : 8.3);
}

/// The layer with its sensitivities in the order in which they begin. In that of their peaks, a
/// broad one at the end would hold every window open.
Interaction by_onset(const Interaction& layer, const std::vector<double>& reach) {
  const auto onset = [&](int nu) {
    return layer.peak[nu] - reach[nu] / std::abs(layer.sharpness[nu]);
  };
  std::vector<int> order(layer.sensitivities());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return onset(a) < onset(b); });
  Interaction sorted = layer;
  const std::size_t each = layer.weights.size() / order.size();
  for (std::size_t k = 0; k < order.size(); ++k) {
    sorted.peak[k] = layer.peak[order[k]];
    sorted.sharpness[k] = layer.sharpness[order[k]];
    std::copy_n(&layer.weights[order[k] * each], each, &sorted.weights[k * each]);
  }
  return sorted;
}

Order cheapest_order(const Interaction& layer, bool is_first) {
  if (is_first) return Order::one_hot;
  // With one component both orders multiply as much, and this one does not do so for ghosts.
  return layer.l_max == 0 ? Order::environment_first : Order::weights_first;
}

}  // namespace

template <class T>
PackedBlock<T>::PackedBlock(const Block& block, const Activation& network_activation, bool is_first)
    : routines(HALO_SIMD_CHOOSE(routines<T>(block.interaction.l_max))),
      activation(network_activation),
      order(cheapest_order(block.interaction, is_first)),
      components(hipnn::components(block.interaction.l_max)),
      invariants(block.interaction.reduction == Reduction::invariants
                     ? invariant_count(block.interaction.l_max, block.interaction.n_max)
                     : 0),
      inputs(block.interaction.self.inputs),
      outputs(block.outputs),
      cutoff(block.interaction.envelope.cutoff) {
  const Interaction interaction = by_onset(block.interaction, reaches_of<T>(block.interaction));
  layer.inputs = is_first ? inputs : padded(inputs);
  layer.features = interaction.self.outputs;
  layer.width = padded(layer.features);
  // A narrow block's weights are cheap to fetch, and in a small tile its edges stay in the cache.
  tile = layer.width * sizeof(T) <= 256 ? kTile / 3 : kTile;
  pack_sensitivities(interaction);
  pack_weights(interaction);
  pack_reduction(interaction);
  layers.push_back(pack_layer(interaction.self, block.wrapping));
  for (const AtomLayer& atom : block.atom_layers) {
    layers.push_back(pack_layer(atom.base, atom.wrapping));
  }
}

template <class T>
int PackedBlock<T>::sensitivities_beyond(double distance) const {
  // One bin early, since the routines find the bin in T.
  const double bin = std::min(distance / layer.envelope.cutoff, 1.0) * kWindowBins - 1;
  return std::max(windows_[std::max(0, static_cast<int>(bin))].end, windows_.back().end);
}

template <class T>
std::size_t PackedBlock<T>::memory_bytes() const {
  std::size_t bytes = 0;
  for (const Buffer<T>& buffer : storage_) bytes += buffer.bytes();
  return bytes;
}

template <class T>
T* PackedBlock<T>::allocate(std::size_t count) {
  return storage_.emplace_back().zeroed(count);
}

template <class T>
const T* PackedBlock<T>::pack_vector(const std::vector<double>& values, std::size_t count) {
  T* packed = allocate(count);
  std::copy(values.begin(), values.end(), packed);
  return packed;
}

template <class T>
template <class Weight>
Panels<T> PackedBlock<T>::pack_panels(int depth, int columns, const Weight& weight, int panel) {
  const std::ptrdiff_t row_stride = std::min(panel, padded(columns));
  const std::ptrdiff_t panel_stride = depth * row_stride;
  T* data = allocate((columns + panel - 1) / panel * panel_stride);
  for (int column = 0; column < columns; ++column) {
    T* top = data + column / panel * panel_stride + column % panel;
    for (int k = 0; k < depth; ++k) {
      // Weight decay leaves weights so small that their products would be slow subnormal numbers.
      const double value = weight(k, column);
      top[k * row_stride] = std::abs(value) < (sizeof(T) == 4 ? 1e-25 : 1e-100) ? 0 : T(value);
    }
  }
  return {data, depth, padded(columns), row_stride, panel_stride};
}

/// `weight(input, output)`
template <class T>
template <class Weight>
PackedLinear<T> PackedBlock<T>::pack_linear(int from, int to, const Weight& weight) {
  return {
      pack_panels(from, to, weight, routines.panel),
      pack_panels(
          to, from, [&](int output, int input) { return weight(input, output); }, routines.panel)};
}

template <class T>
PackedLinear<T> PackedBlock<T>::pack_linear(const Linear& linear) {
  PackedLinear<T> packed = pack_linear(linear.inputs, linear.outputs, [&](int b, int a) {
    return linear.weight[a * linear.inputs + b];
  });
  packed.bias = pack_vector(linear.bias, padded(linear.outputs));
  return packed;
}

template <class T>
PackedLayer<T> PackedBlock<T>::pack_layer(const Linear& base, const Wrapping& wrapping) {
  PackedLayer<T> packed{pack_linear(base), {}, {}};
  if (wrapping.res) packed.res = pack_linear(*wrapping.res);
  if (wrapping.adjust) packed.adjust = pack_linear(*wrapping.adjust);
  return packed;
}

template <class T>
void PackedBlock<T>::pack_sensitivities(const Interaction& interaction) {
  layer.envelope = interaction.envelope.as<T>();
  layer.radial = interaction.radial;
  layer.sensitivities = interaction.sensitivities();
  layer.peak = pack_vector(interaction.peak, interaction.sensitivities());
  std::vector<double> curvature = interaction.sharpness;
  for (double& value : curvature) value *= -value / (2 * kLog2);
  layer.curvature = pack_vector(curvature, interaction.sensitivities());

  const std::vector<double> reach = reaches_of<T>(interaction);
  const double step = interaction.envelope.cutoff / kWindowBins;
  for (int bin = 0; bin < kWindowBins; ++bin) {
    windows_.push_back(find_window(interaction, bin * step, (bin + 1) * step, reach));
  }
  windows_.push_back(windows_.back());
  layer.windows = windows_.data();
}

template <class T>
void PackedBlock<T>::pack_weights(const Interaction& interaction) {
  const int count = interaction.sensitivities();
  const int features = layer.features;
  const auto v = [&](int nu, int a, int b) { return interaction.weight(nu, a, b); };
  const auto on_input = [&](int b, int k) { return v(k / layer.width, k % layer.width, b); };
  const auto on_entry = [&](int k, int a) { return v(k / layer.inputs, a, k % layer.inputs); };
  const int entries = count * layer.inputs;
  if (order == Order::one_hot) {
    weights.forward = pack_panels(entries, features, on_entry, routines.panel);
    by_entry = pack_panels(entries, features, on_entry, layer.width).data;
  } else if (order == Order::environment_first) {
    weights = pack_linear(entries, features, on_entry);
    to_input = pack_panels(
        count * layer.width, inputs, [&](int k, int b) { return on_input(b, k); }, routines.panel);
  } else {
    weights = pack_linear(inputs, count * layer.width, on_input);
    to_input = weights.backward;
  }
}

template <class T>
void PackedBlock<T>::pack_reduction(const Interaction& interaction) {
  const int features = layer.features;
  const int width = layer.width;
  if (invariants == 0) {
    layer.norm_scales = pack_vector(interaction.padded_norm_scales(width), 2 * width);
    layer.cusp_reg = T(interaction.cusp_reg);
    return;
  }
  layer.n_max = interaction.n_max;
  layer.group_norm = interaction.group_norm_eps.has_value();
  layer.group_norm_eps = T(interaction.group_norm_eps.value_or(0));
  layer.is_feature = pack_vector(std::vector<double>(features, 1), width);
  mixing = pack_linear(invariants * width, features,
                       [&](int k, int a) { return interaction.mixing_weight(a, k, width); });
  mixing.bias = pack_vector(interaction.mixing.bias, width);
}

template class PackedBlock<float>;
template class PackedBlock<double>;

}  // namespace halo::hipnn::cpu
