// Matrix products with the weights, on tensor cores. A *chain* of them runs as one kernel.
#pragma once

#include <functional>
#include <vector>

#include "core/cuda/runtime.h"
#include "hipnn/cuda/layout.h"
#include "hipnn/formulas/activation.h"

namespace halo::hipnn::gpu {

/// One step of a chain, for each row:
///   x = (weights input + bias + add + add_too) * factor
///   output = x, or, where `slope` is given, output = phi(x) and slope = phi'(x)
/// Any operand may be absent. `input` must not be `output`; the others may.
template <class T>
struct Product {
  int inputs = 0;
  int outputs = 0;
  const T* weights = nullptr;
  const T* third_parts = nullptr;  ///< of float32 weights; see tensor_core.cuh
  T weight_unit = 1;               ///< what the stored weights are multiples of
  const T* bias = nullptr;
  MatrixView<T> input, output, add, add_too, factor, slope;
  const int* input_rows = nullptr;   ///< picks the rows of `input`
  const int* output_rows = nullptr;  ///< picks the rows of all other operands
  bool only_feeds_next = false;      ///< nothing but the next step reads `output`

  // Set when the chain is launched.
  bool input_is_on_chip = false;
  bool output_stays_on_chip = false;
  bool output_is_stored = true;
};

/// The depth of one tensor-core step, and the columns that weights are padded to.
constexpr int kStepDepth = 16;
constexpr int kWeightColumns = 32;
/// Values are scaled to this exponent before they are split into halves; see tensor_core.cuh.
constexpr int kHalfTop = 14;

/// Weights on the device, in the order in which warps read them.
template <class T>
class Weights {
 public:
  Weights() = default;
  /// weight(output, input) is asked within the sizes given. `bias` may be empty.
  Weights(int outputs, int inputs, const std::function<double(int, int)>& weight,
          const std::vector<double>& bias = {});

  Product<T> product(const MatrixView<T>& input, const MatrixView<T>& output) const;
  int outputs() const { return outputs_; }
  explicit operator bool() const { return outputs_ != 0; }

 private:
  int outputs_ = 0;
  int inputs_ = 0;
  T unit_ = 1;
  cuda::DeviceBuffer<T> weights_, third_parts_, bias_;
};

/// The weights of the backward pass, from those of the forward pass.
template <class Weight>
auto transposed(Weight weight) {
  return [weight](int output, int input) { return weight(input, output); };
}

template <class T>
void launch_chain(std::vector<Product<T>> steps, int rows, const Activation& activation,
                  cudaStream_t stream);

/// Collects steps until other work needs their results.
template <class T>
class Chain {
 public:
  Chain(int rows, const Activation& activation, cudaStream_t stream)
      : rows_(rows), activation_(activation), stream_(stream) {}

  /// The reference lasts until the next call.
  Product<T>& then(const Product<T>& step) { return steps_.emplace_back(step); }

  /// Launches the steps so far, and returns the stream for what comes after them.
  cudaStream_t flush() {
    launch_chain(std::move(steps_), rows_, activation_, stream_);
    steps_.clear();
    return stream_;
  }

 private:
  int rows_;
  Activation activation_;
  cudaStream_t stream_;
  std::vector<Product<T>> steps_;
};

}  // namespace halo::hipnn::gpu
