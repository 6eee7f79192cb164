// The GPU's memory and kernels. Each call only queues work, so that a piece of a step can be
// recorded as a CUDA graph and replayed.
#include "models/hipnn/backend.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/trace.h"
#include "models/hipnn/cuda/networks.h"
#include "models/hipnn/cuda/storage.h"
#include "models/hipnn/cuda/term_kernels.h"

namespace halo::hipnn {
namespace gpu {
namespace {

template <class T>
class CudaBackend final : public Backend {
 public:
  CudaBackend(const Parameters& parameters, const Settings& settings)
      : parameters_(parameters),
        settings_(settings),
        memory_(cuda::stream_of(settings)),
        networks_(parameters, settings.precision, memory_),
        storage_(parameters, settings, networks_),
        totals_(parameters.members) {}

  const Memory& memory() const override { return memory_; }
  std::size_t memory_bytes() const override { return storage_.bytes(); }

  void set_list(const NeighborList& list) override {
    const TraceScope scope(settings_.trace, "list");
    drop_plan();
    storage_.fit(list);
    if (settings_.trace != nullptr) memory_.wait();
  }

  void submit(const Step& step, const std::vector<Stage>& schedule, Range stages,
              const std::function<void()>& work) override {
    Plan<T>& plan = storage_.plan();
    if (stages.begin == 0 && step.pass != Pass::moment) begin_step(step);
    if (stages.begin > 0 && schedule[stages.begin - 1].ends(StageKind::send_features)) {
      plan.count_ghosts_in_reach(stream());
    }
    const auto all = static_cast<int>(schedule.size());
    const bool replays = stages.size() == all || (step.replays && stages.size() > 0);
    replays ? replay(step, stages, work) : work();
    if (stages.end < all && schedule[stages.end].kind == StageKind::select_rows) {
      plan.find_ghosts_in_reach(graph(), networks_.features(), stream());
    }
  }

  bool can_find_early_edges() const override {
    return storage_.plan().has_parts() && !networks_.finds_edges();
  }

  void find_early_edges(const Step& step) override {
    find_edges_of(step, Part::interior);
    if (starts_with_interior(step))
      run(step, {StageKind::forward, "", 0},
          {Group::none, Group::interior, Group::none, false, Half::sums});
  }

  void find_edges(const Step& step) override {
    find_edges_of(step, step.has_early_edges ? Part::boundary : Part::all);
  }

  // A recording would repeat the signal's number, and a profile times the interior apart.
  bool fills_outbox(const Step& step, int block) const override {
    const Plan<T>& plan = storage_.plan();
    return step.overlap >= Overlap::senders && !step.replays && settings_.trace == nullptr &&
           plan.has_parts() && plan.seeks_ghosts() && networks_.can_fill_outbox(block);
  }

  void run_blocks(const Step& step, const Stage& stage, Part part) override {
    const bool is_boundary = part == Part::boundary;
    if (part == Part::all || !storage_.plan().has_parts() ||
        (is_last_sum(stage) && !splits_last_sums(step))) {
      if (part != Part::interior) run(step, stage, {});
    } else if (is_last_sum(stage)) {
      run_last_sums_part(step, stage, is_boundary);
    } else if (!stage.goes_backward()) {
      run_forward_part(step, stage, is_boundary);
    } else {
      run_backward_part(step, stage, is_boundary);
    }
  }

  void add_head(const Step& step, int head, HeadQuantity quantity, MatrixView<double> per_atom,
                const Share& share) override {
    TermKernels<T>::add_head(job(step, share), networks_.head(head), quantity, per_atom, stream());
  }

  void add_pair_terms(const Step& step, const std::vector<SharedPairTerm>& terms) override {
    if (networks_.adds_pair_terms()) return;
    for (const auto& [term, share] : terms) {
      const auto* coulomb = std::get_if<CoulombTerm>(&term);
      TermJob<T> pairs = job(step, share);
      const double reach = std::visit([](const auto& any) { return any.cutoff; }, term);
      // An atom's shortest edge says nothing of pairs beyond the edges.
      if (reach > network_cutoff(parameters_)) pairs.graph.shortest = nullptr;
      TermKernels<T>::add_pairs(
          pairs, term, coulomb ? potentials(step, coulomb->head) : Potentials<T>{}, stream());
    }
  }

  void add_sums(const Step& step, const FarSums& sums, int charge_head,
                const Share& share) override {
    TermKernels<T>::add_sums(job(step, share), sums, potentials(step, charge_head), stream());
  }

  void add_forces(const Step& /*step*/, Part /*part*/) override {}  // the backward kernels have

  void end_forces(const Step& step) override {
    const NeighborList& list = graph().list;
    storage_.graph().add_forces({0, step.returns_forces ? list.owned : list.rows}, target(step),
                                stream());
  }

