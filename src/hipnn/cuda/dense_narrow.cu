// Chains of layers of up to 64 features. A warp takes 16 rows through all steps, and the results
// stay in its registers: the sums of one tensor-core product lie in the lanes just as the next one
// wants its input. Warps share nothing, so there are no barriers.
//
// A float is the exact sum of three bfloat16 *parts*, and a b = sum of a_i b_j over i + j < 3.
// `precision fast` takes two parts.
#include <algorithm>

#include "hipnn/cuda/activation.cuh"
#include "hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {
namespace {

constexpr int kRows = 16;

/// Lane 4 g + t holds, of the rows g and g + 8, the quad t of each tile of 16 features.
template <int kTiles>
using Features = Values<Values<Quad<float>, 2>, kTiles>;

/// One tile, as the left operand of a product.
template <int kParts>
struct Parts {
  uint4 part[kParts];

  Parts() = default;
  __device__ __forceinline__ explicit Parts(Values<Quad<float>, 2> rest) {
#pragma unroll
    for (int n = 0; n < kParts; ++n) {
      const auto take = [&](int row, int c) {
        const unsigned low = __float_as_uint(rest[row][c]);
        const unsigned high = __float_as_uint(rest[row][c + 1]);
        rest[row][c] -= __uint_as_float(low & 0xffff0000U);
        rest[row][c + 1] -= __uint_as_float(high & 0xffff0000U);
        return __byte_perm(low, high, 0x7632);
      };
      part[n] = {take(0, 0), take(1, 0), take(0, 2), take(1, 2)};
    }
  }
};

template <int kTiles, int kParts>
class WarpRows {
 public:
  __device__ __forceinline__ explicit WarpRows(int rows)
      : first_row_(warp_in_grid() * kRows + lane_index() / 4), rows_(rows) {}

  __device__ __forceinline__ void run(const Product<float>& step, const Activation& activation) {
    const Picked to = pick(step.output_rows);
    Parts<kParts> input[kTiles];
    const bool is_short = step.inputs <= kWidth;
    if (is_short) {
      split(step.input_source == Source::last   ? last_
            : step.input_source == Source::kept ? kept_
                                                : read(step.input, pick(step.input_rows), 0, step.inputs),
            input);
    }
    for (int column = blockIdx.y * kWidth; column < step.outputs; column += gridDim.y * kWidth) {
      Features<kTiles> x = {};
      Features<kTiles> factor;
      if (step.factor.data != nullptr) factor = read(step.factor, to, column, step.outputs);
      if (is_short) {
        multiply(step, input, 0, column, x);
      } else {
        const Picked from = pick(step.input_rows);
        Features<kTiles> ahead = read(step.input, from, 0, step.inputs);
#pragma unroll 1
        for (int first = 0; first < step.inputs; first += kWidth) {
          split(ahead, input);
          ahead = read(step.input, from, first + kWidth, step.inputs);
          multiply(step, input, first, column, x);
        }
      }
      finish(step, activation, to, column, factor, x);
      last_ = x;
    }
    if (step.is_kept) kept_ = last_;
  }

 private:
  static constexpr int kWidth = kTiles * kStepDepth;

  /// This lane's two rows; -1 beyond the last.
  using Picked = Values<int, 2>;

  __device__ __forceinline__ Picked pick(const int* rows) const {
    Picked picked;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const int row = first_row_ + 8 * k;
      picked[k] = row >= rows_ ? -1 : rows == nullptr ? row : rows[row];
    }
    return picked;
  }

  /// Calls visit(tile, k, row, feature) for this lane's quads from `column` on that exist.
  template <class Visit>
  __device__ __forceinline__ static void for_each_quad(const Picked& rows, int column, int width,
                                                       Visit visit) {
#pragma unroll
    for (int n = 0; n < 2 * kTiles; ++n) {
      const int feature = column + n / 2 * kStepDepth + lane_index() % 4 * kQuad;
      if (rows[n % 2] >= 0 && feature < width) visit(n / 2, n % 2, rows[n % 2], feature);
    }
  }

  __device__ __forceinline__ static Features<kTiles> read(const MatrixView<float>& matrix,
                                                          const Picked& rows, int column,
                                                          int width) {
    Features<kTiles> x = {};
    for_each_quad(rows, column, width, [&](int tile, int k, int row, int feature) {
      x[tile][k] = load_once<Quad<float>>(matrix[row] + feature);
    });
    return x;
  }

  __device__ __forceinline__ static void write(const MatrixView<float>& matrix, const Picked& rows,
                                               int column, int width, const Features<kTiles>& x) {
    for_each_quad(rows, column, width, [&](int tile, int k, int row, int feature) {
      store_once(matrix[row] + feature, x[tile][k]);
    });
  }

