// Matrix products with the weights, on tensor cores. A *chain* of them runs as one kernel.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>
#include <vector>

#include "core/cuda/runtime.h"
#include "models/hipnn/cuda/layout.h"
#include "models/hipnn/formulas/activation.h"

namespace halo::hipnn::gpu {

/// Where a step finds an operand.
enum class Source : std::uint8_t {
  memory,
  last,  ///< still on the chip, as the result of the step before
  kept,  ///< on the chip, as the result of an earlier step that `is_kept`
};

/// One step of a chain, for each row:
///   x = (weights input + bias + add + add_too) * factor
///   output = x, or, where `slope` is given, output = phi(x) and slope = phi'(x)
/// Any operand may be absent. `input` must not be `output`; the others may.
template <class T>
struct Product {
  int inputs = 0;
  int outputs = 0;
  const void* weights = nullptr;
  const T* bias = nullptr;  ///< in float64; the stages of float32 hold their own
  MatrixView<T> input, output, add, add_too, factor, slope;
  const int* input_rows = nullptr;   ///< picks the rows of `input`
  const int* output_rows = nullptr;  ///< picks the rows of all other operands
  bool is_scratch = false;           ///< only later steps of the chain read `output`

  // Set when the chain is launched.
  Source input_source = Source::memory;
  Source add_source = Source::memory;
  bool feeds_next = false;
  bool is_kept = false;
  bool is_stored = true;
  bool spreads = false;  ///< a bare product with several columns, and inputs that fit one
  int columns = 0;       ///< runs of outputs that the kernel takes at once
  int stages = 0;        ///< of each column's weights
};

/// The depth of one tensor-core step.
constexpr int kStepDepth = 16;
/// Values are scaled to this exponent before they are split into halves; see half_product.cuh.
constexpr int kHalfTop = 14;
/// The outputs that a kernel can hand to the next step, at most.
constexpr int kMostColumns = 128;

/// How a block's chains run in float32, and so how its weights are stored.
struct DenseKind {
  int tiles = 0;  ///< of 16 features, which a warp keeps in registers; one of `with_tiles`
  bool is_fast = false;

  DenseKind(int features, bool fast);
  int width() const { return tiles * kStepDepth; }
  /// Of the weights of one column.
  int stages(int inputs) const;
};

/// Calls `run` with the fewest tiles that the kernel is built for and that hold `tiles`, or the
/// most.
template <int kTiles = 1, class Run>
void with_tiles(int tiles, const Run& run) {
  if constexpr (kTiles * kStepDepth < kMostColumns) {
    if (tiles > kTiles) return with_tiles<kTiles + (kTiles < 4 ? 1 : 2)>(tiles, run);
  }
  run(std::integral_constant<int, kTiles>{});
}

/// The tiles of inputs in a stage.
HALO_INLINE constexpr int stage_tiles(int tiles) {
  return tiles <= 4 ? tiles : tiles / 2;
}

/// The halves that a weight is split into. The short sums of a narrow layer round so little that
/// they would show the loss of a weight's last bit.
HALO_INLINE constexpr int weight_parts(int tiles) {
  return tiles <= 2 ? 3 : 2;
}

/// The weights of 16 kTiles outputs, for some of the inputs.
template <int kTiles>
struct alignas(128) WeightStage {
  /// Halves, by tile of inputs and by part. Then as `start_group_product` takes them.
  std::uint16_t part[stage_tiles(kTiles)][weight_parts(kTiles)][kTiles * kStepDepth * kStepDepth];
  float bias[kTiles * kStepDepth];  ///< in a column's first stage
  float unit;                       ///< what the halves are multiples of
};

/// Weights on the device, in the order in which warps read them.
template <class T>
class Weights {
 public:
  Weights() = default;
  /// weight(output, input) is asked within the sizes given. `bias` may be empty.
  Weights(const DenseKind& kind, int outputs, int inputs,
          const std::function<double(int, int)>& weight, const std::vector<double>& bias = {});

  Product<T> product(const MatrixView<T>& input, const MatrixView<T>& output) const;
  int outputs() const { return outputs_; }
  explicit operator bool() const { return outputs_ != 0; }

 private:
  int outputs_ = 0;
  int inputs_ = 0;
  cuda::DeviceBuffer<char> weights_;
  cuda::DeviceBuffer<T> bias_;
};

/// The weights of the backward pass, from those of the forward pass.
template <class Weight>
auto transposed(Weight weight) {
  return [weight](int output, int input) { return weight(input, output); };
}

constexpr int kStepsPerLaunch = 24;

/// Says that a step's input or output is tables, of which not all rows may be in use. Those go by
/// the rows of the step's other side.
struct TableOperand {
  Sliced layout;
  RowsInUse in_use;
  bool is_output = false;
  unsigned per_slice = 0;  ///< set at the launch: 2^32 over a slice's size, or 0 with only one
};

/// Most steps of a chain take the last result, have one column, and do one more thing.
enum class Form : std::uint8_t {
  other,
  activated,  ///< with a `slope`
  residual,   ///< adds the kept result
  scaled,     ///< with a `factor`
};

/// What one launch does.
template <class T>
struct Program {
  int rows;
  int count;
  bool is_apart;  ///< one step, as `Chain::run_apart` takes it
  bool is_fast;
  Activation activation;
  TableOperand table;   ///< of the first step
  std::uint64_t forms;  ///< two bits for each step, which spare the kernel reading most of it
  Product<T> steps[kStepsPerLaunch];
};

static_assert(sizeof(Program<double>) <= 4096, "the limit of a kernel's parameters");

void launch_chain(const DenseKind& kind, const Program<float>& program, cudaStream_t stream);
void launch_chain(const DenseKind& kind, const Program<double>& program, cudaStream_t stream);

/// Collects steps until other work needs their results.
template <class T>
class Chain {
 public:
  /// The steps take the first `count` rows, or the `count` rows that `rows` names.
  Chain(const DenseKind& kind, int count, const int* rows, const Activation& activation,
        cudaStream_t stream)
      : kind_(kind), count_(count), rows_(rows), activation_(activation), stream_(stream) {}

  /// The reference lasts until the next call.
  Product<T>& then(const Product<T>& step);

  /// The same, for the first step after a `flush`.
  void start_with(const Product<T>& step, const TableOperand& table);

  /// Launches the steps so far, and returns the stream for what comes after them.
  cudaStream_t flush();

  /// Launches the steps so far, and then one step on `count` rows of its own. That step is a bare
  /// product, or has its own output as `add`.
  void run_apart(const Product<T>& step, int count, const TableOperand& table);

 private:
  void launch(std::vector<Product<T>> steps, int rows, bool is_apart, TableOperand table) const;

  DenseKind kind_;
  int count_;
  const int* rows_;
  Activation activation_;
  cudaStream_t stream_;
  std::vector<Product<T>> steps_;
  TableOperand table_;
};

}  // namespace halo::hipnn::gpu