  void start_moment(const Step& step) override {
    networks_.moments().replace_gradients(step.direction, [&](auto projection, std::size_t count) {
      project(projection, count, stream());
    });
    cuda::zero(graph().force, graph().list.rows, stream());
  }

  void end_moment(const Step& step) override {
    for (int axis = 0; axis < 3; ++axis) {
      cuda::ForceTarget share = target(step);
      share.scale *= step.direction[axis];
      if (share.scale != 0) storage_.graph().subtract_moment(axis, share, stream());
    }
  }

  Totals totals(const Step& step) override { return totals_.finish(step.request, stream()); }

  Neighborhood edges_within(double cutoff) const override {
    const cuda::GraphView<T> view = graph().within(cutoff);
    Neighborhood edges;
    edges.first = view.first_slot;
    edges.count = view.edge_count;
    edges.row = &view.edge->row;
    edges.separation = &view.edge->d;
    edges.row_stride = edges.separation_stride = sizeof(cuda::Edge<T>);
    edges.scalar = kScalarOf<T>;
    return edges;
  }
  Rows features(int block) const override {
    return as_rows(networks_.features().value(0, block), Device::cuda);
  }
  Rows grad_features(int block) const override {
    Rows sums = as_rows(networks_.features().gradient(0, block), Device::cuda);
    sums.takes_atomics = sizeof(T) == 4;  // in float64, (15) adds plainly
    return sums;
  }
  Rows forces(const Step& /*step*/) const override {
    Rows sums{graph().force, sizeof(cuda::ForceSum<T>) / sizeof(T), kScalarOf<T>, Device::cuda};
    sums.takes_atomics = true;
    return sums;
  }
  MatrixView<double> charges() const override { return networks_.features().charges(); }

 private:
  cudaStream_t stream() const { return memory_.stream; }
  const cuda::GraphView<T>& graph() const { return storage_.graph().view(); }

  void begin_step(const Step& step) {
    totals_.throw_if_faulty();
    storage_.plan().forget_ghosts_in_reach();
    networks_.aim(step.request);
    if (step.pass == Pass::with_moments && !storage_.has_moments()) {
      drop_plan();
      storage_.fit_moments();
    }
    // A list comes without types and positions, so its first step sorts it.
    if (!std::exchange(is_sorted_, true)) storage_.graph().sort(step.atoms, stream());
  }

  void find_edges_of(const Step& step, Part part) {
    if (part != Part::boundary) {
      totals_.begin(step.request, stream());
      networks_.begin(step, storage_.plan().chosen(), stream());
    }
    const cuda::TotalsView totals = totals_.view(step.request);
    if (networks_.finds_edges()) {
      storage_.graph().find_sites(step.atoms, totals, stream());
    } else {
      storage_.graph().find_edges(step.atoms, network_cutoff(parameters_), totals, stream(), part);
    }
  }

  void replay(const Step& step, Range stages, const std::function<void()>& work) {
    // Only the requests of MD come often enough to be worth recording.
    const Request& request = step.request;
    const bool is_routine =
        request.member == Request::kMean && request.outputs.empty() && step.plan != 0;
    if (!is_routine || settings_.trace != nullptr) return work();
    const auto address = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data); };
    const Tallies& tallies = request.tallies;
    const Vec3<double> only = request.moment_direction.value_or(Vec3<double>{});
    const auto bits = [](double value) { return std::hash<double>()(value); };
    cuda::Replay::Key key{lists_,
                          step.returns_forces,
                          step.has_early_edges,
                          step.plan,
                          bits(only.x),
                          bits(only.y),
                          bits(only.z),
                          static_cast<std::uintptr_t>(stages.end),
                          address(step.atoms.x),
                          address(step.atoms.type),
                          address(step.atoms.element_of_type),
                          address(tallies.force),
                          address(tallies.energy),
                          address(tallies.virial),
                          address(tallies.centroid_virial)};
    storage_.plan().add_to_key(key);
    cuda::Replay& replay = replays_[{stages.begin, request.totals, tallies.are_per_atom(),
                                     step.pass, step.axis, request.quantity, step.overlap}];
    // A list may see only one step with per-atom tallies, and the first allocates the moments.
    // In a large system the GPU would wait for the recording of a list's first step.
    const bool is_large = graph().list.owned >= kFewAtoms;
    if ((tallies.are_per_atom() || is_large) && !replay.comes_again(key)) return work();
    replay.run(key, memory_.stream, recorder_, work);
  }