  __device__ __forceinline__ static void split(const Features<kTiles>& x,
                                               Parts<kParts> (&parts)[kTiles]) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) parts[tile] = Parts<kParts>(x[tile]);
  }

  /// Tensor cores truncate as they add. The products of the leading parts have only 16 bits, so in
  /// a sum of their own they lose next to nothing; the others are too small for it to matter.
  __device__ __forceinline__ static void multiply(const Product<float>& step,
                                                  const Parts<kParts> (&input)[kTiles],
                                                  int first_input, int column,
                                                  Features<kTiles>& x) {
    constexpr int kTileWords = kParts * kWarp;
    const int depth = (step.inputs + kStepDepth - 1) / kStepDepth;
    const uint4* const weights =
        static_cast<const uint4*>(step.weights) +
        (column / kStepDepth * depth + first_input / kStepDepth) * kTileWords + lane_index();
    // Past the last tile of the weights, the first serves: its inputs are zero or its sums unused.
#pragma unroll
    for (int n = 0; n < kTiles && depth > 0; ++n) {
      Quad<float> leading[2] = {};
      Quad<float> rest[2] = {};
#pragma unroll
      for (int k = 0; k < kTiles; ++k) {
        const bool exists =
            column + n * kStepDepth < step.outputs && first_input + k * kStepDepth < step.inputs;
        const uint4* const tile = weights + (exists ? (n * depth + k) * kTileWords : 0);
#pragma unroll
        for (int j = 0; j < kParts; ++j) {
          const uint4 b = tile[j * kWarp];
#pragma unroll
          for (int i = 0; i + j < kParts; ++i) {
            Quad<float>(&sum)[2] = i + j == 0 ? leading : rest;
            ptx::multiply_bfloats(sum[0].value, input[k].part[i], b.x, b.y);
            ptx::multiply_bfloats(sum[1].value, input[k].part[i], b.z, b.w);
          }
        }
      }
      if (column + n * kStepDepth >= step.outputs) continue;
#pragma unroll
      for (int c = 0; c < 2 * kQuad; ++c) {
        const int half = c % kQuad / 2;
        const int place = c / kQuad * 2 + c % 2;
        x[n][c / kQuad][c % kQuad] += leading[half][place] + rest[half][place];
      }
    }
  }

  __device__ __forceinline__ void finish(const Product<float>& step, const Activation& activation,
                                         const Picked& rows, int column,
                                         const Features<kTiles>& factor,
                                         Features<kTiles>& x) const {
    const auto for_all = [&](auto change) {
#pragma unroll
      for (int n = 0; n < 2 * kTiles; ++n) change(x[n / 2][n % 2], n / 2, n % 2);
    };
    const auto add = [&](const Features<kTiles>& term) {
      for_all([&](Quad<float>& quad, int tile, int k) { add_scaled(quad, 1.0F, term[tile][k]); });
    };
    if (step.bias != nullptr) {
      for_each_quad(rows, column, step.outputs, [&](int tile, int k, int, int feature) {
        add_scaled(x[tile][k], 1.0F, load<Quad<float>>(step.bias + feature));
      });
    }
    if (step.add_source == Source::last) {
      add(last_);
    } else if (step.add_source == Source::kept) {
      add(kept_);
    } else if (step.add.data != nullptr) {
      add(read(step.add, rows, column, step.outputs));
    }
    if (step.add_too.data != nullptr) add(read(step.add_too, rows, column, step.outputs));
    if (step.factor.data != nullptr) {
      for_all([&](Quad<float>& quad, int tile, int k) { multiply_by(quad, factor[tile][k]); });
    }
    if (step.slope.data != nullptr) {
      for_each_quad(rows, column, step.outputs, [&](int tile, int k, int row, int feature) {
        store_once(step.slope[row] + feature, activate_quad(activation, x[tile][k]));
      });
    }
    if (step.is_stored) write(step.output, rows, column, step.outputs, x);
  }

  int first_row_;
  int rows_;
  Features<kTiles> last_ = {};
  Features<kTiles> kept_ = {};
};

/// Runs the `Product`s of a chain. A warp for each 16 rows; for a chain of one step, blocks along y
/// also share out the columns.
template <int kTiles, int kParts>
__global__ void __launch_bounds__(kBlock, kTiles <= 2 ? 4 : 2)
    run_narrow_chain(const __grid_constant__ Program<float> program, int warming_blocks) {
  if (blockIdx.x < warming_blocks && gridDim.y == 1) {
    for (int k = 0; k < program.count; ++k) {
      const Product<float>& step = program.steps[k];
      const int bytes = round_up(step.inputs, kStepDepth) * round_up(step.outputs, kStepDepth) * 2 * kParts;
      for (int at = threadIdx.x * 128; at < bytes; at += kBlock * 128) {
        ptx::prefetch_to_l1(static_cast<const char*>(step.weights) + at);
      }
    }
  }
  if (warp_in_grid() * kRows >= program.rows) return;
  WarpRows<kTiles, kParts> rows(program.rows);
  for (int k = 0; k < program.count; ++k) rows.run(program.steps[k], program.activation);
}

}  // namespace

void launch_narrow(const DenseKind& kind, const Program<float>& program, cudaStream_t stream) {
  dim3 grid = warp_each(ceil_div(program.rows, kRows));
  if (program.count == 1) {
    grid.y = std::min(ceil_div(program.steps[0].outputs, kind.narrow_tiles * kStepDepth),
                      std::max(1, knob("K_NARROW_FILL", 4) * processor_count() / static_cast<int>(grid.x)));
  }
  with_constant<1, kMostNarrowTiles>(kind.narrow_tiles, [&](auto tiles) {
    with_constant<2, 3>(kind.parts(), [&](auto parts) {
      launch(run_narrow_chain<decltype(tiles)::value, decltype(parts)::value>, grid, stream, program, knob("K_WARM", 256));
    });
  });
}

}  // namespace halo::hipnn::gpu
