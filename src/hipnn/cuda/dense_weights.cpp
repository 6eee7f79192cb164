#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {
namespace {

template <class T>
struct Stored {
  std::vector<T> weights;
  std::vector<T> third_parts;
  T unit = 1;
};

/// Takes runs of `kStepDepth` inputs.
void store_for_lanes(const std::vector<double>& runs, Stored<double>& stored) {
  stored.weights = runs;
}

/// Lane t of a run holds the first parts of inputs 2t, 2t + 1, 2t + 8 and 2t + 9, then their second
/// parts. The third parts lie apart, in the same order, since few kernels read them.
void store_for_lanes(const std::vector<double>& runs, Stored<float>& stored) {
  double largest = 1e-30;
  for (const double weight : runs) largest = std::max(largest, std::abs(weight));
  stored.unit = std::ldexp(1.0F, std::ilogb(largest) - kHalfTop);
  stored.weights.resize(runs.size());
  stored.third_parts.resize(runs.size() / 2);
  for (std::size_t first = 0; first < runs.size(); first += kQuad) {
    const std::size_t run = first / kStepDepth * kStepDepth;
    const std::size_t lane = (first - run) / kQuad;
    std::array<std::array<__half_raw, kQuad>, 3> parts{};
    for (int k = 0; k < kQuad; ++k) {
      double rest = runs[run + 2 * lane + k % 2 + k / 2 * 8] / stored.unit;
      for (auto& part : parts) {
        const __half rounded = __float2half_rn(static_cast<float>(rest));
        part[k] = rounded;
        rest -= __half2float(rounded);
      }
    }
    std::memcpy(&stored.weights[first], parts.data(), 2 * sizeof parts[0]);
    std::memcpy(&stored.third_parts[first / 2], &parts[2], sizeof parts[2]);
  }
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
  Stored<T> stored;
  store_for_lanes(runs, stored);
  unit_ = stored.unit;
  weights_ = cuda::DeviceBuffer<T>(stored.weights);
  third_parts_ = cuda::DeviceBuffer<T>(stored.third_parts);
  if (!bias.empty()) {
    std::vector<T> padded_bias(bias.begin(), bias.end());
    padded_bias.resize(outputs_);
    bias_ = cuda::DeviceBuffer<T>(padded_bias);
  }
}

template <class T>
Product<T> Weights<T>::product(const MatrixView<T>& input, const MatrixView<T>& output) const {
  Product<T> step;
  step.inputs = inputs_;
  step.outputs = outputs_;
  step.weights = weights_.data();
  step.third_parts = third_parts_.data();
  step.weight_unit = unit_;
  step.bias = bias_.data();
  step.input = input;
  step.output = output;
  return step;
}

template class Weights<float>;
template class Weights<double>;

}  // namespace halo::hipnn::gpu
