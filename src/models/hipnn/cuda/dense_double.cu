// Chains of products in float64. A thread block takes a tile of rows through all steps of a chain.
// It has two panels in shared memory: while it multiplies one, the other receives the next part of
// the input, or the result, which is often the next step's input. Weights come from the cache
// straight into registers.
#include <algorithm>

#include "models/hipnn/cuda/activation.cuh"
#include "models/hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {
namespace {

constexpr int kRowTiles = 2;     ///< of 16 rows, for each warp
constexpr int kColumnTiles = 2;  ///< of 8 outputs, for each warp
constexpr int kRows = 16 * kRowTiles;
constexpr int kThreads = kMostColumns / (8 * kColumnTiles) * kWarp;
constexpr int kStride =
    kMostColumns + kQuad;  ///< of a panel, which staggers its rows over the banks
constexpr int kPanel = kRows * kStride;

/// Outside the products, a thread keeps to one quad of columns, in this many rows.
constexpr int kQuadsInRow = kMostColumns / kQuad;
constexpr int kRowStep = kThreads / kQuadsInRow;
constexpr int kThreadRows = kRows / kRowStep;

class Tile {
 public:
  __device__ __forceinline__ Tile(double* panels, int rows)
      : panel_(panels),
        spare_(panels + kPanel),
        first_row_(static_cast<int>(blockIdx.x) * kRows),
        rows_(min(kRows, rows - first_row_)) {}

  __device__ __forceinline__ void run(const Product<double>& step, const Activation& activation) {
    bool has_input = step.input_source == Source::last;
    for (int column = blockIdx.y * kMostColumns; column < step.outputs;
         column += gridDim.y * kMostColumns) {
      multiply_panels(step, column, has_input);
      has_input = step.inputs <= kMostColumns;
      __syncthreads();
      finish(step, column, activation);
      __syncthreads();
    }
    swap_panels();
  }

 private:
  using Weights = Values<Quad<double>, kColumnTiles>;

  __device__ __forceinline__ void swap_panels() {
    double* const other = spare_;
    spare_ = panel_;
    panel_ = other;
  }

  __device__ __forceinline__ int pick(const int* rows, int row) const {
    return rows == nullptr ? first_row_ + row : rows[first_row_ + row];
  }

  __device__ __forceinline__ static int row_of(int k) {
    return static_cast<int>(threadIdx.x / kQuadsInRow) + k * kRowStep;
  }
  __device__ __forceinline__ static int own_column() {
    return static_cast<int>(threadIdx.x % kQuadsInRow) * kQuad;
  }

  __device__ __forceinline__ void fetch(const Product<double>& step, int first_input,
                                        double* panel) const {
    const int input = first_input + own_column();
    const int rows = input < step.inputs ? rows_ : 0;
#pragma unroll
    for (int k = 0; k < kThreadRows; ++k) {
      const int row = row_of(k);
      const double* from =
          row < rows ? step.input[pick(step.input_rows, row)] + input : step.input.data;
#pragma unroll
      for (int c = 0; c < kQuad; c += 2) {
        ptx::start_copy(panel + row * kStride + own_column() + c, from + c, row < rows);
      }
    }
  }

  /// A lane takes quad t of a row and of a column. The instruction wants other depth indices in a
  /// lane, but a sum does not depend on their order as long as both operands agree.
  __device__ __forceinline__ static void multiply(const double* rows, const Weights& b,
                                                  Quad<double> (&sum)[kColumnTiles]) {
    const double* const mine = rows + lane_index() / 4 * kStride + lane_index() % 4 * kQuad;
    const auto upper = load<Quad<double>>(mine);
    const auto lower = load<Quad<double>>(mine + 8 * kStride);
#pragma unroll
    for (int k = 0; k < kQuad; k += 2) {
#pragma unroll
      for (int n = 0; n < kColumnTiles; ++n) {
        ptx::multiply_doubles(sum[n].value, {upper[k], lower[k], upper[k + 1], lower[k + 1]},
                              {b[n][k], b[n][k + 1]});
      }
    }
  }

