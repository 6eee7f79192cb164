#include "models/hipnn/cuda/interaction.h"

#include <algorithm>

#include "models/hipnn/formulas/harmonics.h"
#include "models/hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu {
namespace {

/// Appends weight(row, depth), 16 by 16, as `add_products` takes it. The rows g and g + 8 of its
/// sums are then the rows 2 g and 2 g + 1.
template <class T, class Weight>
void append_squares(std::vector<T>& stored, const Weight& weight) {
  for (int k = 0; k < 2 * 32 * kQuad; ++k) {
    const int lane = k / kQuad % 32;
    const int square = k / kQuad / 32;
    stored.push_back(T(weight(lane / 4 * 2 + k % 2, lane % 4 * kQuad + 2 * square + k / 2 % 2)));
  }
}

}  // namespace

template <class T>
NeighborSum<T>::NeighborSum(const DenseKind& kind, const Interaction& layer, bool is_first)
    : is_first_(is_first),
      inputs_(is_first ? layer.self.inputs : padded(layer.self.inputs)),
      sensitivities_(layer, kind.is_fast) {
  const int features = layer.self.outputs;
  const int width = padded(features);
  const int slice = slice_for<T>(width);
  tensors_.l_max = layer.l_max;
  tensors_.width = width;
  tensors_.layout = {components(layer.l_max) - 1, cuda::ceil_div(width, slice), slice};
  if (!is_first && slice > 16) tensors_.layout.cut = round_up(width, slice) - round_up(width, 16);
  tensors_.cusp_reg = T(layer.cusp_reg);
  if (is_first) {
    store_element_weights(layer);
  } else {
    store_table_weights(kind, layer);
  }

  if (layer.reduction == Reduction::invariants) {
    const auto on_invariants = [&](int a, int k) { return layer.mixing_weight(a, k, width); };
    const int values = invariant_count(layer.l_max, layer.n_max) * width;
    mixing_ = Weights<T>(kind, features, values, on_invariants);
    // The group norm takes dE/dJ's mean over the features out, which the weights can do for it.
    const int count = values / width;
    std::vector<double> mean(static_cast<std::size_t>(features) * count);
    for (int a = 0; a < features && layer.group_norm_eps; ++a) {
      for (int k = 0; k < values; ++k)
        mean[a * count + k / width] += on_invariants(a, k) / features;
    }
    unmixing_ = Weights<T>(kind, values, features, [&](int k, int a) {
      return on_invariants(a, k) - mean[a * count + k / width];
    });
    invariants_.n_max = layer.n_max;
    invariants_.features = features;
    invariants_.normalised = layer.group_norm_eps.has_value();
    invariants_.eps = T(layer.group_norm_eps.value_or(0));
  } else if (layer.l_max > 0) {
    const std::vector<double> scales = layer.padded_norm_scales(width);
    norm_scales_ = cuda::DeviceBuffer<T>(std::vector<T>(scales.begin(), scales.end()));
    tensors_.norm_scales = norm_scales_.data();
  }
  if (is_first) return;
  Piece<T> no_senders;  // for which nothing is launched
  no_senders.is_fast = kind.is_fast;
  adds_to_input_ =
      SenderKernels<T>::backward(no_senders, sensitivities_.basis(), tensors_, {{}, q_, {}}, input_,
                                 SenderKernels<T>::kNoAxis, nullptr);
}

template <class T>
void NeighborSum<T>::store_element_weights(const Interaction& layer) {
  const int count = round_up(layer.sensitivities(), kOctet);
  const int width = tensors_.width;
  std::vector<T> forward;
  std::vector<T> backward;
  for (int element = 0; element < inputs_; ++element) {
    for (int k = 0; k < count * width; ++k) {
      forward.push_back(T(layer.weight(k / width, k % width, element)));
      const int quad = k / (kQuad * count);
      backward.push_back(T(layer.weight(k / kQuad % count, kQuad * quad + k % kQuad, element)));
    }
  }
  element_forward_ = cuda::DeviceBuffer<T>(forward);
  element_backward_ = cuda::DeviceBuffer<T>(backward);
}