  void run(const Step& step, const Stage& stage, const Portion& portion) {
    Piece<T> whole;
    whole.graph = graph();
    if (step.pass != Pass::moment) whole.target = target(step);
    whole.outbox = step.outbox;
    whole.is_fast = settings_.precision == Precision::fast;
    networks_.run(step, stage, portion, storage_.plan(), whole, storage_.workspace(), stream());
  }

  static bool is_last_sum(const Stage& stage) { return stage.block == 0 && stage.goes_backward(); }

  static bool splits_last_sums(const Step& step) {
    return step.overlap > Overlap::none && step.returns_forces;
  }
  /// Whether the interior has made its first sums before the ghosts' positions came.
  bool starts_with_interior(const Step& step) const {
    return step.has_early_edges && step.overlap >= Overlap::boundary &&
           deepest_network(parameters_) > 1;
  }
  /// Whether a block's interior has gone forward before the ghosts' features came.
  bool advances_interior(const Step& step, int block) const {
    return step.overlap == Overlap::full && block > 0 && block + 1 == deepest_network(parameters_);
  }
  Group centres_left(const Step& step, const Stage& stage) const {
    return stage.goes_forward() && advances_interior(step, stage.block) ? Group::boundary
                                                                        : Group::all;
  }

  /// While the features travel, the next block makes the Q of the owned atoms.
  void run_forward_part(const Step& step, const Stage& stage, bool is_boundary) {
    const int block = stage.block + 1;
    const bool is_last = block == deepest_network(parameters_);
    const bool splits = step.overlap >= Overlap::boundary && !is_last;
    if (is_boundary) {
      return run(step, stage,
                 {Group::ghosts, splits ? Group::boundary : centres_left(step, stage)});
    }
    const Half left =
        stage.block == 0 && starts_with_interior(step) ? Half::dense_layers : Half::both;
    if (splits) run(step, stage, {Group::none, Group::interior, Group::none, true, left});
    if (is_last) return;
    Stage next{StageKind::forward, stage.name, block};
    run(step, next, {Group::owned, Group::none});
    if (!advances_interior(step, block)) return;
    if (block == straight_block(parameters_)) next.kind = StageKind::forward_backward;
    run(step, next, {Group::none, Group::interior, Group::none});
  }

  /// The ghosts' gradients leave before those of the owned atoms are summed.
  void run_backward_part(const Step& step, const Stage& stage, bool is_boundary) {
    if (step.outbox.rows != nullptr) {
      if (is_boundary)
        run(step, stage, {Group::ghosts, centres_left(step, stage), Group::ghosts_first});
      return;
    }
    const bool splits = step.overlap >= Overlap::senders;
    if (is_boundary) {
      return run(step, stage,
                 {Group::ghosts, centres_left(step, stage), splits ? Group::ghosts : Group::all});
    }
    const Stage back{StageKind::backward, stage.name, stage.block};
    run(step, back, {Group::owned, Group::none, splits ? Group::owned : Group::none});
  }

  /// The ghosts' forces leave before the interior's edges go backward.
  void run_last_sums_part(const Step& step, const Stage& stage, bool is_boundary) {
    if (is_boundary) return run(step, stage, {Group::none, Group::all, Group::boundary});
    run(step, stage, {Group::none, Group::none, Group::interior, true});
  }

  void drop_plan() {
    memory_.wait();  // a fault must come out while its atoms' indices still mean something
    totals_.throw_if_faulty();
    ++lists_;
    is_sorted_ = false;
  }

  cuda::ForceTarget target(const Step& step) const {
    return {step.request.tallies, totals_.view(step.request), step.weight};
  }

  Potentials<T> potentials(const Step& step, int charge_head) const {
    const MatrixView<T> grad_charges = networks_.grad_charges(charge_head);
    return {grad_charges, networks_.moments().of(grad_charges, step.pass)};
  }

  TermJob<T> job(const Step& step, const Share& share) const {
    return {graph(), step.atoms, step.request.tallies, totals_.view(step.request), share};
  }

  const Parameters& parameters_;
  Settings settings_;
  cuda::GpuMemory memory_;  ///< its stream is the recorder's while a replay is recorded
  Networks<T> networks_;
  Storage<T> storage_;
  cuda::DeviceTotals totals_;
  cuda::Stream recorder_;
  /// By first stage, by whether there are totals and per-atom tallies, and by what `Step` says.
  std::map<std::tuple<int, bool, bool, Pass, int, Quantity, Overlap>, cuda::Replay> replays_;
  std::uintptr_t lists_ = 0;
  bool is_sorted_ = false;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Backend> make_cuda_backend(const Parameters& parameters, const Settings& settings) {
  if (settings.precision != Precision::float64) {
    return std::make_unique<gpu::CudaBackend<float>>(parameters, settings);
  }
  return std::make_unique<gpu::CudaBackend<double>>(parameters, settings);
}

}  // namespace halo::hipnn
