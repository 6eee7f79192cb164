// A block's weights, laid out once for the routines of this CPU.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/memory/buffer.h"
#include "models/hipnn/cpu/routines.h"
#include "models/hipnn/extent.h"

namespace halo::hipnn::cpu {

/// The most atoms of a tile: enough to pay for fetching the weights of a wide block.
constexpr int kTile = 48;

/// The order of an interaction layer's sums.
enum class Order : std::uint8_t {
  one_hot,            ///< over edges by element, then the product with V
  environment_first,  ///< over edges, then the product with V
  weights_first,      ///< the product with V, then over edges
};

/// y = x forward + bias, and grad_x = grad_y backward.
template <class T>
struct PackedLinear {
  Panels<T> forward{};
  Panels<T> backward{};
  const T* bias = nullptr;
};

/// A base operation and its `Wrapping`.
template <class T>
struct PackedLayer {
  PackedLinear<T> base;
  std::optional<PackedLinear<T>> res, adjust;
};

template <class T>
class PackedBlock {
 public:
  PackedBlock(const Block& block, const Activation& network_activation, bool is_first);

  /// How many sensitivities, counted from the first, can matter at this distance and beyond.
  int sensitivities_beyond(double distance) const;
  std::size_t memory_bytes() const;

  Routines<T> routines;
  Activation activation;
  Order order;
  int components;  ///< M
  int invariants;  ///< K; 0 with norms
  int inputs, outputs;
  double cutoff;
  int tile;  ///< centres that go through the block together
  Layer<T> layer{};

  /// V. weights_first: from [b] to [nu][a]. Otherwise: from [nu][b] to [a].
  PackedLinear<T> weights;
  const T* by_entry = nullptr;         ///< V as [nu][b][a]; only in a first block
  Panels<T> to_input{};                ///< V from [nu][a] to [b]; not in a first block
  PackedLinear<T> mixing;              ///< from [k][a] to [a]
  std::vector<PackedLayer<T>> layers;  ///< the interaction layer's self term, then the atom layers

  /// The lanes are a power of two, and a division would cost as much as the work on a short row.
  int padded(int width) const { return (width + routines.lanes - 1) & -routines.lanes; }

 private:
  T* allocate(std::size_t count);
  const T* pack_vector(const std::vector<double>& values, std::size_t count);
  template <class Weight>
  Panels<T> pack_panels(int depth, int columns, const Weight& weight, int panel);
  template <class Weight>
  PackedLinear<T> pack_linear(int from, int to, const Weight& weight);
  PackedLinear<T> pack_linear(const Linear& linear);
  PackedLayer<T> pack_layer(const Linear& base, const Wrapping& wrapping);
  void pack_sensitivities(const Interaction& interaction);
  void pack_weights(const Interaction& interaction);
  void pack_reduction(const Interaction& interaction);

  std::vector<Buffer<T>> storage_;
  std::vector<Window> windows_;
};

}  // namespace halo::hipnn::cpu