template <class T>
void NeighborSum<T>::store_table_weights(const DenseKind& kind, const Interaction& layer) {
  const int width = tensors_.width;
  q_ = tensors_.layout;
  q_.rows = layer.sensitivities();
  // Only the gather needs its slices whole.
  if (layer.l_max == 0) q_.cut = q_.slices * q_.slice - width;
  const auto on_z = [&](int k, int b) { return layer.weight(q_.row_at(k), q_.feature_at(k), b); };
  z_to_q_ = Weights<T>(kind, q_.size(), inputs_, on_z);
  q_to_z_ = Weights<T>(kind, inputs_, q_.size(), transposed(on_z));
  // In a wider layer, reading the weights for so few senders would cost more than it saves.
  if (q_.slices == 1 && inputs_ <= 32) store_sender_weights(layer);
  if (layer.l_max == 0) env_ = {layer.sensitivities(), 1, inputs_};
  // Only float32's products with several stages or columns know how.
  skips_rows_ =
      sizeof(T) == 4 && q_.size() > kind.width() && (layer.l_max > 0 || env_.size() > kind.width());
  if (layer.l_max > 0) return;
  if (sizeof(T) == 4 && std::max(inputs_, width) <= EnvProduct<T>::kWidest && q_.rows <= kBand) {
    std::vector<T> weights;
    for (int nu = 0; nu < kBand; ++nu) {
      append_squares(weights, [&](int a, int b) { return layer.weight(nu, a, b); });
    }
    env_weights_ = cuda::DeviceBuffer<T>(weights);
    return;
  }
  env_to_out_ = Weights<T>(kind, width, env_.size(), [&](int a, int k) {
    return layer.weight(env_.row_at(k), a, env_.feature_at(k));
  });
}

template <class T>
void NeighborSum<T>::store_sender_weights(const Interaction& layer) {
  const int pack = q_.slice / kOctet;
  input_.inputs = inputs_;
  input_.words = InputGradient<T>::words_for(std::min(q_.rows, kBand), q_.slice);
  std::vector<T> weights;
  for (int word = 0; word < sensitivities_.basis().bands() * input_.words; ++word) {
    for (int k = 0; k < input_.tiles() * kOctet; ++k) {
      append_squares(weights, [&](int input, int depth) {
        const int value = word % input_.words * kQuad + depth % kQuad;
        const int nu = word / input_.words * kBand + value / pack * kQuad + depth / kQuad;
        return layer.weight(nu, k % kOctet * pack + value % pack, k / kOctet * 16 + input);
      });
    }
  }
  sender_weights_ = cuda::DeviceBuffer<T>(weights);
  input_.weights = sender_weights_.data();
}

template <class T>
Tables<T> NeighborSum<T>::tables(const Piece<T>& piece, const Workspace& work,
                                 const Sliced& layout) const {
  const bool skips = skips_rows_ && piece.graph.list.owned >= kFewAtoms;
  return {{work.tables, layout.size()},
          layout,
          sensitivities_.rows_in_use(skips ? piece.graph.shortest : nullptr)};
}

template <class T>
auto NeighborSum<T>::take_workspace(Arena& arena, int centres, int tables) const -> Workspace {
  Workspace work;
  work.tensors = tensors_;
  work.tensors.scalars = arena.take<T>(centres, tensors_.width);
  work.tensors.higher = arena.take<T>(centres, tensors_.layout.size());
  work.y = mixing_ ? arena.take<T>(centres, tensors_.width) : work.tensors.scalars;
  if (is_first_) work.one_hot = arena.take<T>(centres, padded(inputs_));
  const int env_size = env_to_out_ ? env_.size() : 0;
  work.tables = arena
                    .take<T>(std::max(static_cast<std::size_t>(centres) * env_size,
                                      static_cast<std::size_t>(tables) * q_.size()),
                             1)
                    .data;
  if (mixing_) {
    work.invariants = invariants_;
    work.invariants.value = arena.take<T>(centres, unmixing_.outputs());
    work.invariants.moments = arena.take<T>(centres, 2 * kPaddedInvariants);
  }
  return work;
}

