// Totals and faults that kernels report, and their way back to the host.
#pragma once

#include <cstdint>

#include "core/cuda/runtime.h"
#include "core/evaluator.h"

namespace halo::cuda {

/// Passed to kernels by value; totals.cuh has the functions that write to it.
struct TotalsView {
  // Places in `sums`.
  static constexpr int kEnergy = 0;
  static constexpr int kVirial = 1;
  static constexpr int kClosest = 7;  ///< the complement of a distance's bits, so that 0 is "none"
  static constexpr int kMembers = 8;

  static constexpr std::uint64_t kNotFinite = ~std::uint64_t{0};

  double* sums = nullptr;  ///< null when no totals are asked for
  /// The first fault: 0 for none, `kNotFinite`, or two atoms' indices plus 1 in 32 bits each.
  volatile std::uint64_t* fault = nullptr;
};

/// Where a kernel adds forces and virials, and the factor that it gives them.
struct ForceTarget {
  Tallies tallies;
  TotalsView totals;
  double scale = 1;

  HALO_INLINE bool wants_virial() const {
    return totals.sums != nullptr || tallies.virial != nullptr ||
           tallies.centroid_virial != nullptr;
  }
};

class DeviceTotals {
 public:
  explicit DeviceTotals(int members = 1);

  TotalsView view(const Request& request) const;

  /// Clears the sums, if totals are asked for.
  void begin(const Request& request, cudaStream_t stream) const;

  /// If totals are asked for, waits for the stream, and throws a fault or returns them.
  Totals finish(const Request& request, cudaStream_t stream) const;

  /// Throws what the kernels that have ended so far found, once. Does not wait.
  void throw_if_faulty() const;

 private:
  int members_;
  DeviceBuffer<double> sums_;
  Buffer<double> host_sums_{kPinnedMemory};
  Buffer<std::uint64_t> fault_{kPinnedMemory};  ///< so that the host can look without a copy
};

}  // namespace halo::cuda
