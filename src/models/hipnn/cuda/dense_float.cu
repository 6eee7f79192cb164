// Chains of products in float32. A warp takes 16 rows through all steps, and the results stay in
// its registers: the sums of one tensor-core product lie in the lanes just as the next one wants
// its input. Only the weights are shared.
#include <algorithm>

#include "models/hipnn/cuda/activation.cuh"
#include "models/hipnn/cuda/half_product.cuh"
#include "models/hipnn/cuda/weight_ring.cuh"

namespace halo::hipnn::gpu {
namespace {

constexpr int kRows = 16;
constexpr int kGroupWarps = 4;
constexpr int kMostWarps = 2 * kGroupWarps;
/// With more, the second way through a step would spill registers.
constexpr int kMostTilesForForms = 6;

__device__ __forceinline__ Picked pick(const Program<float>& program, const int* rows,
                                       int first_row) {
  Picked picked;
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int row = first_row + lane_index() / 4 + 8 * k;
    picked[k] = row >= program.rows ? -1 : rows == nullptr ? row : __ldg(rows + row);
  }
  return picked;
}

HALO_INLINE constexpr bool has_spare_registers(int tiles) {
  return tiles <= 2;
}

template <int kTiles, bool kIsApart>
class WarpRows {
 public:
  using Stage = WeightStage<kTiles>;

  __device__ __forceinline__ WarpRows(const Program<float>& program, WeightRing<Stage>& ring,
                                      int first_row)
      : program_(program),
        ring_(ring),
        from_(pick(program, program.steps[0].input_rows, first_row)),
        to_(pick(program, program.steps[0].output_rows, first_row)) {}

  /// The step's columns take these `stages`.
  __device__ __forceinline__ void run(const Product<float>& step, const Range& stages) {
    if (step.spreads) return spread(step, {0, step.columns}, AllUsed{});
    int column = 0;
#pragma unroll 1
    do {
      run_column(step, column, stages);
    } while ((column += kWidth) < step.outputs);
  }

  /// A shorter way, for a step of any form but `other`.
  __device__ __forceinline__ void run(const Product<float>& step, Form form) {
    Features<kTiles> factor;
    if (form == Form::scaled) fetch_factor(step, 0, factor);
    x_ = multiply(Halves<kTiles>(x_));
    if (form == Form::scaled) {
      scale(step, 0, factor);
    } else if (form == Form::activated) {
      activate(step, 0);
    } else {
      add(kept_);
      if (step.is_kept) kept_ = x_;
    }
    if (step.is_stored) write(step.output, 0, step.outputs, x_);
  }

  /// A share of a step as `Chain::run_apart` takes it.
  __device__ __forceinline__ void run_apart(const Product<float>& step, const Range& columns,
                                            const Range& stages) {
    if (step.spreads && has_table(step, true)) {
      return spread(step, columns, TableUse(program_.table, from_));
    }
    if (step.spreads) return spread(step, columns, AllUsed{});
#pragma unroll 1
    for (int n = columns.begin; n < columns.end; ++n) {
      sum(step, stages);
      if (step.add.data == nullptr) {
        write(step.output, n * kWidth, step.outputs, x_);
        continue;
      }
      for_each_quad(step.output, to_, n * kWidth, step.outputs,
                    [&](int tile, int k, float* to) { add_atomically(to, x_[tile][k]); });
    }
  }

 private:
  static constexpr int kWidth = kTiles * kStepDepth;
  static constexpr int kDepth = stage_tiles(kTiles);
  static constexpr int kStages = kTiles / kDepth;  ///< of kWidth inputs

  /// A chain's table is one slice, whose only gap is at the end.
  __device__ __forceinline__ Gaps gaps() const {
    return kIsApart ? ring_.gaps : Gaps{};
  }

  __device__ __forceinline__ bool has_table(const Product<float>& step, bool as_output) const {
    const TableOperand& table = program_.table;
    return &step == program_.steps && table.in_use.shortest != nullptr &&
           table.is_output == as_output;
  }

