#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace halo::test {

/// SplitMix64. Unlike the standard distributions, it gives the same numbers with every library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  double uniform(double low, double high) {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return low + (high - low) * static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
  }

  int below(int count) { return static_cast<int>(uniform(0, count)); }

  /// With mean zero.
  double centred(double deviation) { return std::sqrt(3.0) * uniform(-deviation, deviation); }

  std::vector<double> centred(std::size_t count, double deviation) {
    std::vector<double> values(count);
    for (double& value : values) value = centred(deviation);
    return values;
  }

 private:
  std::uint64_t state_;
};

}  // namespace halo::test
