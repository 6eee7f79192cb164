#include "hipnn/cuda/block.h"

#include <algorithm>

namespace halo::hipnn::gpu {

template <class T>
DeviceBlock<T>::TwoWay::TwoWay(const Linear& linear) {
  const auto weight = [&](int output, int input) {
    return linear.weight[static_cast<std::size_t>(output) * linear.inputs + input];
  };
  forward = Weights<T>(linear.outputs, linear.inputs, weight, linear.bias);
  backward = Weights<T>(linear.inputs, linear.outputs, transposed(weight));
}

template <class T>
DeviceBlock<T>::Layer::Layer(const Linear& linear, const Wrapping& wrapping) : base(linear) {
  if (wrapping.res) res = TwoWay(*wrapping.res);
  if (wrapping.adjust) adjust = TwoWay(*wrapping.adjust);
}

template <class T>
DeviceBlock<T>::DeviceBlock(const Block& block, int index, const std::vector<HeadRole>& heads,
                            bool feeds_coulomb)
    : neighbors_(block.interaction, index == 0) {
  layers_.emplace_back(block.interaction.self, block.wrapping);
  for (const AtomLayer& layer : block.atom_layers) layers_.emplace_back(layer.base, layer.wrapping);

  const int count = static_cast<int>(heads.size());
  const auto weight = [&](int h, int a) { return heads[h].head->weight[index][a]; };
  heads_ = Weights<T>(count, block.outputs, weight);
  // dE/d(an energy head's value) is 1 for every atom, so those heads enter the seed as its bias.
  std::vector<double> from_energy(block.outputs);
  for (int h = 0; h < count; ++h) {
    for (int a = 0; heads[h].is_energy() && a < block.outputs; ++a) from_energy[a] += weight(h, a);
  }
  seed_ = Weights<T>(block.outputs, feeds_coulomb ? count : 0, transposed(weight), from_energy);
}

template <class T>
auto DeviceBlock<T>::take_workspace(Arena& arena, const cuda::Chunk& chunk) const -> Workspace {
  Workspace work;
  work.neighbors = neighbors_.take_workspace(arena, chunk);
  int widest = seed_.outputs();
  for (const Layer& layer : layers_) {
    work.slopes.push_back(arena.take<T>(chunk.centres, layer.base.forward.outputs()));
    widest = std::max({widest, layer.base.forward.outputs(), layer.res.forward.outputs()});
  }
  for (MatrixView<T>& turn : work.turns) turn = arena.take<T>(chunk.centres, widest);
  work.hidden = arena.take<T>(chunk.centres, widest);
  return work;
}

template <class T>
void DeviceBlock<T>::forward(const ChunkEdges<T>& edges, const BlockRows<T>& rows,
                             const Workspace& work, Chain<T>& chain) const {
  const int first_row = edges.chunk.first_centre;
  neighbors_.forward(edges, rows.input, work.neighbors, chain);

  MatrixView<T> z = rows.input.from(first_row);
  for (std::size_t k = 0; k < layers_.size(); ++k) {
    const Layer& layer = layers_[k];
    const bool leaves = k + 1 == layers_.size() && rows.output.data != nullptr;
    const MatrixView<T> next = leaves ? rows.output.from(first_row) : work.turns[k % 2];
    if (layer.adjust.forward) chain.then(layer.adjust.forward.product(z, next));

    Product<T>& base = chain.then(layer.base.forward.product(z, next));
    base.slope = work.slopes[k];
    if (k == 0) base.add = work.neighbors.y;
    if (layer.res.forward) {
      base.output = work.hidden;
      base.only_feeds_next = true;
      chain.then(layer.res.forward.product(work.hidden, next)).add =
          layer.adjust.forward ? next : z;
    }
    z = next;
  }
  if (heads_) chain.then(heads_.product(z, rows.head_terms.from(first_row)));
}

template <class T>
void DeviceBlock<T>::backward(const ChunkEdges<T>& edges, const BlockRows<T>& rows,
                              const Workspace& work, Chain<T>& chain) const {
  const int first_row = edges.chunk.first_centre;
  MatrixView<T> grad_z = work.turns[layers_.size() % 2];
  chain.then(seed_.product(rows.grad_heads.from(first_row), grad_z)).add =
      rows.grad_output.from(first_row);

  for (std::size_t k = layers_.size(); k-- > 0;) {
    const Layer& layer = layers_[k];
    const MatrixView<T> grad_y = k == 0 ? work.neighbors.y : work.hidden;
    Product<T> to_y;
    if (layer.res.backward) {
      to_y = layer.res.backward.product(grad_z, grad_y);
    } else {
      to_y.outputs = layer.base.forward.outputs();
      to_y.output = grad_y;
      to_y.add = grad_z;
    }
    to_y.factor = work.slopes[k];
    to_y.only_feeds_next = k > 0;
    chain.then(to_y);

    const MatrixView<T> grad_input = k == 0 ? rows.grad_input.from(first_row) : work.turns[k % 2];
    if (k == 0 && rows.grad_input.data == nullptr) break;
    Product<T>& to_input = chain.then(layer.base.backward.product(grad_y, grad_input));
    if (k == 0) to_input.add_too = grad_input;
    if (layer.adjust.backward) {
      chain.then(layer.adjust.backward.product(grad_z, grad_input)).add = grad_input;
    } else if (layer.res.backward) {
      to_input.add = grad_z;
    }
    grad_z = grad_input;
  }
  neighbors_.backward(edges, rows.input, rows.grad_input, work.neighbors, chain);
}

template class DeviceBlock<float>;
template class DeviceBlock<double>;

}  // namespace halo::hipnn::gpu