  template <class Use>
  __device__ __forceinline__ void spread(const Product<float>& step, const Range& columns,
                                         const Use& is_used) {
    const Halves<kTiles> input(input_of(step));
#pragma unroll 1
    for (int n = columns.begin; n < columns.end; n = gaps().from(n + 1)) {
      const Features<kTiles> x = multiply(input);
      for_each_quad(step.output, to_, n * kWidth, step.outputs, [&](int tile, int k, float* to) {
        if (is_used(k, n * kWidth + tile * kStepDepth + first_feature())) {
          ptx::store_whole(to, x[tile][k].value);
        }
      });
    }
    kept_ = x_ = {};  // so that neither takes registers meanwhile
  }

  /// The product and bias of one column.
  __device__ __forceinline__ void sum(const Product<float>& step, const Range& stages) {
    if (has_table(step, false)) {
      sum_long_input(step, stages, TableUse(program_.table, to_));
    } else if (step.inputs > kWidth) {
      sum_long_input(step, stages, AllUsed{});
    } else if (step.inputs > 0) {
      x_ = multiply(Halves<kTiles>(input_of(step)));
    } else if (step.stages > 0) {
      x_ = bias_of(ring_.take());
      ring_.free();
    } else {
      x_ = {};
    }
  }

  __device__ __forceinline__ void run_column(const Product<float>& step, int column,
                                             const Range& stages) {
    const int width = step.outputs;
    Features<kTiles> factor;
    if (step.factor.data != nullptr) fetch_factor(step, column, factor);
    sum(step, stages);
    if (step.add_source == Source::kept) add(kept_);
    if (step.add_source != Source::kept && step.add.data != nullptr) {
      add(read(step.add, to_, column, width));
    }
    if (step.add_too.data != nullptr) add(read(step.add_too, to_, column, width));
    if (step.factor.data != nullptr) scale(step, column, factor);
    if (step.slope.data != nullptr) activate(step, column);
    if (step.is_stored) write(step.output, column, width, x_);
    if (step.is_kept) kept_ = x_;
  }

  /// Into registers if there are any to spare, and otherwise into L2.
  __device__ __forceinline__ void fetch_factor(const Product<float>& step, int column,
                                               Features<kTiles>& factor) const {
    if constexpr (has_spare_registers(kTiles)) {
      factor = read(step.factor, to_, column, step.outputs);
    } else {
      prefetch_rows<kTiles>(step.factor, to_, column, step.outputs);
    }
  }

  __device__ __forceinline__ void scale(const Product<float>& step, int column,
                                        Features<kTiles>& factor) {
    if constexpr (!has_spare_registers(kTiles)) {
      factor = read(step.factor, to_, column, step.outputs);
    }
    for_all([&](Quad<float>& x, int tile, int k) { multiply_by(x, factor[tile][k]); });
  }

  __device__ __forceinline__ void activate(const Product<float>& step, int column) {
    Features<kTiles> slope;
    with_activation<float>(program_.activation, [&](auto phi) {
      for_all([&](Quad<float>& x, int tile, int k) { slope[tile][k] = phi(x); });
    });
    write(step.slope, column, step.outputs, slope);
  }

  __device__ __forceinline__ const Features<kTiles>& input_of(const Product<float>& step) {
    if (step.input_source == Source::kept) x_ = kept_;
    if (step.input_source == Source::memory) {
      x_ = read(step.input, from_, 0, step.inputs);
    }
    return x_;
  }

  /// With the next kWidth by kWidth weights, and their bias.
  __device__ __forceinline__ Features<kTiles> multiply(const Halves<kTiles>& input) {
    const Stage* stages[kStages];
#pragma unroll
    for (int n = 0; n < kStages; ++n) stages[n] = &ring_.take();
    const TileSums<kTiles> sums(input, stages, is_fast());
    Features<kTiles> x = bias_of(*stages[0]);
    add_sums(x, sums, input.unit, stages[0]->unit);
#pragma unroll
    for (int n = 0; n < kStages; ++n) ring_.free();
    return x;
  }

