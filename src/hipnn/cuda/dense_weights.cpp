#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {
namespace {

/// Takes runs of `kStepDepth` inputs. Returns the unit of the stored values.
double store_for_lanes(const std::vector<double>& runs, std::vector<double>& stored) {
  stored = runs;
  return 1;
}

/// Lane t of a run holds the high parts of inputs 2t, 2t + 1, 2t + 8 and 2t + 9, then their low
/// parts.
float store_for_lanes(const std::vector<double>& runs, std::vector<float>& stored) {
  double largest = 1e-30;
  for (const double weight : runs) largest = std::max(largest, std::abs(weight));
  const double unit = std::ldexp(1.0, std::ilogb(largest) - kHalfTop);
  stored.resize(runs.size());
  for (std::size_t first = 0; first < runs.size(); first += kQuad) {
    const std::size_t run = first / kStepDepth * kStepDepth;
    const std::size_t lane = (first - run) / kQuad;
    std::array<__half_raw, 2 * kQuad> halves{};
    for (int k = 0; k < kQuad; ++k) {
      const double weight = runs[run + 2 * lane + k % 2 + k / 2 * 8] / unit;
      const __half high = __float2half_rn(static_cast<float>(weight));
      halves[k] = high;
      halves[kQuad + k] = __float2half_rn(static_cast<float>(weight - __half2float(high)));
    }
    std::memcpy(&stored[first], halves.data(), sizeof halves);
  }
  return static_cast<float>(unit);
}

}  // namespace

template <class T>
Weights<T>::Weights(int outputs, int inputs, const std::function<double(int, int)>& weight,
                    const std::vector<double>& bias)
    : outputs_(padded(outputs)), inputs_(padded(inputs)) {
  // [8 outputs][16 inputs] tiles, along the inputs first. A lane reads one quad of a tile.
  std::vector<double> runs;
  for (int first_output = 0; first_output < round_up(outputs, kWeightColumns); first_output += 8) {
    for (int first_input = 0; first_input < inputs; first_input += kStepDepth) {
      for (int output = first_output; output < first_output + 8; ++output) {
        for (int input = first_input; input < first_input + kStepDepth; ++input) {
          runs.push_back(output < outputs && input < inputs ? weight(output, input) : 0);
        }
      }
    }
  }
  std::vector<T> stored;
  unit_ = store_for_lanes(runs, stored);
  weights_ = cuda::Buffer<T>(stored);
  if (!bias.empty()) {
    std::vector<T> padded_bias(bias.begin(), bias.end());
    padded_bias.resize(outputs_);
    bias_ = cuda::Buffer<T>(padded_bias);
  }
}

template <class T>
Product<T> Weights<T>::product(const Matrix<T>& input, const Matrix<T>& output) const {
  Product<T> step;
  step.inputs = inputs_;
  step.outputs = outputs_;
  step.weights = weights_.data();
  step.weight_unit = unit_;
  step.bias = bias_.data();
  step.input = input;
  step.output = output;
  return step;
}

template class Weights<float>;
template class Weights<double>;

}  // namespace halo::hipnn::gpu
