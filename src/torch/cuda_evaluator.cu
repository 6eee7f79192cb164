// Everything stays on the GPU. The host waits once a step, for the number of edges.
#include <limits>
#include <string>
#include <utility>

#include <cub/block/block_scan.cuh>

#include "core/cuda/edge_tally.cuh"
#include "core/error.h"
#include "core/trace.h"
#include "torch/evaluators.h"

namespace halo::torch_model {
namespace {

using namespace cuda;

/// What kernels tell the host, through pinned memory.
struct Status {
  int edges;
  int hidden;  ///< owned atoms that the model must not see
};

constexpr int kScanThreads = 1024;
constexpr int kAtomsPerWarp = 2;

/// Writes the model's `species`, [rows], and counts in `hidden` the owned atoms that have none.
/// A thread for each row.
__global__ void write_species(NeighborList list, Atoms atoms, std::int64_t* species, int* hidden) {
  const std::int64_t row = thread_in_grid();
  if (row >= list.rows) return;
  const int value = species_of(atoms.element(list.atom_in(row)), row < list.owned);
  species[row] = value;
  if (value < 0) atomicAdd(hidden, 1);
}

/// first_edge[i] = sum of edge_count below i. It also reports the total and `hidden` in `status`,
/// and clears `hidden`. It is one thread block, which takes the atoms in tiles, because a scan by
/// the whole GPU and the report would be three launches in every step.
__global__ void __launch_bounds__(kScanThreads)
    number_edges(const int* __restrict__ edge_count, int owned, int* __restrict__ first_edge,
                 int* hidden, Status* status) {
  constexpr int kAtomsPerThread = 4;
  using Scan = cub::BlockScan<int, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scratch;
  int edges = 0;
  for (int tile = 0; tile < owned; tile += kScanThreads * kAtomsPerThread) {
    const int first = tile + static_cast<int>(threadIdx.x) * kAtomsPerThread;
    int sums[kAtomsPerThread];
    for (int k = 0; k < kAtomsPerThread; ++k)
      sums[k] = first + k < owned ? edge_count[first + k] : 0;
    int in_tile = 0;
    Scan(scratch).ExclusiveSum(sums, sums, in_tile);
    for (int k = 0; k < kAtomsPerThread; ++k) {
      if (first + k < owned) first_edge[first + k] = edges + sums[k];
    }
    edges += in_tile;
    __syncthreads();  // before `scratch` is used again
  }
  if (threadIdx.x == 0) {
    *status = {edges, *hidden};
    *hidden = 0;
  }
}

/// Writes the model's edges: the rows of their ends, and their vectors scale d, without the gaps
/// between the centres' slots. A warp for each owned atom and a lane for each edge; one more warp
/// does `write_padding`.
template <class T>
__global__ void write_edges(GraphView<T> graph, const int* first_edge, Inputs inputs, T scale,
                            double model_cutoff) {
  const int i = warp_in_grid();
  if (i == inputs.owned && lane_index() == 0) write_padding<T>(inputs, model_cutoff);
  if (i >= inputs.owned) return;
  for (int k = lane_index(); k < graph.edge_count[i]; k += kWarp) {
    const Edge<T> edge = graph.edge[graph.first_slot[i] + k];
    write_edge<T>(inputs, first_edge[i] + k, i, edge.row,
                  {scale * edge.d.x, scale * edge.d.y, scale * edge.d.z});
  }
}

/// Turns the gradients [edges][3] into forces and virials. A warp for each `kAtomsPerWarp` owned
/// atoms, a lane for each edge.
template <class T>
__global__ void __launch_bounds__(kBlock)
    tally_edges(const __grid_constant__ GraphView<T> graph, const int* first_edge,
                const Vec3<T>* gradient, const __grid_constant__ ForceTarget target) {
  EdgeTally<T> tally(graph, target);
  const int first = warp_in_grid() * kAtomsPerWarp;
  for (int i = first; i < min(first + kAtomsPerWarp, graph.list.owned); ++i) {
    const int count = graph.edge_count[i];
    for (int batch = 0; batch < count; batch += kWarp) {
      const int k = min(batch + lane_index(), count - 1);
      tally.add(i, End::centre, batch + lane_index() < count, graph.edge[graph.first_slot[i] + k],
                gradient[first_edge[i] + k]);
    }
    tally.end_atom(i);
  }
  tally.end_warp();
}

/// Adds `scale` times the model's atom energies to the per-atom `tally` and to the total, where
/// those are wanted, and reports any that is not finite. A thread for each owned atom.
__global__ void add_energies(const double* energies, int owned, double scale, double* tally,
                             TotalsView totals) {
  const std::int64_t i = thread_in_grid();
  const double energy = i < owned ? scale * energies[i] : 0;
  report_unless_finite(totals, energy);
  if (i < owned && tally != nullptr) tally[i] += energy;
  if (totals.sums != nullptr) add_warp_sum(totals.sums + TotalsView::kEnergy, energy);
}

/// Adds the forces and virials that come from positions and cell. A thread for each owned atom.
__global__ void tally_geometry(GeometryTally tally, int owned, TotalsView totals) {
  const std::int64_t i = thread_in_grid();
  double virial[6] = {};
  if (i < owned) tally.add(i, virial);
  report_unless_finite(totals, virial[0] + virial[1] + virial[2]);
  if (totals.sums == nullptr) return;
  for (int k = 0; k < 6; ++k) add_warp_sum(totals.sums + TotalsView::kVirial + k, virial[k]);
}

template <class T>
class CudaEvaluator final : public Evaluator {
 public:
  CudaEvaluator(const Manifest& manifest, std::unique_ptr<Program> program,
                const Settings& settings)
      : manifest_(manifest),
        program_(std::move(program)),
        settings_(settings),
        stream_(stream_of(settings)),
        hidden_(std::vector<int>{0}) {
    *status_.reserve(1) = {};
  }

