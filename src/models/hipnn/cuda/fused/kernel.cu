// A network's first block, from the edges to its output and back to the forces. A warp takes 8
// centres all the way, and never waits for another.
#include <algorithm>

#include "core/cuda/edge_search.cuh"
#include "models/hipnn/cuda/fused/centre_sums.cuh"
#include "models/hipnn/cuda/fused/layers.cuh"
#include "models/hipnn/cuda/fused/reduction.cuh"
#include "models/hipnn/cuda/pair_sums.cuh"

namespace halo::hipnn::gpu::fused {
namespace {

struct OwnRows {
  static constexpr int kLanes = fused::kLanes;
  static constexpr int kAtOnce = 4;
  static constexpr bool kHasInner = false;
  static constexpr bool kOfGhosts = false;
  static constexpr bool kFindsShortest = false;
};

/// For the centres of these lanes, one after another.
__device__ __noinline__ void add_walls(const Job& job, unsigned lanes, int row) {
  while (lanes != 0) {
    const int first = (__ffs(lanes) - 1) & -kLanes;
    lanes &= ~(((1U << kLanes) - 1) << first);
    const int i = __shfl_sync(kAllLanes, row, first);
    add_pairs_of(i, job.terms, job.walls, {});
  }
}

__device__ __forceinline__ Centre find_centre(const Job& job, int k) {
  const GraphView<float>& graph = job.terms.graph;
  Centre centre;
  if (k < job.centres.count) {
    centre.row = job.centres[k];
    centre.element = max(0, int{graph.element_of_row[centre.row]});  // an unseen atom has no edges
    centre.first_slot = graph.first_slot[centre.row];
    if (job.cutoff_squared == 0) centre.edges = graph.edge_count[centre.row];
  }
  if (job.cutoff_squared > 0) {
    centre.edges = pack_row<OwnRows>(graph, centre.row, job.cutoff_squared, job.terms.totals);
    __syncwarp();
  }
  return centre;
}

/// The layers' tiles follow the tensors, and both go to memory as they lie.
__device__ __forceinline__ void save_or_restore(const Job& job, const Chip& chip,
                                                const Centre& centre) {
  const int row = (centre.row < 0 ? job.centres[0] : centre.row) - job.first_saved;
  auto* const saved = reinterpret_cast<Quad<float>*>(job.saved[row / kCentres * kCentres]) +
                      row % kCentres * kLanes + lane_in_centre();
  const int pairs = job.shape.saved_tiles() / 2;
  const Tiles tiles = chip.tensors;
  if (job.goes_backward) {
#pragma unroll 8
    for (int k = 0; k < pairs; ++k) {
      const auto both = load_constant<Quad<float>>(saved + k * kWarp);
      tiles[2 * k] = {{both[0], both[1]}};
      tiles[2 * k + 1] = {{both[2], both[3]}};
    }
  } else if (centre.row >= 0) {
#pragma unroll 2
    for (int k = 0; k < pairs; ++k) {
      const Twin even = tiles[2 * k];
      const Twin odd = tiles[2 * k + 1];
      saved[k * kWarp] = {{even[0], even[1], odd[0], odd[1]}};
    }
  }
}

/// With three thread blocks on a processor, and not four, a thread has 168 registers for 128. That
/// is room for three octets in a band with l_max 2, and for `BackwardSums` with l_max 3.
template <int L, bool kIsRoomy>
__global__ void __launch_bounds__(kBlock, kIsRoomy ? 3
                                          : L == 0 ? 5
                                                   : 4)
    run_fused_block(const __grid_constant__ Job job) {
  constexpr int kOctets = L < 2 || (L == 2 && kIsRoomy) ? 3 : 2;
  extern __shared__ Quad<float> memory[];
  const auto k = static_cast<int>(thread_in_grid() / kLanes);
  job.is_beside ? run_beside() : await_turn();
  if (__all_sync(kAllLanes, k >= job.centres.count)) return;
  const Centre centre = find_centre(job, k);
  const Chip chip(memory, job.shape);
  const Layers layers(job, chip, centre);
  const Invariants<L, kIsRoomy> invariants(job, chip);
  const bool has_invariants = L == 3 || job.shape.has_invariants;
  using ItsNorms = Norms<L == 3 ? 0 : L>;

  unsigned at_walls = 0;
  if (job.goes_forward) {
    at_walls = __ballot_sync(kAllLanes, ForwardSums<L, kOctets>::run(job, chip, centre));
    chip.layers.clear(job.shape.all_tiles() + 1);
  } else {
    save_or_restore(job, chip, centre);
  }
  invariants.find_spread();
  if (job.goes_forward) {
    has_invariants ? invariants.forward() : ItsNorms::forward(job, chip);
    layers.forward();
  }
  if (job.goes_backward) {
    layers.backward();
    has_invariants ? invariants.backward() : ItsNorms::backward(job, chip);
    if constexpr (L == 3 && !kIsRoomy) {
      CentreSums::run(job, chip, centre);
    } else {
      BackwardSums<L, kOctets>::run(job, chip, centre);
    }
  } else if (job.saved.data != nullptr) {
    save_or_restore(job, chip, centre);
  }
  if (at_walls != 0) add_walls(job, at_walls, centre.row);
}

/// Of a thread block. Neighbouring centres share what they read, but smaller blocks fill the shared
/// memory better, and spread a small system over more processors.
int warps_for(int bytes_each, int all_warps) {
  constexpr int kReserved = 1024;  // by CUDA, for each thread block
  constexpr int kEnough = 12;
  const auto resident = [&, room = most_shared_bytes() + kReserved](int warps) {
    return std::min(kEnough, room / (warps * bytes_each + kReserved) * warps);
  };
  int best = 1;
  for (int warps = 2; warps <= std::min(kWarpsPerBlock, all_warps / (2 * processor_count()));
       ++warps) {
    const bool fits = warps * bytes_each <= most_shared_bytes() - kMostDeclared;
    if (fits && resident(warps) >= resident(best)) best = warps;
  }
  return best;
}

auto kernel_for(const Shape& shape) {
  if (shape.l_max == 0) return run_fused_block<0, false>;
  if (shape.l_max == 1) return run_fused_block<1, false>;
  if (shape.l_max == 3)
    return shape.goes_back_by_centre() ? run_fused_block<3, false> : run_fused_block<3, true>;
  // A second band goes through all runs again. Wider blocks leave room for few warps anyway.
  const bool is_roomy = (shape.octets > 2 && shape.elements > 1) || shape.tiles > 4;
  return is_roomy ? run_fused_block<2, true> : run_fused_block<2, false>;
}

}  // namespace

void launch_block(const Job& job, cudaStream_t stream) {
  const int all_warps = ceil_div(job.centres.count, kCentres);
  const int bytes = Chip::bytes(job.shape);
  const int warps = warps_for(bytes, all_warps);
  launch_early(
      kernel_for(job.shape),
      {with_spare_block(ceil_div(all_warps, warps), job.is_beside), warps * kWarp, warps * bytes},
      stream, job);
}

}  // namespace halo::hipnn::gpu::fused
