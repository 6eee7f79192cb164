#include "hipnn/cuda/basis.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "hipnn/extent.h"

namespace halo::hipnn::gpu {
namespace {

template <class T>
std::vector<Bell<T>> make_bells(const Interaction& layer) {
  constexpr T kFarAway = 1e4;
  std::vector<Bell<T>> bells(round_up(layer.sensitivities(), kPass), {0, kFarAway});
  for (int nu = 0; nu < layer.sensitivities(); ++nu) {
    // The shift is made from the rounded scale, so that the peak stays where it is.
    const T scale = T(layer.sharpness[nu] / std::sqrt(2 * std::log(2)));
    bells[nu] = {scale, T(-layer.peak[nu] * scale)};
  }
  return bells;
}

/// A bell is left out where it is below 1e-8 (float) or 1e-18 (double) of its height.
template <class T>
std::vector<Window> make_windows(const Interaction& layer) {
  const double reach = std::sqrt(-2 * std::log(sizeof(T) == 4 ? 1e-8 : 1e-18));
  const auto rho_at = [&](int bin) {
    return radial_coordinate(layer.radial, layer.envelope.cutoff * bin / Basis<T>::kBins).value;
  };
  std::vector<Window> windows(Basis<T>::kBins + 1, {0, 0});
  for (int bin = 0; bin < Basis<T>::kBins; ++bin) {
    const double low = std::min(rho_at(bin), rho_at(bin + 1));
    const double high = std::max(rho_at(bin), rho_at(bin + 1));
    Window& window = windows[bin];
    for (int nu = 0; nu < layer.sensitivities(); ++nu) {
      const double distance = std::clamp(layer.peak[nu], low, high) - layer.peak[nu];
      if (std::abs(distance * layer.sharpness[nu]) >= reach) continue;
      if (window.end == 0) window.first = static_cast<std::int16_t>(nu);
      window.end = static_cast<std::int16_t>(nu + 1);
    }
  }
  return windows;
}

}  // namespace

template <class T>
Sensitivities<T>::Sensitivities(const Interaction& layer)
    : bells_(make_bells<T>(layer)),
      windows_(make_windows<T>(layer)),
      basis_{layer.envelope.as<T>(), layer.radial, layer.sensitivities(),
             T(Basis<T>::kBins / layer.envelope.cutoff), bells_.data(), windows_.data()} {}

template class Sensitivities<float>;
template class Sensitivities<double>;

}  // namespace halo::hipnn::gpu
