#include "models/hipnn/cuda/networks.h"

#include <algorithm>
#include <utility>

namespace halo::hipnn::gpu {
namespace {

template <class T>
void clear(const MatrixView<T>& whole, std::size_t rows, cudaStream_t stream) {
  cuda::zero(whole.data, rows * whole.stride, stream);
}

}  // namespace

template <class T>
Networks<T>::Networks(const Parameters& parameters, Precision precision, const Memory& memory)
    : parameters_(parameters),
      nets_(parameters.networks.size()),
      features_(parameters, deepest_network(parameters) - 1, kQuad),
      moments_(memory) {
  for (const HeadRole& role : all_heads(parameters)) {
    const Head& head = *role.head;
    std::vector<HeadRole>& siblings = nets_[head.network].heads;
    heads_.push_back({head.network, static_cast<int>(siblings.size()),
                      cuda::DeviceBuffer<double>(head.offset),
                      cuda::DeviceBuffer<double>(head.bias)});
    siblings.push_back(role);
  }
  for (const Coulomb& coulomb : parameters.coulombs) {
    nets_[parameters.charge_heads[coulomb.charges].head.network].feeds_coulomb = true;
  }
  for (std::size_t n = 0; n < nets_.size(); ++n) {
    const Network& network = parameters.networks[n];
    Net& net = nets_[n];
    for (int b = 0; b < static_cast<int>(network.blocks.size()); ++b) {
      net.blocks.emplace_back(BlockRole{parameters, network, b, net.heads, net.feeds_coulomb},
                              precision);
    }
  }
}

template <class T>
std::size_t Networks<T>::take_rows(Arena arena, const NeighborList& list) {
  list_ = list;
  features_.take(arena, list);
  for (Net& net : nets_) {
    net.blocks[0].choose_kernels(list.owned);
    const int heads = padded(static_cast<int>(net.heads.size()));
    net.head_terms = arena.take<T>(net.blocks.size() * list.owned, heads);
    if (net.feeds_coulomb) net.grad_heads = arena.take<T>(list.owned, heads);
  }
  return arena.bytes();
}

template <class T>
std::size_t Networks<T>::workspace_bytes(const Cut& cut) const {
  std::size_t bytes = 0;
  for (const Chunk& chunk : cut.chunks) {
    Arena arena;
    for (const Net& net : nets_) {
      for (const DeviceBlock<T>& block : net.blocks) {
        if (!cut.keeps_workspaces) arena = Arena();
        block.take_workspace(arena, chunk.centres.size(), chunk.senders);
        bytes = std::max(bytes, arena.bytes());
      }
    }
  }
  return bytes;
}

template <class T>
BlockRows<T> Networks<T>::rows_of(const Step& step, int network, int block) const {
  const Net& net = nets_[network];
  BlockRows<T> rows{
      {}, {}, {}, {}, net.head_terms.from(std::int64_t{block} * list_.owned), net.grad_heads, {}};
  if (block > 0) {
    rows.input = features_.value(network, block - 1);
    rows.grad_input = features_.gradient(network, block - 1);
    rows.moments = moments_.of(rows.grad_input, step.pass);
  }
  if (block + 1 < static_cast<int>(net.blocks.size())) {
    rows.output = features_.value(network, block);
    rows.grad_output = features_.gradient(network, block);
  }
  return rows;
}

template <class T>
std::vector<Moments::Gradient> Networks<T>::gradients() const {
  std::vector<Moments::Gradient> all = features_.gradients();
  for (const Net& net : nets_) all.emplace_back(net.grad_heads, list_.owned);
  return all;
}

template <class T>
void Networks<T>::begin(const Step& step, const Cut& cut, cudaStream_t stream) {
  for (int block = 1; block < deepest_network(parameters_) && !sets_gradients(cut); ++block) {
    clear(features_.gradient(0, block - 1), list_.rows, stream);
  }
  for (const Net& net : nets_) clear(net.grad_heads, list_.owned, stream);
  if (step.pass != Pass::plain) moments_.reset(gradients());
}

template <class T>
void Networks<T>::run(const Step& step, const Stage& stage, const Portion& portion,
                      const Plan<T>& plan, const Piece<T>& whole, char* workspace,
                      cudaStream_t stream) const {
  const Cut& cut = plan.chosen();
  // Networks with workspaces of their own run side by side, which fills the GPU in a small system.
  const bool branches = cut.keeps_workspaces && nets_.size() > 1;
  std::vector<const cuda::Stream*> started;
  for (const Chunk& chunk : cut.chunks) {
    Piece<T> piece = plan.piece(whole, chunk, stage.block, portion, stream);
    Arena arena(workspace);
    for (int n = 0; n < static_cast<int>(nets_.size()); ++n) {
      const Net& net = nets_[n];
      const Network& network = parameters_.networks[n];
      for (int b = 0; b < static_cast<int>(net.blocks.size()); ++b) {
        const DeviceBlock<T>& block = net.blocks[b];
        if (!cut.keeps_workspaces) arena = Arena(workspace);
        const auto work = block.take_workspace(arena, chunk.centres.size(), chunk.senders);
        if (b != stage.block || !step.uses_network[n]) continue;
        if (branches) started.emplace_back(&net.stream)->follow(stream);
        Chain<T> chain(block.dense_kind(), piece.centres.count, piece.centres.rows,
                       network.activation, branches ? net.stream.get() : stream);
        piece.graph = whole.graph.within(network.blocks[b].interaction.envelope.cutoff);
        BlockRows<T> rows = rows_of(step, n, b);
        rows.sets_grad_input = step.pass != Pass::moment && sets_gradients(cut);
        block.run(step, stage, cut.keeps_workspaces, piece, rows, work, chain);
      }
    }
  }
  for (const cuda::Stream* branch : started) branch->join(stream);
}

template <class T>
HeadView<T> Networks<T>::head(int index) const {
  const DeviceHead& head = heads_[index];
  const Net& net = nets_[head.network];
  return {static_cast<int>(net.blocks.size()), net.head_terms.from(0, head.column),
          head.offset.data(), head.bias.data(), net.heads[head.column].offset_is_a_term};
}

template <class T>
MatrixView<T> Networks<T>::grad_charges(int charge_head) const {
  const DeviceHead& head = heads_[parameters_.energy_heads.size() + charge_head];
  return nets_[head.network].grad_heads.from(0, head.column);
}

template class Networks<float>;
template class Networks<double>;

}  // namespace halo::hipnn::gpu