template <class T>
void NeighborSum<T>::find_q(const Piece<T>& piece, const RowList& rows, const MatrixView<T>& z,
                            const Workspace& work, Chain<T>& chain) const {
  const Tables<T> q = tables(piece, work, q_);
  Product<T> step = z_to_q_.product(z.from(rows.first), q.all.from(rows.first));
  step.input_rows = rows.rows;
  step.output_rows = piece.table_of_row == nullptr ? rows.rows : nullptr;
  chain.run_apart(step, rows.count, {q_, q.in_use.from(rows.first), true});
}

template <class T>
void NeighborSum<T>::sum(const Piece<T>& piece, const MatrixView<T>& z, const Workspace& work,
                         Chain<T>& chain) const {
  bool has_invariants = false;
  if (is_first_) {
    has_invariants = FirstLayerKernels<T>::forward(
        piece, sensitivities_.basis(), {inputs_, element_forward_.data(), element_backward_.data()},
        work.tensors, work.invariants, work.one_hot, chain.flush());
  } else if (tensors_.l_max == 0) {
    const Tables<T> env = tables(piece, work, env_);
    EnvsumKernels<T>::sum_environment(piece, sensitivities_.basis(), z, env,
                                      {env_weights_.data(), work.tensors.scalars}, chain.flush());
    if (env_to_out_) {
      chain.start_with(env_to_out_.product(env.all, work.tensors.scalars),
                       {env_, env.in_use.from(piece.chunk.begin)});
    }
  } else {
    find_q(piece, piece.new_tables, z, work, chain);
    GatherKernels<T>::gather(piece, sensitivities_.basis(), tables(piece, work, q_), work.tensors,
                             chain.flush());
  }
  if (mixing_ && !has_invariants) {
    ReductionKernels<T>::reduce_to_invariants(work.tensors, work.invariants, piece, chain.flush());
  }
}

template <class T>
void NeighborSum<T>::mix(const Workspace& work, Chain<T>& chain) const {
  if (mixing_) chain.then(mixing_.product(work.invariants.value, work.y));
}

template <class T>
void NeighborSum<T>::backward(const Piece<T>& piece, const MatrixView<T>& z,
                              const MatrixView<T>& grad_z, const MomentViews<T>& moments,
                              const Workspace& work, Chain<T>& chain) const {
  if (mixing_) chain.then(unmixing_.product(work.y, work.invariants.value));
  if (mixing_ && !(is_first_ && FirstLayerKernels<T>::differentiates(tensors_, invariants_))) {
    ReductionKernels<T>::expand_invariants(work.tensors, work.invariants, piece, chain.flush());
  }
  if (is_first_) {
    FirstLayerKernels<T>::backward(piece.of_senders(), sensitivities_.basis(),
                                   {inputs_, element_forward_.data(), element_backward_.data()},
                                   work.tensors, work.invariants, chain.flush());
    return;
  }

  const RowList& rows = piece.new_tables;
  if (tensors_.l_max == 0) find_q(piece, piece.senders, z, work, chain);
  const auto send_back = [&](int axis, const MatrixView<T>& sums) {
    const Tables<T> q = tables(piece, work, q_);
    InputGradient<T> input = input_;
    input.sums = sums;
    if (SenderKernels<T>::backward(piece, sensitivities_.basis(), work.tensors, q, input, axis,
                                   chain.flush())) {
      return;
    }
    Product<T> step = q_to_z_.product(q.all.from(rows.first), sums.from(rows.first));
    step.add = step.output;
    step.input_rows = piece.table_of_row == nullptr ? rows.rows : nullptr;
    step.output_rows = rows.rows;
    chain.run_apart(step, rows.count, {q_, q.in_use.from(rows.first)});
  };
  send_back(SenderKernels<T>::kNoAxis, grad_z);
  for (int axis = 0; axis < 3; ++axis) {
    if (moments.is_needed[axis]) send_back(axis, moments.along[axis]);
  }
}

template class NeighborSum<float>;
template class NeighborSum<double>;

}  // namespace halo::hipnn::gpu