  /// Each stage starts from zero, and joins the running sum through an ordinary, rounded addition.
  /// That sum takes the registers of `kept_`.
  template <class Use>
  __device__ __forceinline__ void sum_long_input(const Product<float>& step, const Range& stages,
                                                 const Use& is_used) {
    constexpr int kInputs = kDepth * kStepDepth;
    constexpr int kAhead = 128;  // inputs that are on their way to L2
    constexpr int kInFlight = kIsApart || kTiles > 2 ? 1 : 4 - kTiles;  // stages, to registers
    const int end = min(step.inputs, stages.end * kInputs);
    prefetch_rows<kAhead / kStepDepth>(step.input, from_, (stages.begin + 1) * kInputs, end,
                                       is_used);
    // Beyond the edges it reads the last values again, which meet weights of zero.
    const float* const rows[2] = {step.input[max(from_[0], 0)], step.input[max(from_[1], 0)]};
    const auto read_stage = [&](int n) {
      Features<kDepth> x = {};
#pragma unroll
      for (int k = 0; k < 2 * kDepth; ++k) {
        const int input = min(n * kInputs + k / 2 * kStepDepth + first_feature(), end - kQuad);
        ptx::load_if(is_used(k % 2, input), ptx::row_in(rows[k % 2], input, 1),
                     x[k / 2][k % 2].value);
      }
      return x;
    };
    Features<kDepth> ahead[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) ahead[k] = read_stage(stages.begin + k);
    kept_ = {};
#pragma unroll 1
    for (int first = stages.begin; first < stages.end;) {
      const int next = gaps().from(first + kInFlight);
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int n = first + k;
        if (k > 0 && n == stages.end) break;
        const Halves<kDepth> input(ahead[k]);
        ahead[k] = read_stage(next + k);
        prefetch_rows<kDepth>(step.input, from_, (n + 1) * kInputs + kAhead, end, is_used);
        const Stage* const stage[1] = {&ring_.take()};
        if (n == 0) kept_ = bias_of(*stage[0]);
        add_sums(kept_, TileSums<kTiles>(input, stage, is_fast()), input.unit, stage[0]->unit);
        ring_.free();
      }
      first = next;
    }
    x_ = kept_;
  }

  /// Narrow products wait for other things than the tensor cores.
  __device__ __forceinline__ bool is_fast() const {
    return kStages > 1 && program_.is_fast;
  }

  __device__ __forceinline__ static Features<kTiles> bias_of(const Stage& stage) {
    Features<kTiles> x;
#pragma unroll
    for (int n = 0; n < kTiles; ++n) {
      x[n][0] = x[n][1] = load<Quad<float>>(stage.bias + n * kStepDepth + first_feature());
    }
    return x;
  }

  __device__ __forceinline__ static void add_sums(Features<kTiles>& x, const TileSums<kTiles>& sums,
                                                  const float (&row_unit)[2], float unit) {
#pragma unroll
    for (int n = 0; n < 2 * kTiles; ++n) {
      add_scaled(x[n / 2][n % 2], row_unit[n % 2] * unit, sums.quad(n / 2, n % 2));
    }
  }

  __device__ __forceinline__ static int first_feature() {
    return lane_index() % 4 * kQuad;
  }

  template <class Change>
  __device__ __forceinline__ void for_all(Change change) {
#pragma unroll
    for (int n = 0; n < 2 * kTiles; ++n) change(x_[n / 2][n % 2], n / 2, n % 2);
  }

  __device__ __forceinline__ void add(const Features<kTiles>& term) {
    for_all([&](Quad<float>& x, int tile, int k) { add_scaled(x, 1.0F, term[tile][k]); });
  }

