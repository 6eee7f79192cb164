#include "hipnn/cuda/interaction.h"

#include <algorithm>

#include "hipnn/formulas/harmonics.h"
#include "hipnn/formulas/invariants.h"

namespace halo::hipnn::gpu {
namespace {

template <class T>
const int* sender_rows(const ChunkEdges<T>& edges) {
  return edges.senders.row + edges.chunk.first_sender;
}

}  // namespace

template <class T>
NeighborSum<T>::NeighborSum(const Interaction& layer, bool is_first)
    : is_first_(is_first),
      l_max_(layer.l_max),
      inputs_(is_first ? layer.self.inputs : padded(layer.self.inputs)),
      width_(padded(layer.self.outputs)),
      sensitivities_(layer),
      cusp_reg_(T(layer.cusp_reg)) {
  const int count = sensitivities_.count();
  const auto on_env = [&](int a, int k) {
    return is_first ? layer.weight(k % count, a, k / count)
                    : layer.weight(k / inputs_, a, k % inputs_);
  };
  const auto on_z = [&](int k, int b) { return layer.weight(k / width_, k % width_, b); };
  if (!stores_messages()) env_to_out_ = Weights<T>(width_, count * inputs_, on_env);
  if (is_first) {
    out_to_env_ = Weights<T>(count * inputs_, width_, transposed(on_env));
  } else {
    z_to_q_ = Weights<T>(count * width_, inputs_, on_z);
    q_to_z_ = Weights<T>(inputs_, count * width_, transposed(on_z));
  }

  const int features = layer.self.outputs;
  if (layer.reduction == Reduction::invariants) {
    const auto on_invariants = [&](int a, int k) { return layer.mixing_weight(a, k, width_); };
    const int values = invariant_count(l_max_, layer.n_max) * width_;
    mixing_ = Weights<T>(features, values, on_invariants, layer.mixing.bias);
    unmixing_ = Weights<T>(values, features, transposed(on_invariants));
    invariants_.n_max = layer.n_max;
    invariants_.features = features;
    invariants_.normalised = layer.group_norm_eps.has_value();
    invariants_.eps = T(layer.group_norm_eps.value_or(0));
  } else if (has_norms()) {
    const std::vector<double> scales = layer.padded_norm_scales(width_);
    norm_scales_ = cuda::DeviceBuffer<T>(std::vector<T>(scales.begin(), scales.end()));
  }
}

template <class T>
auto NeighborSum<T>::take_workspace(Arena& arena, const cuda::Chunk& chunk) const -> Workspace {
  const std::size_t tensor_rows = static_cast<std::size_t>(chunk.centres) * components(l_max_);
  const std::size_t env_size = stores_messages() ? 0 : tensor_rows * inputs_;
  const std::size_t q_size = is_first_ ? 0 : static_cast<std::size_t>(chunk.senders) * width_;
  Workspace work;
  work.y = arena.take<T>(chunk.centres, width_);
  work.table = arena.take<T>(std::max(env_size, q_size), sensitivities_.count());
  work.w = arena.take<T>(stores_messages() ? chunk.slots : 0, width_);
  // A plain scalar layer's `out` is its result.
  T* out = has_norms() || has_invariants() ? arena.take<T>(tensor_rows, width_).data : work.y.data;
  work.tensors = {l_max_, width_, out, norm_scales_.data(), cusp_reg_, work.y};
  if (has_invariants()) {
    work.invariants = invariants_;
    work.invariants.value = arena.take<T>(chunk.centres, unmixing_.outputs());
    work.invariants.grad_value = arena.take<T>(chunk.centres, unmixing_.outputs());
    work.invariants.inverse_deviation = arena.take<T>(chunk.centres, kInvariantRows);
  }
  return work;
}

template <class T>
void NeighborSum<T>::apply_to_components(const Product<T>& step, int centres,
                                         Chain<T>& chain) const {
  if (l_max_ == 0) {
    chain.then(step);
  } else {
    launch_chain<T>({step}, centres * components(l_max_), {}, chain.flush());
  }
}

template <class T>
void NeighborSum<T>::find_q(const ChunkEdges<T>& edges, const MatrixView<T>& z,
                            const Workspace& work, cudaStream_t stream) const {
  Product<T> step = z_to_q_.product(z, {work.table.data, z_to_q_.outputs()});
  step.input_rows = sender_rows(edges);
  launch_chain<T>({step}, edges.chunk.senders, {}, stream);
}

template <class T>
void NeighborSum<T>::forward(const ChunkEdges<T>& edges, const MatrixView<T>& z,
                             const Workspace& work, Chain<T>& chain) const {
  const int centres = edges.chunk.centres;
  T* const table = work.table.data;
  if (stores_messages()) {
    find_q(edges, z, work, chain.flush());
    RadialKernels<T>::send_messages(edges, sensitivities_, table, work.w, chain.flush());
    AngularKernels<T>::gather(edges, work.w.data, work.tensors, chain.flush());
  } else {
    if (is_first_) {
      OneHotKernels<T>::sum_environment(edges, sensitivities_, l_max_, inputs_, table,
                                        chain.flush());
    } else {
      RadialKernels<T>::sum_environment(edges, sensitivities_, z, inputs_, table, chain.flush());
    }
    const MatrixView<T> env{table, sensitivities_.count() * inputs_};
    apply_to_components(env_to_out_.product(env, out_rows(work)), centres, chain);
    if (has_norms()) ReductionKernels<T>::reduce_by_norms(work.tensors, centres, chain.flush());
  }
  if (has_invariants()) {
    ReductionKernels<T>::reduce_to_invariants(work.tensors, work.invariants, centres,
                                              chain.flush());
    chain.then(mixing_.product(work.invariants.value, work.y));
  }
}

template <class T>
void NeighborSum<T>::backward(const ChunkEdges<T>& edges, const MatrixView<T>& z,
                              const MatrixView<T>& grad_z, const Workspace& work,
                              Chain<T>& chain) const {
  const int centres = edges.chunk.centres;
  T* const table = work.table.data;
  if (has_invariants()) {
    chain.then(unmixing_.product(work.y, work.invariants.grad_value));
    ReductionKernels<T>::expand_invariants(work.tensors, work.invariants, centres, chain.flush());
  }
  if (is_first_) {
    if (has_norms()) ReductionKernels<T>::expand_by_norms(work.tensors, centres, chain.flush());
    const MatrixView<T> grad_env{table, out_to_env_.outputs()};
    apply_to_components(out_to_env_.product(out_rows(work), grad_env), centres, chain);
    OneHotKernels<T>::differentiate(edges, sensitivities_, l_max_, inputs_, table, chain.flush());
    return;
  }

  cudaStream_t stream = chain.flush();
  if (stores_messages()) {
    AngularKernels<T>::gather_backward(edges, work.w.data, work.tensors, stream);
    RadialKernels<T>::send_messages_backward(edges, sensitivities_, work.w, false, width_, table,
                                             stream);
  } else {
    find_q(edges, z, work, stream);
    RadialKernels<T>::send_messages_backward(edges, sensitivities_, out_rows(work), true, width_,
                                             table, stream);
  }
  Product<T> step = q_to_z_.product({table, z_to_q_.outputs()}, grad_z);
  step.add = grad_z;
  step.output_rows = sender_rows(edges);
  launch_chain<T>({step}, edges.chunk.senders, {}, stream);
}

template class NeighborSum<float>;
template class NeighborSum<double>;

}  // namespace halo::hipnn::gpu