  void set_list(const NeighborList& list) override {
    graph_.count_slots(list, stream_);
    totals_.throw_if_faulty();
    if (graph_.slots() > std::numeric_limits<int>::max() - kPadding) {
      throw Error("one rank's neighbour list has " + std::to_string(graph_.slots()) +
                  " entries, and a Torch model on a GPU takes 2^31; use more ranks");
    }
    graph_.fill_slots(stream_);
    const std::size_t most_edges = graph_.slots() + kPadding;
    first_edge_.reserve(list.owned);
    species_.reserve(list.rows + kPadding);
    ends_.reserve(2 * most_edges);
    vectors_.reserve(most_edges);
  }

  Totals evaluate(const Atoms& atoms, Halo& halo, const Request& request) override {
    totals_.begin(request, stream_);
    Inputs inputs = traced("graph", [&] { return make_inputs(atoms, request); });
    add_geometry(manifest_, atoms, request, inputs);
    const Results results = traced("model", [&] { return program_->run(inputs, halo); });
    return traced("forces", [&] { return tally(results, request); });
  }

  std::size_t memory_bytes() const override {
    return graph_.memory_bytes() + first_edge_.bytes() + species_.bytes() + ends_.bytes() +
           vectors_.bytes() + program_->memory_bytes();
  }

 private:
  template <class Stage>
  auto traced(const char* name, const Stage& stage) {
    const TraceScope scope(settings_.trace, name);
    auto result = stage();
    if (settings_.trace != nullptr) wait_for(stream_);
    return result;
  }

  Inputs make_inputs(const Atoms& atoms, const Request& request) {
    const GraphView<T>& graph = graph_.view();
    const NeighborList& list = graph.list;
    graph_.find_edges(atoms, manifest_.cutoff * manifest_.length_scale, totals_.view(request),
                      stream_);
    launch(write_species, thread_each(list.rows), stream_, list, atoms, species_.data(),
           hidden_.data());
    number_edges<<<1, kScanThreads, 0, stream_>>>(graph.edge_count, list.owned, first_edge_.data(),
                                                  hidden_.data(), status_.data());
    check_launch("numbering the edges");
    wait_for(stream_);
    totals_.throw_if_faulty();

    const Status status = *status_.data();
    const Inputs inputs{list.owned,      status.hidden, list.rows,      status.edges,
                        species_.data(), ends_.data(),  vectors_.data()};
    launch(write_edges<T>, warp_each(list.owned + 1), stream_, graph, first_edge_.data(), inputs,
           static_cast<T>(1 / manifest_.length_scale), manifest_.cutoff);
    return inputs;
  }

  Totals tally(const Results& results, const Request& request) {
    const int owned = graph_.view().list.owned;
    const TotalsView sums = totals_.view(request);
    const ForceTarget target{request.tallies, sums,
                             manifest_.energy_scale / manifest_.length_scale};
    launch(tally_edges<T>, warp_each(ceil_div(owned, kAtomsPerWarp)), stream_, graph_.view(),
           first_edge_.data(), static_cast<const Vec3<T>*>(results.gradient), target);
    graph_.add_forces({0, graph_.view().list.rows}, target, stream_);
    launch(add_energies, thread_each(owned), stream_, results.energies, owned,
           manifest_.energy_scale, request.tallies.energy, sums);
    if (results.geometry.gradient != nullptr) {
      const GeometryTally tally{results.geometry, species_.data(), request.tallies,
                                manifest_.energy_scale, manifest_.length_scale};
      launch(tally_geometry, thread_each(owned), stream_, tally, owned, sums);
    }
    for (const OutputRequest& output : request.outputs) {
      int width = 0;
      const double* values = find_output(manifest_, results, output, width);
      copy(output.values, values, static_cast<std::size_t>(owned) * width, stream_);
    }
    Totals totals = totals_.finish(request, stream_);
    require_finite(totals);
    return totals;
  }

  const Manifest& manifest_;
  std::unique_ptr<Program> program_;
  Settings settings_;
  cudaStream_t stream_;
  DeviceGraph<T> graph_;
  DeviceTotals totals_;
  Buffer<Status> status_{kPinnedMemory};
  cuda::DeviceBuffer<int> hidden_, first_edge_;
  cuda::DeviceBuffer<std::int64_t> species_, ends_;
  cuda::DeviceBuffer<Vec3<T>> vectors_;
};

}  // namespace

std::unique_ptr<Evaluator> make_cuda_evaluator(const Manifest& manifest,
                                               std::unique_ptr<Program> program,
                                               Precision precision, const Settings& settings) {
  if (precision == Precision::mixed) {
    return std::make_unique<CudaEvaluator<float>>(manifest, std::move(program), settings);
  }
  return std::make_unique<CudaEvaluator<double>>(manifest, std::move(program), settings);
}

std::string gpu_architecture(const Settings& settings) {
  std::string name = "sm_";
  for (const auto part : {cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeCapabilityMinor}) {
    int number = 0;
    check(cudaDeviceGetAttribute(&number, part, settings.cuda_device), "identifying the GPU");
    name += std::to_string(number);
  }
  return name;
}

}  // namespace halo::torch_model
