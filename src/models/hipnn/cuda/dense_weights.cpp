// Stores weights as the lanes of dense_float.cu and dense_double.cu read them.
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/parallel.h"
#include "models/hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {
namespace {

/// A matrix with zeros all around it.
struct Matrix {
  int outputs;
  int inputs;
  const std::function<double(int, int)>& weight;

  double operator()(int output, int input) const {
    return output < outputs && input < inputs ? weight(output, input) : 0;
  }
};

/// Tiles are [8 outputs][16 inputs], along the inputs first.
std::vector<double> double_order(const Matrix& matrix) {
  std::vector<double> stored;
  for (int output = 0; output < round_up(matrix.outputs, kStepDepth); output += 8) {
    for (int input = 0; input < matrix.inputs; input += kStepDepth) {
      for (int k = 0; k < 8 * kStepDepth; ++k) {
        stored.push_back(matrix(output + k / kStepDepth, input + k % kStepDepth));
      }
    }
  }
  return stored;
}

/// The power of two that puts the largest of these weights at the top of half's range.
double half_unit(const Matrix& matrix, const Range& outputs, const Range& inputs) {
  double largest = 1e-30;
  for (int output = outputs.begin; output < outputs.end; ++output) {
    for (int input = inputs.begin; input < inputs.end; ++input) {
      largest = std::max(largest, std::abs(matrix(output, input)));
    }
  }
  return std::ldexp(1.0, std::ilogb(largest) - kHalfTop);
}

/// The feature at this place of a tile. It leaves each lane with four adjacent features.
int feature_at(int place) {
  return place % 8 / 2 * kQuad + place / 8 * 2 + place % 2;
}

/// `summed` are the inputs that the tensor cores add up in one go, these among them.
template <int kTiles>
void fill_stage(WeightStage<kTiles>& stage, const Matrix& matrix, int first_output, int first_input,
                const Range& summed) {
  // Tensor cores truncate after each tile of inputs, which takes this share off a sum on average.
  // Each weight makes up for the truncations that its term will meet.
  constexpr double kLoss = 4.3e-8;
  stage.unit = static_cast<float>(
      half_unit(matrix, {first_output, first_output + kTiles * kStepDepth}, summed));
  for (int tile = 0; tile < stage_tiles(kTiles); ++tile) {
    const int input = first_input + tile * kStepDepth;
    const double scale = (1 + kLoss * cuda::ceil_div(summed.end - input, kStepDepth)) / stage.unit;
    for (int k = 0; k < kTiles * kStepDepth * kStepDepth; ++k) {
      const int column = k / 128 * 8 + k / 8 % 8;
      const int output = column / kStepDepth * kStepDepth + feature_at(column % kStepDepth);
      double rest =
          scale * matrix(first_output + output, input + feature_at(k / 64 % 2 * 8 + k % 8));
      for (auto& part : stage.part[tile]) {
        const __half rounded(static_cast<float>(rest));
        part[k] = __half_raw(rounded).x;
        rest -= static_cast<float>(rounded);
      }
    }
  }
}

/// Column by column.
template <int kTiles>
std::vector<WeightStage<kTiles>> float_order(const Matrix& matrix, const std::vector<double>& bias,
                                             int stages) {
  constexpr int kWidth = kTiles * kStepDepth;
  constexpr int kDepth = stage_tiles(kTiles) * kStepDepth;
  std::vector<WeightStage<kTiles>> stored;
  for (int output = 0; output < matrix.outputs; output += kWidth) {
    for (int input = 0; input < stages * kDepth; input += kDepth) {
      WeightStage<kTiles>& stage = stored.emplace_back();
      const Range summed = matrix.inputs <= kWidth
                               ? Range{0, matrix.inputs}
                               : Range{input, std::min(matrix.inputs, input + kDepth)};
      fill_stage(stage, matrix, output, input, summed);
      for (int a = 0; input == 0 && a < std::min<int>(kWidth, std::ptrdiff_t(bias.size()) - output);
           ++a) {
        stage.bias[a] = static_cast<float>(bias[output + a]);
      }
    }
  }
  return stored;
}

template <class Item>
cuda::DeviceBuffer<char> upload(const std::vector<Item>& items) {
  const auto* bytes = reinterpret_cast<const char*>(items.data());
  return cuda::DeviceBuffer<char>({bytes, bytes + items.size() * sizeof(Item)});
}

}  // namespace

DenseKind::DenseKind(int features, bool fast) : is_fast(fast) {
  with_tiles(cuda::ceil_div(features, kStepDepth), [&](int built) { tiles = built; });
}

int DenseKind::stages(int inputs) const {
  if (inputs == 0) return 1;  // for the bias
  return cuda::ceil_div(std::max(inputs, width()), stage_tiles(tiles) * kStepDepth);
}

template <class T>
Weights<T>::Weights(const DenseKind& kind, int outputs, int inputs,
                    const std::function<double(int, int)>& weight, const std::vector<double>& bias)
    : outputs_(padded(outputs)), inputs_(padded(inputs)) {
  const Matrix matrix{outputs, inputs, weight};
  if constexpr (std::is_same_v<T, double>) {
    weights_ = upload(double_order(matrix));
    std::vector<T> padded_bias = bias;
    padded_bias.resize(outputs_);
    if (!bias.empty()) bias_ = cuda::DeviceBuffer<T>(padded_bias);
  } else {
    with_tiles(kind.tiles, [&](auto tiles) {
      weights_ = upload(float_order<tiles>(matrix, bias, kind.stages(inputs)));
    });
  }
}

template <class T>
Product<T> Weights<T>::product(const MatrixView<T>& input, const MatrixView<T>& output) const {
  Product<T> step;
  step.inputs = inputs_;
  step.outputs = outputs_;
  step.weights = weights_.data();
  step.bias = bias_.data();
  step.input = input;
  step.output = output;
  return step;
}

template class Weights<float>;
template class Weights<double>;

}  // namespace halo::hipnn::gpu
