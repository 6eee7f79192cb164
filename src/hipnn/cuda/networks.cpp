#include "hipnn/cuda/networks.h"

#include <algorithm>

#include "hipnn/extent.h"

namespace halo::hipnn::gpu {

template <class T>
Networks<T>::Networks(const Parameters& parameters)
    : nets_(parameters.networks.size()), widths_(std::max(1, deepest_network(parameters))) {
  struct Source {
    const Head* head;
    bool is_energy;
  };
  std::vector<std::vector<Source>> sources(nets_.size());
  const auto add_head = [&](const Head& head, int member, bool is_energy, bool offset_is_a_term) {
    Net& net = nets_[head.network];
    net.member = member;
    sources[head.network].push_back({&head, is_energy});
    heads_.push_back({head.network, net.heads++, offset_is_a_term,
                      cuda::DeviceBuffer<double>(head.offset),
                      cuda::DeviceBuffer<double>(head.bias)});
  };
  for (const EnergyHead& energy : parameters.energy_heads) {
    add_head(energy.head, energy.member, true, energy.offset_is_a_term);
  }
  for (const ChargeHead& charge : parameters.charge_heads) {
    add_head(charge.head, charge.member, false, true);
  }
  for (const Coulomb& coulomb : parameters.coulombs) {
    nets_[parameters.charge_heads[coulomb.charges].head.network].has_head_gradients = true;
  }

  widths_[0] = padded(static_cast<int>(parameters.elements.size()));  // one for all networks
  for (std::size_t n = 0; n < nets_.size(); ++n) {
    const Network& network = parameters.networks[n];
    Net& net = nets_[n];
    net.activation = network.activation;
    net.stream = std::make_unique<cuda::Stream>();
    for (std::size_t b = 0; b < network.blocks.size(); ++b) {
      std::vector<BlockHead> heads;
      for (const Source& source : sources[n])
        heads.push_back({&source.head->weight[b], source.is_energy});
      net.blocks.emplace_back(network.blocks[b], b == 0, heads, net.has_head_gradients);
      net.columns.push_back(b == 0 ? 0 : widths_[b]);
      if (b > 0) widths_[b] += padded(network.blocks[b - 1].outputs);
    }
  }
}

template <class T>
void Networks<T>::take_rows(Arena& arena, const NeighborList& list) {
  owned_ = list.owned;
  rows_ = list.rows;
  inputs_ = {arena.take<T>(owned_, widths_[0])};
  grad_inputs_ = {MatrixView<T>{}};
  for (std::size_t block = 1; block < widths_.size(); ++block) {
    inputs_.push_back(arena.take<T>(rows_, widths_[block]));
    grad_inputs_.push_back(arena.take<T>(rows_, widths_[block]));
  }
  for (Net& net : nets_) {
    net.head_terms = arena.take<T>(net.blocks.size() * owned_, padded(net.heads));
    if (net.has_head_gradients) net.grad_heads = arena.take<T>(owned_, padded(net.heads));
  }
}

template <class T>
std::size_t Networks<T>::workspace_bytes(const Plan& plan) const {
  std::size_t bytes = 0;
  for (const cuda::Chunk& chunk : plan.chunks) {
    Arena arena;
    for (const Net& net : nets_) {
      for (const DeviceBlock<T>& block : net.blocks) {
        if (!plan.keeps_workspaces) arena = Arena();
        block.take_workspace(arena, chunk);
        bytes = std::max(bytes, arena.bytes());
      }
    }
  }
  return bytes;
}

template <class T>
BlockRows<T> Networks<T>::rows_of(const Net& net, int block) const {
  const auto part = [&](const std::vector<MatrixView<T>>& all, int b) {
    return b < static_cast<int>(net.blocks.size()) ? all[b].from(0, net.columns[b])
                                                   : MatrixView<T>{};
  };
  return {part(inputs_, block),
          part(grad_inputs_, block),
          part(inputs_, block + 1),
          part(grad_inputs_, block + 1),
          net.head_terms.from(std::int64_t{block} * owned_),
          net.grad_heads};
}

template <class T>
void Networks<T>::encode(const Atoms& atoms, MemberWeights weights, cudaStream_t stream) const {
  OneHotKernels<T>::encode(atoms, owned_, inputs_[0], stream);
  for (const Net& net : nets_) {
    if (net.has_head_gradients && net.is_in_use(weights)) {
      cuda::zero(net.grad_heads.data, std::size_t(owned_) * net.grad_heads.stride, stream);
    }
  }
}

template <class T>
void Networks<T>::run(const Stage& stage, const Plan& plan, ChunkEdges<T> edges, char* workspace,
                      MemberWeights weights, cudaStream_t stream) const {
  const bool goes_backward = stage.kind != StageKind::forward;
  const bool goes_forward = stage.kind != StageKind::backward || !plan.keeps_workspaces;
  if (goes_backward && stage.block > 0) {
    cuda::zero(grad_inputs_[stage.block].data, std::size_t(rows_) * widths_[stage.block], stream);
  }

  // Networks with workspaces of their own run side by side, which fills the GPU in a small system.
  const bool branches = plan.keeps_workspaces && nets_.size() > 1;
  std::vector<const cuda::Stream*> started;
  for (const cuda::Chunk& chunk : plan.chunks) {
    edges.chunk = chunk;
    Arena arena(workspace);
    for (const Net& net : nets_) {
      for (int b = 0; b < static_cast<int>(net.blocks.size()); ++b) {
        if (!plan.keeps_workspaces) arena = Arena(workspace);
        const auto work = net.blocks[b].take_workspace(arena, chunk);
        if (b != stage.block || !net.is_in_use(weights)) continue;
        if (branches) started.emplace_back(net.stream.get())->follow(stream);
        Chain<T> chain(chunk.centres, net.activation, branches ? net.stream->get() : stream);
        if (goes_forward) net.blocks[b].forward(edges, rows_of(net, b), work, chain);
        if (goes_backward) net.blocks[b].backward(edges, rows_of(net, b), work, chain);
        chain.flush();
      }
    }
  }
  for (const cuda::Stream* branch : started) branch->join(stream);
}

template <class T>
HeadView<T> Networks<T>::head(int index) const {
  const DeviceHead& head = heads_[index];
  const Net& net = nets_[head.network];
  return {owned_,
          static_cast<int>(net.blocks.size()),
          net.head_terms.from(0, head.column),
          head.offset.data(),
          head.bias.data(),
          head.offset_is_a_term};
}

template <class T>
MatrixView<T> Networks<T>::grad_head(int index) const {
  return nets_[heads_[index].network].grad_heads.from(0, heads_[index].column);
}

template class Networks<float>;
template class Networks<double>;

}  // namespace halo::hipnn::gpu