  /// Calls visit(tile, k, place) for those of this lane's quads from `column` on that exist.
  template <class Visit>
  __device__ __forceinline__ static void for_each_quad(const MatrixView<float>& matrix,
                                                       const Picked& rows, int column, int width,
                                                       Visit visit) {
    const int first = column + first_feature();
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      float* const place = ptx::row_in(matrix.data + first, rows[k], matrix.stride);
      const int left = rows[k] < 0 ? 0 : width - first;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        if (tile * kStepDepth < left) visit(tile, k, place + tile * kStepDepth);
      }
    }
  }

  __device__ __forceinline__ static Features<kTiles> read(const MatrixView<float>& matrix,
                                                          const Picked& rows, int column,
                                                          int width) {
    Features<kTiles> x = {};
    for_each_quad(matrix, rows, column, width,
                  [&](int tile, int k, float* place) { x[tile][k] = load<Quad<float>>(place); });
    return x;
  }

  __device__ __forceinline__ void write(const MatrixView<float>& matrix, int column, int width,
                                        const Features<kTiles>& x) const {
    for_each_quad(matrix, to_, column, width, [&](int tile, int k, float* place) {
      ptx::store_whole(place, x[tile][k].value);
    });
  }

  /// Brings N tiles into L2. A row's four lanes take a line each.
  template <int N, class Use = AllUsed>
  __device__ __forceinline__ static void prefetch_rows(const MatrixView<float>& matrix,
                                                       const Picked& rows, int column, int width,
                                                       const Use& is_used = {}) {
    const int offset = lane_index() % 4 * 2 * kStepDepth;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      if (rows[k] < 0 || offset >= min(N * kStepDepth, width - column)) continue;
      if (is_used(k, column + offset)) ptx::prefetch_to_l2(matrix[rows[k]] + column + offset);
    }
  }

  const Program<float>& program_;
  WeightRing<Stage>& ring_;
  Picked from_, to_;         ///< the same for all steps
  Features<kTiles> x_ = {};  ///< the last result. Its padding may hold phi(0).
  Features<kTiles> kept_ = {};
};

/// As many as the registers allow. A step that runs apart keeps no results.
constexpr int blocks_per_processor(int tiles, bool is_apart) {
  if (tiles == 1) return is_apart ? 4 : 3;
  if (tiles == 2) return is_apart ? 3 : 2;
  return tiles == 3 ? 2 : 1;
}

