// Writes a block's dense layers as `Product`s. Nothing is launched until an edge kernel needs a
// result, so that all products between two edge kernels become one kernel, in which a tile of atoms
// passes from layer to layer on the chip. docs/develop/kernels.md derives the steps.
#include "models/hipnn/cuda/block.h"

#include <algorithm>
#include <type_traits>

namespace halo::hipnn::gpu {
namespace {

/// Up to a width, only the products that make Q and dE/dJ have more outputs than a warp holds.
DenseKind dense_kind_of(const BlockRole& role, Precision precision) {
  const Block& block = role.block();
  const Linear& self = block.interaction.self;
  int widest = std::max({block.outputs, self.outputs, role.index == 0 ? 0 : self.inputs,
                         static_cast<int>(role.heads.size())});
  for (const AtomLayer& layer : block.atom_layers) widest = std::max(widest, layer.base.outputs);
  return {widest, precision == Precision::fast};
}

}  // namespace

template <class T>
DeviceBlock<T>::TwoWay::TwoWay(const DenseKind& kind, const Linear& linear) {
  const auto weight = [&](int output, int input) {
    return linear.weight[static_cast<std::size_t>(output) * linear.inputs + input];
  };
  forward = Weights<T>(kind, linear.outputs, linear.inputs, weight, linear.bias);
  backward = Weights<T>(kind, linear.inputs, linear.outputs, transposed(weight));
}

template <class T>
DeviceBlock<T>::Layer::Layer(const DenseKind& kind, const Linear& linear, const Wrapping& wrapping)
    : base(kind, linear) {
  if (wrapping.res) res = TwoWay(kind, *wrapping.res);
  if (wrapping.adjust) adjust = TwoWay(kind, *wrapping.adjust);
}

template <class T>
DeviceBlock<T>::DeviceBlock(const BlockRole& role, Precision precision)
    : kind_(dense_kind_of(role, precision)),
      fused_(FusedBlock::make(role, precision)),
      neighbors_(kind_, role.block().interaction, role.index == 0) {
  if (fused_ && fused_->suits_few_atoms()) return;
  const Block& block = role.block();
  const std::vector<HeadRole>& heads = role.heads;
  Linear self = block.interaction.self;
  const std::vector<double>& mixing_bias = block.interaction.mixing.bias;
  for (std::size_t a = 0; a < mixing_bias.size(); ++a) self.bias[a] += mixing_bias[a];
  layers_.emplace_back(kind_, self, block.wrapping);
  for (const AtomLayer& layer : block.atom_layers)
    layers_.emplace_back(kind_, layer.base, layer.wrapping);

  const int count = static_cast<int>(heads.size());
  const auto weight = [&](int h, int a) { return heads[h].head->weight[role.index][a]; };
  heads_ = Weights<T>(kind_, count, block.outputs, weight);
  // The heads that are summed start from 1 for every atom, so they enter a seed as its bias.
  std::vector<double> from_energy(block.outputs);
  std::vector<double> from_charge(block.outputs);
  for (int h = 0; h < count; ++h) {
    has_charge_head_ = has_charge_head_ || !heads[h].is_energy();
    std::vector<double>& sum = heads[h].is_energy() ? from_energy : from_charge;
    for (int a = 0; a < block.outputs; ++a) sum[a] += weight(h, a);
  }
  const int potentials = role.feeds_coulomb ? count : 0;
  seed_ = Weights<T>(kind_, block.outputs, potentials, transposed(weight), from_energy);
  charge_seed_ = Weights<T>(kind_, block.outputs, potentials, transposed(weight), from_charge);
  moment_seed_ = Weights<T>(kind_, block.outputs, potentials, transposed(weight),
                            std::vector<double>(block.outputs));
}

/// The backward pass needs only each layer's phi', as no gradient by the weights is wanted. So the
/// features themselves pass through two arrays in turn: a product must not write its own input.
template <class T>
auto DeviceBlock<T>::take_workspace(Arena& arena, int centres, int tables) const -> Workspace {
  Workspace work;
  if (is_fused_) {
    work.saved = arena.take<T>(round_up(centres, fused::kCentres), fused_->saved_floats());
    return work;
  }
  work.neighbors = neighbors_.take_workspace(arena, centres, tables);
  int widest = seed_.outputs();
  for (const Layer& layer : layers_) {
    work.slopes.push_back(arena.take<T>(centres, layer.base.forward.outputs()));
    widest = std::max({widest, layer.base.forward.outputs(), layer.res.forward.outputs()});
  }
  for (MatrixView<T>& turn : work.turns) turn = arena.take<T>(centres, widest);
  work.hidden = arena.take<T>(centres, widest);
  return work;
}

template <class T>
void DeviceBlock<T>::run(const Step& step, const Stage& stage, bool is_kept, const Piece<T>& piece,
                         const BlockRows<T>& rows, const Workspace& work, Chain<T>& chain) const {
  if constexpr (std::is_same_v<T, float>) {
    if (is_fused_ && piece.half == Half::dense_layers) return;
    if (is_fused_)
      return fused_->run(step, stage, piece, rows, is_kept ? work.saved : MatrixView<T>{},
                         chain.flush());
  }
  const bool is_used_up = step.pass == Pass::moment && !neighbors_.can_repeat_backward();
  if (stage.goes_forward() || !is_kept || is_used_up) forward(step, piece, rows, work, chain);
  if (stage.goes_backward()) backward(step, piece, rows, work, chain);
  chain.flush();
}

/// For each layer: y = base z (+ the neighbours' part), then z <- res phi(y) + adjust z.
template <class T>
void DeviceBlock<T>::forward(const Step& step, const Piece<T>& piece, const BlockRows<T>& rows,
                             const Workspace& work, Chain<T>& chain) const {
  const int first_row = piece.chunk.begin;
  if (piece.half != Half::dense_layers) neighbors_.sum(piece, rows.input, work.neighbors, chain);
  if (piece.half == Half::sums) return;
  neighbors_.mix(work.neighbors, chain);
  // Most steps of a run want only forces, which need no head's value.
  const Request& request = step.request;
  const bool needs_heads =
      heads_ && (has_charge_head_ || request.totals || request.tallies.energy != nullptr ||
                 !request.outputs.empty());

  MatrixView<T> z =
      rows.input.data == nullptr ? work.neighbors.one_hot : rows.input.from(first_row);
  for (std::size_t k = 0; k < layers_.size(); ++k) {
    const Layer& layer = layers_[k];
    // The last layer writes straight into the rows that the halo sends.
    const bool leaves = k + 1 == layers_.size() && rows.output.data != nullptr;
    const MatrixView<T> next = leaves ? rows.output.from(first_row) : work.turns[k % 2];
    const bool is_read = k + 1 < layers_.size() || leaves || needs_heads;
    // This comes first, so that nothing stands between base and res, which share phi(y) on chip.
    if (layer.adjust.forward && is_read) {
      chain.then(layer.adjust.forward.product(z, next)).is_scratch = true;
    }

    Product<T>& base = chain.then(layer.base.forward.product(z, next));
    base.slope = work.slopes[k];
    if (k == 0) base.add = work.neighbors.y;
    base.is_scratch = !leaves || layer.res.forward;
    if (layer.res.forward && is_read) {
      base.output = work.hidden;
      Product<T>& res = chain.then(layer.res.forward.product(work.hidden, next));
      res.add = layer.adjust.forward ? next : z;
      res.is_scratch = !leaves;
    }
    z = next;
  }
  // The heads' terms are one more product, while z is still on chip.
  if (needs_heads) chain.then(heads_.product(z, rows.head_terms.from(first_row)));
}

/// For each layer, last first: grad_y = phi' (res^T grad_z), then
/// grad_z <- base^T grad_y + adjust^T grad_z.
template <class T>
void DeviceBlock<T>::backward(const Step& step, const Piece<T>& piece, const BlockRows<T>& rows,
                              const Workspace& work, Chain<T>& chain) const {
  const int first_row = piece.chunk.begin;
  // The output feeds the heads and the next block, so its gradient has a part from each.
  MatrixView<T> grad_z = work.turns[layers_.size() % 2];
  const Weights<T>& from_heads = step.starts_from(Quantity::energy)   ? seed_
                                 : step.starts_from(Quantity::charge) ? charge_seed_
                                                                      : moment_seed_;
  Product<T>& seed = chain.then(from_heads.product(rows.grad_heads.from(first_row), grad_z));
  seed.add = rows.grad_output.from(first_row);
  seed.is_scratch = true;

  for (std::size_t k = layers_.size(); k-- > 0;) {
    const Layer& layer = layers_[k];
    // The interaction layer's grad_y replaces its y, where the edge kernels look for it.
    const MatrixView<T> grad_y = k == 0 ? work.neighbors.y : work.hidden;
    Product<T> to_y;
    if (layer.res.backward) {
      to_y = layer.res.backward.product(grad_z, grad_y);
    } else {
      // A product without inputs or weights: it only multiplies grad_z by phi'.
      to_y.outputs = layer.base.forward.outputs();
      to_y.output = grad_y;
      to_y.add = grad_z;
    }
    to_y.factor = work.slopes[k];
    to_y.is_scratch = k > 0;
    chain.then(to_y);

    const MatrixView<T> grad_input = k == 0 ? rows.grad_input.from(first_row) : work.turns[k % 2];
    if (k == 0 && rows.grad_input.data == nullptr) break;  // a one-hot input has no gradient
    Product<T>& to_input = chain.then(layer.base.backward.product(grad_y, grad_input));
    // Earlier chunks may have added to these rows already, as neighbours of their centres.
    if (k == 0 && !rows.sets_grad_input) to_input.add_too = grad_input;
    to_input.is_scratch = k > 0 || layer.adjust.backward;
    if (layer.adjust.backward) {
      Product<T>& adjust = chain.then(layer.adjust.backward.product(grad_z, grad_input));
      adjust.add = grad_input;
      adjust.is_scratch = k > 0;
    } else if (layer.res.backward) {
      to_input.add = grad_z;
    }
    grad_z = grad_input;
  }
  neighbors_.backward(piece, rows.input, rows.grad_input, rows.moments, work.neighbors, chain);
}

template class DeviceBlock<float>;
template class DeviceBlock<double>;

}  // namespace halo::hipnn::gpu
