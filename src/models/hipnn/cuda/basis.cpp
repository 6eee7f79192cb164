#include "models/hipnn/cuda/basis.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "models/hipnn/extent.h"

namespace halo::hipnn::gpu {
namespace {

/// The shift is large beside t, so its rounding would move the bell by more than any other error.
/// Of the scales next to the true one, this takes that whose shift rounds best.
template <class T>
Bell<T> make_bell(double peak, double sharpness) {
  const double exact = sharpness / std::sqrt(2 * std::log(2));
  Bell<T> best{};
  double least = INFINITY;
  for (int step = -4; step <= 4; ++step) {
    const T scale = T(exact * (1 + step * std::numeric_limits<T>::epsilon() / 2.0));
    const T shift = T(-peak * scale);
    const double error = std::abs(std::fma(peak, scale, shift)) + std::abs(scale / exact - 1);
    if (step == -4 || error < least) {
      best = {scale, shift};
      least = error;
    }
  }
  return best;
}

template <class T>
std::vector<Bell<T>> make_bells(const Interaction& layer) {
  constexpr T kFarAway = 1e4;
  std::vector<Bell<T>> bells(round_up(layer.sensitivities(), kBand), {0, kFarAway});
  for (int nu = 0; nu < layer.sensitivities(); ++nu) {
    bells[nu] = make_bell<T>(layer.peak[nu], layer.sharpness[nu]);
  }
  return bells;
}

/// A bell is left out where it is below `faintest` of its height.
template <class T>
std::vector<Window> make_windows(const Interaction& layer, double faintest) {
  const std::vector<double> reach = sensitivity_reaches(layer, std::sqrt(-2 * std::log(faintest)));
  const auto rho_at = [&](int bin) {
    return radial_coordinate(layer.radial, layer.envelope.cutoff * bin / kBins).value;
  };
  std::vector<Window> windows(kBins + 1, {0, 0});
  for (int bin = 0; bin < kBins; ++bin) {
    const double low = std::min(rho_at(bin), rho_at(bin + 1));
    const double high = std::max(rho_at(bin), rho_at(bin + 1));
    Window& window = windows[bin];
    for (int nu = 0; nu < layer.sensitivities(); ++nu) {
      const double distance = std::clamp(layer.peak[nu], low, high) - layer.peak[nu];
      if (std::abs(distance * layer.sharpness[nu]) >= reach[nu]) continue;
      if (window.end == 0) window.first = static_cast<std::int16_t>(nu);
      window.end = static_cast<std::int16_t>(nu + 1);
    }
  }
  return windows;
}

template <class T>
std::vector<T> make_horizons(const Interaction& layer, const std::vector<Window>& windows) {
  std::vector<T> horizons(round_up(layer.sensitivities(), kBand) / 4);
  for (int bin = 0; bin < kBins; ++bin) {
    const double r = layer.envelope.cutoff * (bin + 1) / kBins;
    std::fill_n(horizons.begin(), cuda::ceil_div(windows[bin].end, 4), T(r * r));
  }
  return horizons;
}

std::vector<std::int16_t> count_rows_in_use(const std::vector<Window>& windows, int all) {
  std::vector<std::int16_t> rows(kBins + 1);
  for (int bin = kBins - 1; bin > 0; --bin) rows[bin] = std::max(rows[bin + 1], windows[bin].end);
  rows[kBins] = rows[kBins - 1];  // at the cutoff, only one end of an edge may have it
  rows[0] = static_cast<std::int16_t>(all);
  return rows;
}

}  // namespace

template <class T>
Sensitivities<T>::Sensitivities(const Interaction& layer, bool is_fast)
    : bells_(make_bells<T>(layer)) {
  const double faintest = is_fast ? 3e-5 : sizeof(T) == 4 ? 1e-7 : 1e-18;
  const std::vector<Window> windows = make_windows<T>(layer, faintest);
  windows_ = cuda::DeviceBuffer<Window>(windows);
  horizons_ = cuda::DeviceBuffer<T>(make_horizons<T>(layer, windows));
  rows_in_use_ =
      cuda::DeviceBuffer<std::int16_t>(count_rows_in_use(windows, layer.sensitivities()));
  basis_ = {layer.envelope.as<T>(), layer.radial,
            layer.sensitivities(),  T(kBins / layer.envelope.cutoff),
            bells_.data(),          windows_.data(),
            horizons_.data()};
}

template <class T>
RowsInUse Sensitivities<T>::rows_in_use(const float* shortest) const {
  // Each end of an edge rounds its length for itself.
  return {shortest, rows_in_use_.data(), static_cast<float>(basis_.bins_per_length * (1 - 1e-5))};
}

template class Sensitivities<float>;
template class Sensitivities<double>;

}  // namespace halo::hipnn::gpu