/// Runs the `Product`s of a chain. A warp for each 16 rows. For a step that runs apart, blocks
/// along y take a share each of its columns, or of the stages of a lone column.
template <int kTiles, bool kIsApart>
__global__ void __launch_bounds__(kMostWarps* kWarp, blocks_per_processor(kTiles, kIsApart))
    run_float_chain(const __grid_constant__ Program<float> program, int slots) {
  using Ring = WeightRing<WeightStage<kTiles>>;
  extern __shared__ __align__(128) char memory[];
  const Product<float>& first = program.steps[0];
  const int first_row = static_cast<int>(blockIdx.x * (blockDim.x / kWarp)) * kRows;
  // The columns of a step that spreads, or else the stages of a lone column.
  Range parts{0, first.columns > 1 ? first.columns : first.stages};
  Gaps gaps;
  if (const TableOperand& table = program.table;
      table.in_use.shortest != nullptr && (table.is_output ? first.spreads : first.columns == 1)) {
    await_turn();
    const int* const rows = table.is_output ? first.input_rows : first.output_rows;
    gaps = TableUse(table, pick(program, rows, first_row + warp_in_block() * kRows))
               .gaps((table.is_output ? kTiles : stage_tiles(kTiles)) * kStepDepth);
    if (parts.end < 64) {
      parts.end = 64 - __clzll(static_cast<long long>(~gaps.bits));
      gaps.bits &= (std::uint64_t{1} << parts.end) - 1;
    }
  }
  if constexpr (kIsApart) {
    const auto share = static_cast<int>((parts.end + gridDim.y - 1) / gridDim.y);
    const int begin = static_cast<int>(blockIdx.y) * share;
    parts = {gaps.from(begin), min(parts.end, begin + share)};
    if (parts.begin >= parts.end) return await_turn();
  }
  const Range columns = first.columns > 1 ? parts : Range{0, 1};
  const Range stages = first.columns > 1 ? Range{0, first.stages} : parts;
  const int warps = program.rows - first_row > kGroupWarps * kRows
                        ? static_cast<int>(blockDim.x / kWarp)
                        : kGroupWarps;
  Ring ring(
      *reinterpret_cast<typename Ring::Shared*>(memory), slots, warps, program,
      {columns.begin * first.stages + stages.begin, (columns.end - 1) * first.stages + stages.end},
      kIsApart ? gaps : Gaps{});
  await_turn();
  const int warp = uniform_warp_in_block();
  if (warp >= warps) return;
  WarpRows<kTiles, kIsApart> rows(program, ring, first_row + warp * kRows);
  if constexpr (kIsApart) {
    rows.run_apart(first, columns, stages);
  } else {
    std::uint64_t forms = program.forms;  // the first step's is `other`
#pragma unroll 1
    for (int k = 0; k < program.count; ++k) {
      rows.run(program.steps[k], {0, k == 0 ? stages.end : program.steps[k].stages});
#pragma unroll 1
      while (kTiles <= kMostTilesForForms && (forms >>= 2) % 4 != 0) {
        rows.run(program.steps[++k], static_cast<Form>(forms % 4));
      }
    }
  }
}

/// The blocks along y that leave the GPU idle the least.
int count_shares(const Product<float>& step, int resident, const dim3& grid) {
  if (step.columns == 1 && step.add.data == nullptr) return 1;
  const int count = step.columns > 1 ? step.columns : step.stages;
  const int at_once = resident * processor_count();
  const auto time = [&](int shares) {
    const int start = step.columns > 1 ? 1 : 2;  // a block's own cost, in columns or stages
    const int waves = ceil_div(std::int64_t{grid.x} * shares, at_once);
    return waves * (ceil_div(count, shares) + start);
  };
  int best = 1;
  for (int shares = 2; shares <= std::min(count, 32); ++shares) {
    if (time(shares) < time(best)) best = shares;
  }
  return best;
}

template <int kTiles, bool kIsApart>
void launch_tiles(const Program<float>& program, cudaStream_t stream) {
  using Ring = WeightRing<WeightStage<kTiles>>;
  constexpr int kResident = blocks_per_processor(kTiles, kIsApart);
  const int groups = ceil_div(program.rows, kGroupWarps * kRows);
  const int warps = kIsApart || groups > processor_count() ? kMostWarps : kGroupWarps;
  dim3 grid(ceil_div(program.rows, warps * kRows));
  if (kIsApart) grid.y = count_shares(program.steps[0], kResident, grid);

  constexpr int kReserved = 1024 + 128;  // by the driver and by `TableUse`, for each thread block
  const int room = most_shared_bytes() / kResident - kReserved;
  int slots = Ring::kMostSlots;
  while (slots > Ring::kFewestSlots && Ring::bytes(slots) > room) --slots;
  launch_early(run_float_chain<kTiles, kIsApart>, {grid, warps * kWarp, Ring::bytes(slots)}, stream,
               program, slots);
}

}  // namespace

void launch_chain(const DenseKind& kind, const Program<float>& program, cudaStream_t stream) {
  with_tiles(kind.tiles, [&](auto tiles) {
    constexpr int kTiles = decltype(tiles)::value;
    program.is_apart ? launch_tiles<kTiles, true>(program, stream)
                     : launch_tiles<kTiles, false>(program, stream);
  });
}

}  // namespace halo::hipnn::gpu
