#include "models/hipnn/cuda/fused/block.h"

#include <algorithm>

namespace halo::hipnn::gpu {
namespace {

using fused::Shape;

Shape shape_of(const BlockRole& role) {
  const Block& block = role.block();
  const Interaction& layer = block.interaction;
  Shape shape;
  shape.l_max = layer.l_max;
  shape.has_invariants = layer.reduction == Reduction::invariants;
  shape.has_group_norm = shape.has_invariants && layer.group_norm_eps.has_value();
  shape.has_resnet = block.wrapping.res.has_value();
  shape.elements = layer.self.inputs;
  shape.features = layer.self.outputs;
  shape.outputs = padded(block.outputs);
  shape.octets = cuda::ceil_div(layer.sensitivities(), kOctet);
  int widest = shape.features;
  for (const AtomLayer& atom_layer : block.atom_layers) {
    widest = std::max(widest, atom_layer.base.outputs);
    shape.has_resnet = shape.has_resnet || atom_layer.wrapping.res;
  }
  shape.tiles = cuda::ceil_div(widest, kOctet);
  shape.hidden_tiles = (1 + static_cast<int>(block.atom_layers.size())) * shape.tiles;
  shape.output_tiles = role.network.blocks.size() > 1 ? cuda::ceil_div(block.outputs, kOctet) : 0;
  shape.head_tiles = cuda::ceil_div(static_cast<int>(role.heads.size()), kOctet);
  return shape;
}

/// Beyond these limits the separate kernels were faster on an H100. Within them, a warp's shared
/// memory is under 51 kB, which every GPU from sm_80 on has.
bool fusing_pays(const Shape& shape, bool goes_straight_back) {
  // The results then pass through memory anyway, and only the runs of elements cost less here.
  if (!goes_straight_back && (shape.elements < 3 || shape.tiles > 4)) return false;
  // Wider tensors leave room for too few warps.
  if (shape.tiles > (shape.l_max == 3 ? 6 : 8) || shape.all_tiles() > 64) return false;
  // Multiplied out, the weights grow with the square of the layers.
  const int squares = shape.hidden_tiles * (shape.hidden_tiles - shape.tiles) / 2;
  return squares <= 150 + 50 * std::min(shape.elements, 8);
}

/// A longer term has pairs at most atoms, and a kernel of its own is faster.
bool has_only_walls(const Parameters& parameters, double cutoff) {
  const std::vector<Repulsion>& repulsions = parameters.repulsions;
  if (parameters.members > 1 || parameters.networks.size() > 1 || repulsions.size() > 1)
    return false;
  if (!repulsions.empty() && repulsions[0].kind != RepulsionKind::polynomial) return false;
  const double reach = pair_term_cutoff(parameters);
  return parameters.coulombs.empty() && reach > 0 && reach < 0.6 * cutoff;
}

}  // namespace

std::optional<FusedBlock> FusedBlock::make(const BlockRole& role, Precision precision) {
  if (role.index > 0 || precision == Precision::float64) return {};
  const Shape shape = shape_of(role);
  if (!fusing_pays(shape, straight_block(role.parameters) == 0)) return {};
  return FusedBlock(shape, role, precision);
}

FusedBlock::FusedBlock(const Shape& shape, const BlockRole& role, Precision precision)
    : shape_(shape),
      activation_(role.network.activation),
      sensitivities_(role.block().interaction, precision == Precision::fast),
      weights_(shape, role),
      goes_straight_back_(straight_block(role.parameters) == 0),
      finds_edges_(goes_straight_back_ && role.parameters.networks.size() == 1),
      has_charges_(!role.parameters.coulombs.empty()),
      cutoff_(role.block().interaction.envelope.cutoff) {
  if (has_only_walls(role.parameters, cutoff_)) take_walls(role.parameters);
}

void FusedBlock::take_walls(const Parameters& parameters) {
  const auto keep = [&](const std::vector<double>& table) {
    return wall_tables_.emplace_back(table).data();
  };
  const int elements = shape_.elements;
  if (parameters.zbl)
    walls_.zbl = {*parameters.zbl, parameters.zbl->outer, keep(nuclear_charges(parameters))};
  std::vector<double> reach(static_cast<std::size_t>(elements) * elements, walls_.zbl.cutoff);
  for (const Repulsion& term : parameters.repulsions) {
    walls_.repulsion = {term.kind,           term.cutoff,      term.power,
                        keep(term.strength), keep(term.shape), elements};
    for (int k = 0; k < elements * elements; ++k) {
      const double either =
          std::max(term.shape[k], term.shape[k % elements * elements + k / elements]);
      reach[k] = std::max(reach[k], std::min(either, term.cutoff));
    }
  }
  std::vector<float> squares;
  for (const double r : reach)
    squares.push_back(static_cast<float>(r * r * (1 + 1e-5)));  // an edge is rounded
  wall_reach_ = cuda::DeviceBuffer<float>(squares);
  walls_.cutoff = pair_term_cutoff(parameters);
  walls_.reach_squared = wall_reach_.data();
}

void FusedBlock::run(const Step& step, const Stage& stage, const Piece<float>& piece,
                     const BlockRows<float>& rows, const MatrixView<float>& saved,
                     cudaStream_t stream) const {
  const Request& request = step.request;
  fused::Job job;
  job.terms = {
      piece.graph, step.atoms, request.tallies, piece.target.totals, {step.weight, {0, 1}}};
  job.target = piece.target;
  job.centres = stage.goes_backward() ? piece.senders : piece.centres;
  job.basis = sensitivities_.basis();
  job.activation = activation_;
  job.shape = shape_;
  job.weights = weights_.view(step);
  if (finds_edges_) job.cutoff_squared = cutoff_ * cutoff_;
  if (request.quantity == Quantity::energy && stage.goes_forward()) job.walls = walls_;

  job.goes_forward = stage.goes_forward() || saved.data == nullptr;
  job.goes_backward = stage.goes_backward();
  job.is_beside = piece.follows_boundary;
  job.saved = saved;
  job.first_saved = piece.chunk.begin;
  job.rows = rows;
  const bool reads_heads = has_charges_ || request.totals || request.tallies.energy != nullptr ||
                           !request.outputs.empty();
  if (!stage.goes_forward()) job.rows.output = {};
  if (!stage.goes_forward() || !reads_heads) job.rows.head_terms = {};
  fused::launch_block(job, stream);
}

}  // namespace halo::hipnn::gpu
