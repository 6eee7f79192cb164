#include "hipnn/cuda/dense.h"

namespace halo::hipnn::gpu {

template <class T>
Weights<T>::Weights(int outputs, int inputs, const std::function<double(int, int)>& weight,
                    const std::vector<double>& bias)
    : outputs_(padded(outputs)), inputs_(padded(inputs)) {
  // [8 outputs][16 inputs] tiles, along the inputs first. A lane reads one quad of a tile.
  std::vector<T> packed;
  for (int first_output = 0; first_output < round_up(outputs, kWeightColumns); first_output += 8) {
    for (int first_input = 0; first_input < inputs; first_input += kStepDepth) {
      for (int output = first_output; output < first_output + 8; ++output) {
        for (int input = first_input; input < first_input + kStepDepth; ++input) {
          packed.push_back(output < outputs && input < inputs ? T(weight(output, input)) : T(0));
        }
      }
    }
  }
  weights_ = cuda::Buffer<T>(packed);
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
  step.bias = bias_.data();
  step.input = input;
  step.output = output;
  return step;
}

template class Weights<float>;
template class Weights<double>;

}  // namespace halo::hipnn::gpu