  /// Leaves the products for the outputs from `first_column` on in the spare panel.
  __device__ __forceinline__ void multiply_panels(const Product<double>& step, int first_column,
                                                  bool has_input) {
    const int warp_column = warp_in_block() * 8 * kColumnTiles;
    const int steps = (step.inputs + kStepDepth - 1) / kStepDepth;
    const int my_steps = first_column + warp_column < step.outputs ? steps : 0;
    const auto* const weights = static_cast<const Quad<double>*>(step.weights) +
                                std::int64_t{(first_column + warp_column) / 8} * steps * kWarp +
                                lane_index();

    Quad<double> sum[kRowTiles][kColumnTiles] = {};
    Weights ahead = {};
    const auto fetch_weights = [&](int k) {
#pragma unroll
      for (int n = 0; n < kColumnTiles; ++n) {
        if (k < my_steps) ahead[n] = weights[(n * steps + k) * kWarp];
      }
    };
    fetch_weights(0);

    if (!has_input && steps > 0) fetch(step, 0, panel_);
    constexpr int kPanelSteps = kMostColumns / kStepDepth;
    for (int first = 0; first < steps; first += kPanelSteps) {
      if (first > 0) swap_panels();
      if (!has_input) {
        ptx::finish_copies();
        __syncthreads();
      }
      if (first + kPanelSteps < steps) fetch(step, (first + kPanelSteps) * kStepDepth, spare_);
#pragma unroll 1
      for (int k = 0; k < min(kPanelSteps, my_steps - first); ++k) {
        const Weights b = ahead;
        fetch_weights(first + k + 1);
#pragma unroll
        for (int m = 0; m < kRowTiles; ++m) {
          multiply(panel_ + 16 * m * kStride + k * kStepDepth, b, sum[m]);
        }
      }
    }

    double* result = spare_ + lane_index() / 4 * kStride + warp_column + lane_index() % 4 * 2;
#pragma unroll
    for (int k = 0; k < 2 * kRowTiles * kColumnTiles; ++k) {
      const int eight = k / kColumnTiles;
      const Quad<double>& quad = sum[eight / 2][k % kColumnTiles];
      store(result + 8 * eight * kStride + 8 * (k % kColumnTiles),
            Values<double, 2>{{quad[eight % 2 * 2], quad[eight % 2 * 2 + 1]}});
    }
  }

  /// The rest of the step, in place in the spare panel.
  __device__ __forceinline__ void finish(const Product<double>& step, int first_column,
                                         const Activation& activation) const {
    const int column = first_column + own_column();
    const int rows = column < step.outputs ? rows_ : 0;
    const Quad<double> bias =
        step.bias != nullptr && rows > 0 ? load<Quad<double>>(step.bias + column) : Quad<double>{};
    const auto in_panel = [&](int k) { return spare_ + row_of(k) * kStride + own_column(); };

    // Threads beyond the edges touch no global memory.
    int picked[kThreadRows];
    Quad<double> x[kThreadRows];
#pragma unroll
    for (int k = 0; k < kThreadRows; ++k) {
      picked[k] = row_of(k) < rows ? pick(step.output_rows, row_of(k)) : -1;
      x[k] = bias;
      add_scaled(x[k], 1.0, load<Quad<double>>(in_panel(k)));
    }
    const auto combine = [&](const MatrixView<double>& matrix, auto operation) {
      if (matrix.data == nullptr) return;
      Quad<double> operand[kThreadRows] = {};
#pragma unroll
      for (int k = 0; k < kThreadRows; ++k) {
        if (picked[k] >= 0) operand[k] = load<Quad<double>>(matrix[picked[k]] + column);
      }
#pragma unroll
      for (int k = 0; k < kThreadRows; ++k) operation(x[k], operand[k]);
    };
    const auto add = [](Quad<double>& a, const Quad<double>& b) { add_scaled(a, 1.0, b); };
    combine(step.add, add);
    combine(step.add_too, add);
    combine(step.factor, [](Quad<double>& a, const Quad<double>& b) { multiply_by(a, b); });

    if (step.slope.data != nullptr) {
      with_activation<double>(activation, [&](auto phi) {
#pragma unroll
        for (int k = 0; k < kThreadRows; ++k) {
          if (picked[k] >= 0) store(step.slope[picked[k]] + column, phi(x[k]));
        }
      });
    }
#pragma unroll
    for (int k = 0; k < kThreadRows; ++k) {
      if (step.is_stored && picked[k] >= 0) store(step.output[picked[k]] + column, x[k]);
      if (step.feeds_next) store(in_panel(k), x[k]);
    }
  }

  double* panel_;
  double* spare_;
  int first_row_;
  int rows_;
};

/// Runs the `Product`s of a chain. A thread block for each kRows rows; for a chain of one step,
/// blocks along y also share out the columns.
__global__ void __launch_bounds__(kThreads, 2)
    run_double_chain(const __grid_constant__ Program<double> program) {
  extern __shared__ __align__(16) double panels[];
  await_turn();
  Tile tile(panels, program.rows);
  for (int k = 0; k < program.count; ++k) tile.run(program.steps[k], program.activation);
}

}  // namespace

void launch_chain(const DenseKind& /*kind*/, const Program<double>& program, cudaStream_t stream) {
  constexpr int kBlocksToFillGpu = 2048;
  dim3 grid(ceil_div(program.rows, kRows));
  if (program.count == 1) {
    grid.y = std::min<int>(program.steps[0].columns, ceil_div(kBlocksToFillGpu, grid.x));
  }
  constexpr int kBytes = 2 * kPanel * sizeof(double);
  launch_early(run_double_chain, {grid, kThreads, kBytes}, stream, program);
}

}  // namespace halo::hipnn::gpu
